#pragma once

#include <string>
#include <vector>

#include "shard/preflight.h"

namespace ballast::shard {

// Why a key's rows cannot be spread over shards by `column`: above all, constraints that would then
// span shards.
[[nodiscard]] std::vector<Finding> salt_obstacles(pg::Connection& connection,
                                                  const std::vector<ShardedTable>& tables,
                                                  const std::string& column);

}  // namespace ballast::shard
