#pragma once

#include <vector>

#include "move/chunker.h"
#include "move/leg.h"

namespace ballast::move {

// by_pages(), less the partitions whose bounds rule out every row of the legs' slices.
[[nodiscard]] std::vector<Stretch> reached_pages(const Legs& legs, Side side,
                                                 const MovingTable& table,
                                                 const shard::Table& described);

}  // namespace ballast::move
