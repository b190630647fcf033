#pragma once

#include <functional>
#include <string>

#include "catalog/proofs.h"
#include "move/rounds.h"

// What the catalog has on record of a move's proof (I5).
namespace ballast::move {

// The pass that belongs to the leg's present stretch of capture; a new one if there is none, if it
// shows a difference, or if `afresh`.
catalog::Proof open_proof(Leg& leg, bool afresh);

// Runs `write` on the catalog, in a transaction that has checked the claim.
void under_claim(Job& job, const std::function<void(pg::Connection&)>& write);

// Fails with Restart unless a clean and current proof is on record.
void require_proof(const Leg& leg);

// Records a difference against the move's proof, and fails with `mismatch`.
[[noreturn]] void fail_proof(Rounds& rounds, Leg& leg, const std::string& difference);

// The error for a move whose proof shows a difference.
[[nodiscard]] Error blocked_by(std::int64_t move, const catalog::Proof& proof);

}  // namespace ballast::move
