#pragma once

#include <string>
#include <vector>

#include "core/map.h"

namespace ballast {

// What changed hands between two shards.
struct Handover {
  std::string from;
  std::string to;
  Slice slice;
};

// Sorted by the two names, with the ways of salted keys last. A key is listed only if either map
// pins it.
[[nodiscard]] std::vector<Handover> handovers(const Map& before, const Map& after,
                                              const Locator& locate);

}  // namespace ballast
