#pragma once

#include <span>
#include <vector>

#include "move/leg.h"

// Whether a table is compared by pages, or by ranges of its identity.
namespace ballast::move {

// The leading ones of the `wanted` tables that one scan by pages should take. There may be none.
// `job` is the first of its convoy.
[[nodiscard]] std::span<const std::size_t> fitting_one_scan(std::span<const std::size_t> wanted,
                                                            const std::vector<MovingTable>& tables,
                                                            Job& job);

// Fails with Abandon if a table's ranges would be just one, of any size.
void require_comparable(Leg& leg);

}  // namespace ballast::move
