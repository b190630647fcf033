#pragma once

#include <cstdint>
#include <vector>

#include "catalog/moves.h"
#include "pg/connection.h"

namespace ballast::control {

// Records moves at `planned`, all or none, and gives their ids in the same order. A request that
// equals an unfinished move gives that move's id. Fails with `refused`, having changed nothing,
// if a source does not own its slice, another move has some of it, a target is cordoned, or
// preflight finds obstacles.
std::vector<std::int64_t> request_moves(pg::Connection& catalog,
                                        const std::vector<catalog::MoveRequest>& requests);

}  // namespace ballast::control
