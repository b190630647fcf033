#pragma once

#include <functional>
#include <vector>

#include "move/job.h"

namespace ballast::move {

// Deletes the rows of `slice` from one side, which must not own any of it, in chunks and under the
// throttle. Gives the number of rows deleted from each table. `vet` sees the tables' leaves before
// any of them is touched, and may throw.
std::vector<std::int64_t> purge(
    Job& job, Side side, const std::vector<ShardedTable>& tables, const Slice& slice,
    const std::function<void(const std::vector<shard::Table>&)>& vet = [](const auto&) {});

}  // namespace ballast::move
