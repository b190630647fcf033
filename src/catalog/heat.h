#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "load/heat.h"
#include "pg/connection.h"

namespace ballast::catalog {

struct StoredHeat : load::Heat {
  bool sampled = false;  // From the change streams, so it holds changed rows and no reads.
};

// All routers' heat, merged and faded; or else the last hour's latest sample of the change streams;
// or else an empty Heat.
[[nodiscard]] StoredHeat load_heat(pg::Connection& catalog);

// Replaces what that router reported before.
void save_heat(pg::Connection& catalog, const std::string& reporter, const load::Heat& heat);
void save_sampled_heat(pg::Connection& catalog, const load::Heat& heat);

// One shard's requests during one of a router's intervals.
struct Interval {
  load::LatencyHistogram latency;
  std::int64_t bytes = 0;
};
using Intervals = std::map<std::string, Interval, std::less<>>;
void save_traffic(pg::Connection& catalog, const std::string& reporter, Seconds length,
                  const Intervals& shards);

struct Traffic {
  double requests_per_s = 0;
  double bytes_per_s = 0;
  double p50_ms = 0;  // The routers' percentiles, averaged by their numbers of requests.
  double p99_ms = 0;
};
// By shard, from the routers' latest reports.
[[nodiscard]] std::map<std::string, Traffic> load_traffic(pg::Connection& catalog);

// The upper quartile of the p99s that routers reported for the shard in the last minutes, or zero.
[[nodiscard]] double usual_p99_ms(pg::Connection& catalog, const std::string& shard);

}  // namespace ballast::catalog
