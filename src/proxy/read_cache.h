#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/units.h"

// The opt-in cache of hot keys' reads.
namespace ballast::proxy {

// Counts the transactions that have written each key through this proxy. Keys share counters,
// which only costs hits. Safe from any thread.
class WriteClock {
 public:
  void note(std::string_view key) { ++by_key_[slot(key)]; }
  // For a write whose keys are not known.
  void note_all() { ++all_; }
  [[nodiscard]] std::uint64_t of(std::string_view key) const { return by_key_[slot(key)] + all_; }

  static constexpr std::size_t slots = 16'384;
  [[nodiscard]] static std::size_t slot(std::string_view key) {
    return std::hash<std::string_view>()(key) % slots;
  }

 private:
  std::array<std::atomic<std::uint64_t>, slots> by_key_{};
  std::atomic<std::uint64_t> all_ = 0;
};

// One thread's answers. An answer is served again until it is too old, its key is written or the
// map changes, each counted from before the query was sent.
class ReadCache {
 public:
  struct Entry {
    enum class State : std::uint8_t { pending, ready, failed };

    State state = State::pending;
    std::string replies;
    std::vector<std::uint32_t> waiting;  // The clients that asked the same meanwhile.
    Clock::time_point asked_at;
    std::uint64_t writes = 0;
    std::int64_t version = 0;
  };
  struct Lookup {
    std::shared_ptr<Entry> entry;
    bool must_fill = false;
  };

  ReadCache(const WriteClock& writes, Seconds lifetime) : writes_(writes), lifetime_(lifetime) {}

  [[nodiscard]] bool enabled() const { return lifetime_ > Seconds(0); }
  // Counts a read of the key, and says whether it has had enough of them lately to be cached.
  [[nodiscard]] bool is_hot(std::string_view key, Clock::time_point now);
  // `question` is all that the answer depends on: role, settings and messages.
  [[nodiscard]] Lookup find(const std::string& question, std::string_view key, std::int64_t version,
                            Clock::time_point now);
  void fill(Entry& entry, std::string replies);

  static constexpr std::uint32_t hot_reads_per_second = 20;
  static constexpr std::size_t largest_item = std::size_t{16} * 1024;
  static constexpr std::size_t most_bytes = std::size_t{64} << 20;

 private:
  struct Reads {
    std::size_t key_hash = 0;
    std::uint32_t count = 0;
  };

  const WriteClock& writes_;
  Seconds lifetime_;
  std::vector<Reads> reads_;
  Clock::time_point reads_fade_at_;
  std::unordered_map<std::string, std::shared_ptr<Entry>> entries_;
  std::size_t bytes_ = 0;
};

}  // namespace ballast::proxy
