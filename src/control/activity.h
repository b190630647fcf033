#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "core/fleet.h"
#include "pg/connection.h"

namespace ballast::control {

// What a shard's server says of itself.
struct Activity {
  bool up = false;
  double transactions_per_s = 0;  // Ballast's own too.
  // Seconds a second that sessions spent in statements: stock PostgreSQL's nearest to CPU time.
  double busy = 0;
  double probe_p50_ms = 0;  // Over the last hundred readings.
  double probe_p99_ms = 0;
};

// Keeps a session on each shard. For one thread.
class ActivityMeter {
 public:
  // By shard. A shard that does not answer within seconds is not `up`.
  [[nodiscard]] std::map<std::string, Activity> read(const Fleet& fleet);

 private:
  struct Counters {
    Clock::time_point time;
    double transactions = 0;
    double active_ms = 0;
  };
  struct Sensor {
    std::string url;
    std::optional<pg::Connection> connection;
    std::deque<Counters> counters;
    std::deque<double> probes_ms;

    Activity read(const Shard& shard);
  };

  std::map<std::string, Sensor> sensors_;
};

}  // namespace ballast::control
