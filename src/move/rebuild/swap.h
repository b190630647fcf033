#pragma once

#include "move/rounds.h"
#include "shard/twin/twin.h"

namespace ballast::move {

// In one transaction: locks the table, runs the last round, drops the table, puts the twin in its
// place, and records on the shard that the move has switched. Gives how long the table was locked.
// Fails with `timed_out` if it cannot have its locks, and with `refused` if something has come to
// depend on the table; the table is then as it was.
Seconds swap_in(Rounds& rounds, const shard::Twin& twin);

// Returns once every snapshot that the application now holds in this database is gone, and calls
// `meanwhile` until then. Fails with `timed_out` after wait_limit.
void outlast_snapshots(Job& job, const std::function<void()>& meanwhile);

}  // namespace ballast::move
