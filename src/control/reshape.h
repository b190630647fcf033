#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/map.h"
#include "pg/connection.h"

namespace ballast::control {

struct Reshaped {
  std::int64_t version = 0;   // In force afterwards.
  std::vector<Span> removed;  // Both are empty if nothing changed.
  std::vector<Span> added;
};

// Publishes `spans`, which give every position the owner that it has in `current`, unless they are
// the same. Fails with `timed_out` if `current` is no longer in force.
Reshaped publish_spans(pg::Connection& catalog, const Map& current, std::vector<Span> spans,
                       const std::string& why);

// Splits and merges as the placements "dynamic" and "proportional" ask, measuring if need be. Under
// any other it does nothing.
Reshaped follow_placement(pg::Connection& catalog);

}  // namespace ballast::control
