#pragma once

#include <future>

#include "move/leg.h"

namespace ballast::move {

// Analyses the targets' tables and partitions that the copy made much larger, on sessions and
// threads of their own. Without that, a new owner would plan the application's queries for the
// table as it was.
[[nodiscard]] std::future<void> analyze_grown(const Legs& legs);

}  // namespace ballast::move
