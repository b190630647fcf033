#pragma once

#include "move/rounds.h"

namespace ballast::move {

// Compares the unsure tables row by row, within the slice and what is copied so far, and repairs
// what differs. Serves a rollback, a lost slot, a failover, a rewrite and an overflow alike.
void reconcile(Rounds& rounds, Leg& leg);

}  // namespace ballast::move
