#pragma once

#include "core/map.h"
#include "pg/connection.h"

// A map may have millions of pins, and most work needs only a few of them.
namespace ballast::catalog {

// The map in force, with no pins but those of `keys`. publish_map() leaves the others as they are.
[[nodiscard]] Map load_map_for(pg::Connection& catalog, const KeySet& keys);

// The map in force, with the pins that by_owner() and slice_of() need for that slice.
[[nodiscard]] Map load_map_around(pg::Connection& catalog, const Slice& slice);

}  // namespace ballast::catalog
