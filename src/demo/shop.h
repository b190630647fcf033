#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "core/range.h"
#include "core/units.h"

// The demo's application: accounts and their payments, sharded by account.
namespace ballast::demo {

inline constexpr int buckets = 256;

// Creates the tables, with the share of `payments` whose accounts fall in `owned`.
void load_shard(const std::string& url, Range owned, std::int64_t payments);

struct Audit {
  std::int64_t acknowledged = 0;  // Payments made during the run.
  std::int64_t errors = 0;
  Seconds slowest{};
  std::int64_t rows = 0;  // Found on all the shards together.
  std::int64_t lost = 0;
  std::int64_t doubled = 0;
  std::int64_t wrong_balances = 0;
};

// Makes payments through `url`, and remembers each one that was acknowledged.
class Traffic {
 public:
  Traffic(std::string url, std::int64_t loaded_payments);

  [[nodiscard]] std::int64_t acknowledged() const;
  void stop() { clients_.clear(); }
  // After stop(): compares that memory with what the shards hold, using nothing of ballast's.
  [[nodiscard]] Audit audit(const std::vector<std::string>& shard_urls) const;

 private:
  void pay_until(const std::stop_token& stop);

  std::string url_;
  std::int64_t loaded_;
  std::atomic<std::int64_t> last_id_;
  mutable std::mutex mutex_;
  std::vector<std::int64_t> acknowledged_;
  std::int64_t errors_ = 0;
  Seconds slowest_{};
  std::vector<std::jthread> clients_;
};

}  // namespace ballast::demo
