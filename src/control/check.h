#pragma once

#include <vector>

#include "pg/connection.h"
#include "shard/preflight.h"

namespace ballast::control {

// Every obstacle to moving data between any of the fleet's shards, and every way in which a shard
// has drifted from the catalog. An unreachable shard is one more finding. Changes nothing.
[[nodiscard]] std::vector<shard::Finding> check_fleet(pg::Connection& catalog);

}  // namespace ballast::control
