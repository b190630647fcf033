#pragma once

#include "catalog/proofs.h"
#include "move/leg.h"

// Copy and proof for a slice that the application writes to both shards, the owner first. There is
// no common snapshot, so a row counts as proved once it has been seen equal on both.
namespace ballast::move {

// Upserts the rest of the slice, never over a row of the same or a later version.
void backfill(Leg& leg);

// Goes on with `proof`. Mends the rows that the backfill left behind or brought back from the dead.
// Fails with `mismatch`, having recorded it, for a row that stays different although the target's
// version is not older, unless `overwrite`.
void prove_while_written(Leg& leg, catalog::Proof proof, bool overwrite);

}  // namespace ballast::move
