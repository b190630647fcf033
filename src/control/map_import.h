#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/fleet.h"
#include "core/map.h"

namespace ballast::control {

// Reads a CSV file with a column of shard names, and either ranges (lower and upper bounds) or ring
// tokens. A range whose bounds are the wrong way round wraps around the ring.
//
// `inclusive` says which bound belongs to its range: "lower", "upper" or "both". If it is empty,
// a token is the upper bound, and ranges are half-open unless each starts just after another ends.
// Fails with `invalid`, naming the line.
[[nodiscard]] std::vector<Span> import_spans(std::string_view text, const std::string& source,
                                             const Fleet& fleet, const std::string& inclusive);

}  // namespace ballast::control
