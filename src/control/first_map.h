#pragma once

#include <vector>

#include "control/config.h"
#include "core/fleet.h"
#include "core/map.h"
#include "pg/connection.h"

namespace ballast::control {

// Map version 1: its ranges from `imported`, `owns` or `placement`, and its pins from the
// directory. Fails with `invalid` unless exactly one shard owns each position.
[[nodiscard]] Map first_map(const Config& config, const Fleet& fleet, std::vector<Span> imported);

// Knows the position of each of the map's pins, having asked the server at most once. Safe from
// any thread.
[[nodiscard]] Locator pin_locator(pg::Connection& connection, const KeyFunction& function,
                                  const Map& map);

}  // namespace ballast::control
