#pragma once

#include <vector>

#include "catalog/moves.h"
#include "core/fleet.h"
#include "core/stats.h"
#include "plan/plan.h"

namespace ballast::control {

// The fleet as the planner sees it, without capacities. Unfinished moves count as finished, and
// what awaits cleanup may not go back (B38). A key that `move --key` pinned stays where it was put,
// unless `move_pins` is set or its shard drains. `moves` is the fleet's whole history.
[[nodiscard]] plan::Snapshot take_snapshot(const Fleet& fleet, const Map& map, const Stats& stats,
                                           const std::vector<catalog::Move>& moves, bool move_pins);

}  // namespace ballast::control
