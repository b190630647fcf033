#pragma once

#include <vector>

#include "core/fleet.h"
#include "core/slice.h"

// Fleets that keep a schema or a table for each bucket.
namespace ballast {

[[nodiscard]] bool has_whole_tables(const Fleet& fleet);

// The fleet's tables that can hold rows of the slice, in the fleet's order.
[[nodiscard]] std::vector<ShardedTable> tables_in(const Fleet& fleet, const Slice& slice);

}  // namespace ballast
