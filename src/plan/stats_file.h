#pragma once

#include <string>
#include <string_view>

#include "plan/plan.h"

namespace ballast::plan {

// Reads a table with the columns vnode_id, shard_id and bytes_used, and perhaps writes_per_s and
// reads_per_s. Each row is a piece that cannot be split. Fails with `invalid`.
[[nodiscard]] Snapshot read_stats_file(std::string_view text, const std::string& source);

}  // namespace ballast::plan
