#pragma once

#include "plan/packing.h"

namespace ballast::plan {

// Whether a layout is inside the bands, and so near `least_bytes` that searching is pointless.
[[nodiscard]] bool good_enough(const Layout& layout, double least_bytes);

// Improves the layout's Score by annealing a few bins at a time, until it is good enough or stops
// improving. The effort is counted in steps, and grows linearly with the problem.
void search(Layout& layout, double least_bytes);

}  // namespace ballast::plan
