#pragma once

#include "move/rounds.h"

namespace ballast::move {

// Copies every chunk that the target has not recorded yet. Fails with `mismatch` if a sample of a
// chunk reads differently on the two shards.
void copy_remaining(Rounds& rounds);

}  // namespace ballast::move
