#pragma once

#include "move/rounds.h"

namespace ballast::move {

// Copies each source leaf that lies wholly inside a leg's slice as one chunk: into a bare twin of
// the target's empty leaf, which gets its indexes afterwards and then takes that leaf's place.
// Whatever it cannot do so, at its first try, it leaves to the ordinary copy.
void load_whole_leaves(Rounds& rounds, const Legs& legs);

}  // namespace ballast::move
