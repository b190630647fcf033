#pragma once

#include <span>

#include "pg/connection.h"
#include "shard/table.h"

// Once a server's lock table is full, the application's statements fail too (I6).
namespace ballast::shard {

// Besides its lanes, a move has the session of its rounds and that of the last round's snapshot.
inline constexpr int locking_sessions_beside_lanes = 2;

// How many sessions may each lock all partitions of these tables, with their indexes. A few
// partitions are taken to set no limit.
[[nodiscard]] double sessions_in_lock_table(pg::Connection& shard, std::span<const Table> tables);

}  // namespace ballast::shard
