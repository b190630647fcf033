#pragma once

#include "core/fleet.h"
#include "core/slice.h"
#include "pg/connection.h"

namespace ballast::control {

// Creates on `target`, empty and fenced, what it lacks to hold the slice: the buckets' whole tables
// and the rest of their schemas, the source's partitions for which it has no place yet, and the
// types, functions and sequences that those need. Runs pg_dump only if something is missing. Safe
// to call again; call outside a transaction. Fails with `refused` or `timed_out`.
void furnish_move(const Fleet& fleet, const Slice& slice, pg::Connection& source,
                  pg::Connection& target);

}  // namespace ballast::control
