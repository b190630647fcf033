#pragma once

#include <optional>
#include <vector>

#include "catalog/moves.h"
#include "core/fleet.h"
#include "core/map.h"
#include "shard/shard.h"

namespace ballast::control {

// The moves that may have changed what the fleet's shards own. A rekey's shard of the other fleet
// is named "FLEET/NAME", since names may be reused.
[[nodiscard]] std::vector<catalog::Move> ownership_history(pg::Connection& catalog,
                                                           const Fleet& fleet);

// The finished moves that the map knows of and the shard does not, oldest first: none if the two
// agree, allowing for moves in the act of switching. Nothing if no such list explains the shard.
[[nodiscard]] std::optional<std::vector<catalog::Move>> forgotten_moves(
    const shard::Identity& shard, const Map& map, const std::vector<catalog::Move>& moves);

// "move 3 (0..64 from shard "a"), move 4 (key 7 to shard "c")"
[[nodiscard]] std::string describe_forgotten(const std::string& shard,
                                             const std::vector<catalog::Move>& moves);

}  // namespace ballast::control
