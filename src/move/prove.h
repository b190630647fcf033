#pragma once

#include <string>

#include "catalog/proofs.h"
#include "move/rounds.h"

namespace ballast::move {

// Compares all of the slice on both shards and records the result, going on with an unfinished
// pass unless `afresh`. Fails with `mismatch`, having recorded it, if anything differs.
void prove(Rounds& rounds, bool afresh);

// Double reads before a cutover: sampled rows, and for a whole window the keys that live routers
// report. Records their count, or fails as prove() does.
void double_read_before_cutover(Rounds& rounds);

// Records a difference against the move's proof, and fails with `mismatch`.
[[noreturn]] void fail_proof(Rounds& rounds, const std::string& difference);

// The error for a move whose proof shows a difference.
[[nodiscard]] Error blocked_by(std::int64_t move, const catalog::Proof& proof);

}  // namespace ballast::move
