#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/range.h"
#include "core/units.h"

namespace ballast::router {

// Counts a router's requests, and reports them to the catalog every five seconds, and once more
// when destroyed, from a thread and a connection of its own. A catalog that is away costs only the
// reports.
class HeatRecorder {
 public:
  struct Request {
    std::string_view shard;
    std::string_view key;              // Canonical.
    std::optional<Position> position;  // Nothing if the request names no single key.
    bool write = false;
    Seconds latency{};
    std::int64_t bytes = 0;   // Sent and received.
    std::uint32_t epoch = 0;  // The view's. What was counted under an earlier one is dropped.
  };

  // `reporter` names this process among all routers, and is not empty.
  HeatRecorder(std::string catalog_url, std::string reporter);
  ~HeatRecorder();

  // Safe from any thread. It appends to the thread's own batch, and never waits for I/O.
  void record(const Request& request);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ballast::router
