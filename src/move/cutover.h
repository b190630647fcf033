#pragma once

#include "move/rounds.h"

namespace ballast::move {

// Takes a proved move from `ready` to `switched`, and gives the target its ownership. Fails with
// `timed_out`, back at `ready`, if routers or the slice's writers stay in the way.
void cut_over(Rounds& rounds);

// For a source that has given up the slice while the map has not changed: publishes the map if
// the target holds the last round. Otherwise fails with Abandon.
void finish_interrupted_switch(Job& job);

}  // namespace ballast::move
