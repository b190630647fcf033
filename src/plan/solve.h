#pragma once

#include <vector>

#include "plan/packing.h"

namespace ballast::plan {

struct Solution {
  std::vector<int> places;
  Score score;  // Splits included.
  double least_bytes = 0;
};

// Places the items of a problem whose bands are set. It tries whole spans, then spans split where
// the quotas call for it, then finer pieces, and keeps a finer result only if its splits pay.
[[nodiscard]] Solution solve(const Layout& start);

// The joints between items that `places` breaks.
[[nodiscard]] std::int64_t count_splits(const Problem& problem, const std::vector<int>& places);

}  // namespace ballast::plan
