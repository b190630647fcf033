#pragma once

#include <cstdint>

#include "move/job.h"
#include "shard/table.h"

namespace ballast::move {

// Truncates those of the table's leaves that can hold nothing but rows of `slice`, on a side that
// owns none of it. Gives the number of rows that went. It leaves to DELETE each leaf that a foreign
// key references or a publication covers, or whose lock is not to be had.
std::int64_t truncate_whole_leaves(Job& job, Side side, const shard::Table& table,
                                   const Slice& slice);

}  // namespace ballast::move
