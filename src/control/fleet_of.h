#pragma once

#include <string>
#include <vector>

#include "control/config.h"
#include "core/fleet.h"
#include "pg/connection.h"

// From tables as people list them to tables as the shards have them. All fail with `invalid`, or
// with `refused` for a column that can be no key, and change nothing.
namespace ballast::control {

// The fleet that the config describes, with a new id. `shards` has at least one connection, and
// its first has every table that is not whole.
[[nodiscard]] Fleet fleet_of(const Config& config, std::vector<pg::Connection>& shards);

// What one name or pattern adds to a fleet that is adopted.
[[nodiscard]] std::vector<ShardedTable> tables_named(const Fleet& fleet, const std::string& text,
                                                     const std::vector<std::string>& columns,
                                                     std::vector<pg::Connection>& shards);

}  // namespace ballast::control
