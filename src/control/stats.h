#pragma once

#include <vector>

#include "core/fleet.h"
#include "core/stats.h"
#include "pg/connection.h"
#include "shard/survey.h"

namespace ballast::control {

// Weighs every shard, adds the reads and writes that the catalog last heard of, and stores the
// result. Fails, naming it, if any shard cannot be read: none is ever taken for empty (B40).
Stats measure_fleet(pg::Connection& catalog);

// In the fleet's order.
[[nodiscard]] std::vector<shard::Vitals> fleet_vitals(const Fleet& fleet);

// The stored measurement, unless it is old, or the map, the moves or the tables have changed since.
Stats current_stats(pg::Connection& catalog, const std::vector<shard::Vitals>& vitals);

// Samples the shards' change streams for `length`, unless routers report the load.
void refresh_heat(pg::Connection& catalog, Seconds length);

}  // namespace ballast::control
