#pragma once

#include "move/cargo.h"
#include "move/leg.h"

// A rekey leaves a whole shard behind, so what no move carries would be lost.
namespace ballast::move {

// Names a table of the source with a row to which either key gives no position, if there is one.
[[nodiscard]] std::optional<std::string> unplaced_row(pg::Connection& source, const Cargo& cargo);

// Fails with `refused` for such a row, or if a reference table differs on a leg's target.
void require_nothing_left_behind(const Legs& legs);

}  // namespace ballast::move
