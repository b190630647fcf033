#pragma once

#include "move/rounds.h"

namespace ballast::move {

// Compares all of each leg's slice on both shards and records the result, going on with an
// unfinished pass unless `afresh`. The source is read once for all legs whose passes have come
// equally far. Fails with `mismatch`, having recorded it, if anything differs.
void prove(Rounds& rounds, const Legs& legs, bool afresh);

// Double reads before a cutover: sampled rows, and for a whole window the keys that live routers
// report. Records their count, or fails as prove() does.
void double_read_before_cutover(Rounds& rounds, const Legs& legs);

}  // namespace ballast::move
