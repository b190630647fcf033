#pragma once

#include <optional>
#include <vector>

#include "core/stats.h"
#include "pg/connection.h"

namespace ballast::catalog {

// Stores a measurement as the latest. History keeps the last 120, and one an hour for 30 days.
void save_stats(pg::Connection& catalog, const Stats& stats);

// The latest measurement, in full.
[[nodiscard]] std::optional<Stats> load_stats(pg::Connection& catalog);

// The measurements no older than `period`, oldest first. They have no keys, and their ranges, if
// wanted, are joined into at most about 512: there a range's shard is the one with most bytes.
[[nodiscard]] std::vector<Stats> stats_history(pg::Connection& catalog, Seconds period,
                                               bool with_ranges);

}  // namespace ballast::catalog
