#pragma once

#include <cstdint>
#include <string>

#include "control/membership.h"

// Tables joining and leaving a fleet's lists. Each call is safe to repeat, also after a crash, and
// fails with `refused` where it would change the sharded tables under an unfinished move.
namespace ballast::control {

// Fences the table on every shard, and lists it. Without `column`, it takes the one column that is
// named like another table's shard column; a composite key's are written with commas. Here and
// below, `table` may be a pattern of whole tables, which need no column.
FleetChange add_sharded_table(pg::Connection& catalog, const std::string& table,
                              const std::string& column, const Confirm& confirm);

enum class Unsharded : std::uint8_t { reference, ignored };
FleetChange add_unsharded_table(pg::Connection& catalog, const std::string& table, Unsharded role);

// Takes the table off whichever list has it, and the fence off the table. Its rows stay.
FleetChange remove_table(pg::Connection& catalog, const std::string& table);

}  // namespace ballast::control
