#pragma once

#include <cstdint>
#include <vector>

#include "pg/connection.h"

namespace ballast::control {

// Ends the moves that only wait to delete rows on a shard that cannot be reached: aborts whose
// target is gone, and rekeys whose old shard is. Gives their ids. No owner changes.
std::vector<std::int64_t> write_off(pg::Connection& catalog,
                                    const std::vector<std::int64_t>& moves);

}  // namespace ballast::control
