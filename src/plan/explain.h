#pragma once

#include <vector>

#include "plan/plan.h"

namespace ballast::plan {

// The plan that puts each piece on the member that `places` gives: its moves and their reasons,
// the balance, the duration, and what keeps any shard outside the band. `held_back` says that the
// moves were not worth making.
[[nodiscard]] Plan explain(const Snapshot& snapshot, const Policy& policy,
                           const std::vector<int>& places, bool held_back);

}  // namespace ballast::plan
