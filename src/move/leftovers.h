#pragma once

#include <string>
#include <vector>

#include "catalog/moves.h"

namespace ballast::move {

// The part of `slice` for which `shard` still holds old rows, left by moves away from it that have
// not been cleaned up.
[[nodiscard]] Slice stale_part(const Slice& slice, const std::string& shard,
                               const std::vector<catalog::Move>& all, const Locator& locate);

}  // namespace ballast::move
