#pragma once

#include <functional>
#include <vector>

#include "move/job.h"

namespace ballast::move {

// Sees the tables' leaves before any of them is touched. It may throw, or erase those to be spared.
using Vet = std::function<void(std::vector<shard::Table>&)>;

// Deletes the rows of `slice` from one side, which must not own any of it, in chunks and under the
// throttle. Gives the number of rows deleted from each table.
std::vector<std::int64_t> purge(Job& job, Side side, const std::vector<ShardedTable>& tables,
                                const Slice& slice, const Vet& vet);

}  // namespace ballast::move
