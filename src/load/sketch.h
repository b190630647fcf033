#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/range.h"

// Summaries of a stream of requests, each in fixed memory.
namespace ballast::load {

struct Requests {
  double reads = 0;
  double writes = 0;

  [[nodiscard]] double total() const { return reads + writes; }
  Requests& operator+=(Requests other) {
    return *this = {reads + other.reads, writes + other.writes};
  }
  Requests operator*(double factor) const { return {reads * factor, writes * factor}; }
};

struct KeyHeat {
  std::string key;
  Position position = 0;
  Requests requests;
};

struct PositionHeat {
  Position position = 0;
  Requests requests;
};

// A count-min sketch with conservative updates, behind a table of the hottest keys. A key in the
// table is counted exactly from the moment at which it entered.
class KeySketch {
 public:
  static constexpr std::size_t top_keys = 512;
  static constexpr std::size_t longest_key = 256;  // A longer one is never among the hottest.

  void add(std::string_view key, Position position, bool write);
  void fade(double factor);
  // Up to `top_keys`, hottest first. A count may be too high, but never too low.
  [[nodiscard]] std::vector<KeyHeat> hottest() const;
  [[nodiscard]] std::size_t memory_bytes() const;

 private:
  static constexpr std::size_t depth = 4;
  static constexpr std::size_t width_bits = 14;

  struct Entry {
    KeyHeat seen;
    double before = 0;  // The sketch's estimate when the key entered.

    [[nodiscard]] double count() const { return before + seen.requests.total(); }
  };

  float& cell(std::size_t row, std::uint64_t hash);
  void raise(std::uint64_t hash, float count);
  void evict();

  std::vector<float> cells_ = std::vector<float>(depth << width_bits);
  std::unordered_map<std::uint64_t, Entry> table_;
  double entry_count_ = 0;  // What a key needs to enter the table.
};

// Load along the positions, whatever the map is. Exact up to `most_points` distinct positions.
// Past that, light neighbours are pooled on one of them, drawn by weight, so the sum over any range
// stays unbiased and detail goes where the load is.
class PositionSketch {
 public:
  static constexpr std::size_t most_points = 4096;

  void add(Position position, Requests requests);
  void fade(double factor);
  // In order of position.
  [[nodiscard]] const std::vector<PositionHeat>& points();
  [[nodiscard]] std::size_t memory_bytes() const {
    return points_.capacity() * sizeof(PositionHeat);
  }

 private:
  void compact();
  void pool(double most);

  std::vector<PositionHeat> points_;
  std::size_t sorted_ = 0;
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the same input gives the same result.
  std::minstd_rand random_{1};
};

// Latencies from a microsecond to an hour, each within 5%.
class LatencyHistogram {
 public:
  void add(double seconds);
  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] double quantile_ms(double share) const;

 private:
  static constexpr int steps_per_doubling = 8;

  std::vector<std::uint32_t> counts_ = std::vector<std::uint32_t>(256);
  std::int64_t count_ = 0;
};

}  // namespace ballast::load
