#pragma once

#include <string>
#include <vector>

#include "move/rounds.h"
#include "shard/twin/twin.h"

// The twin's schema. Beside the twin it holds the steps that are still to run, each of which is
// struck off as it takes effect (I7). Every function here is safe to call again.
namespace ballast::move {

// Makes the twin, with only the indexes that the copy needs.
void open_workshop(Job& job, const shard::Twin& twin);

// Fails with Abandon if the table has changed since then in a way that the twin lacks.
void require_same_structure(Job& job, pg::Connection& connection, const shard::Twin& twin);

// Gives the twin its other indexes, while rounds go on.
void build_indexes(Rounds& rounds, const shard::Twin& twin);

// Statements that record the steps of kinds `index` and `rest` as still to run.
[[nodiscard]] std::string defer_steps_sql(const shard::Twin& twin,
                                          const std::vector<shard::Step>& steps);

// Runs those that the swap left.
void finish_steps(Job& job, const shard::Twin& twin);

// Drops the schema: before the swap with the twin, and after it with the table's guard.
void close_workshop(Job& job, const shard::Twin& twin, bool swapped);

}  // namespace ballast::move
