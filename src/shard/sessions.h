#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "pg/connection.h"

// Waiting for, and naming, the application's transactions. Nothing here blocks them.
namespace ballast::shard {

// A sentence that names the oldest transactions holding a lock on the table, or the move's lock.
[[nodiscard]] std::string describe_lockers(pg::Connection& connection, const TableName& table);
[[nodiscard]] std::string describe_slice_writers(pg::Connection& connection, std::int64_t move);
// The same for the write transactions of the whole server, prepared ones included.
[[nodiscard]] std::string describe_writers(pg::Connection& connection);

// Each of these waits up to `limit`, then fails with `timed_out` and names who is left.

// Returns once every transaction that is now writing one of the tables, or has called
// ballast.guard(), has ended. Those that follow see whatever was committed before this call.
void wait_for_lockers(pg::Connection& connection, const std::vector<ShardedTable>& tables,
                      Seconds limit);

// Returns once every write transaction now open on the server has ended and is visible.
void wait_for_writers(pg::Connection& connection, Seconds limit);

}  // namespace ballast::shard
