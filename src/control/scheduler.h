#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "catalog/link.h"
#include "core/error.h"
#include "move/drive.h"

namespace ballast::control {

// What to do if other workers hold every one of the moves from the start.
enum class Rival : std::uint8_t { turn_away, await };

// Hears, on any thread, of a move that has reached its goal or failed while others may go on.
using Ended = std::function<void(std::int64_t move, std::optional<Error> failure)>;

// Drives the moves to `goal`, as many at once as their shards allow: a shard copies out once and
// in once at a time. A move that another live worker holds is left to it, and taken over if that
// worker dies; a worker that is turned away fails with `superseded`. One
// move's failure stops no other. Gives the failures, by move.
std::map<std::int64_t, Error> run_moves(catalog::Link& catalog,
                                        const std::vector<std::int64_t>& moves, move::Goal goal,
                                        Rival rival = Rival::turn_away, const Ended& ended = {});

}  // namespace ballast::control
