#pragma once

#include <cstdint>
#include <vector>

#include "control/config.h"
#include "control/requests.h"
#include "control/survey.h"

// Each of these gives the moves that are still to run: none if the fleet is already as asked, and
// those on record if it is on its way there. `confirm` throws to decline.
namespace ballast::control {

// Creates the tables on the config's shards, and records a move from each old shard to each new
// one. Fails with `refused`, listing the obstacles.
std::vector<std::int64_t> request_rekey(pg::Connection& catalog, const Config& config,
                                        const Terms& terms, const Confirm& confirm);

// Records the way back for the rekey that `move` is part of.
std::vector<std::int64_t> request_rekey_rollback(pg::Connection& catalog, const catalog::Move& move,
                                                 const Terms& terms, const Confirm& confirm);

}  // namespace ballast::control
