#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "core/map.h"
#include "pg/connection.h"
#include "shard/strays.h"

namespace ballast::control {

// Puts a question to the operator, and throws unless the answer is yes.
using Confirm = std::function<void(const std::string& question)>;

// The fleet's tables that have rows on the wrong shard, given a connection to each shard. Asks
// before going on if there are so many that the key function or the map itself looks wrong.
[[nodiscard]] std::vector<shard::Strays> survey(const Fleet& fleet, const Map& map,
                                                const Locator& locate,
                                                std::vector<pg::Connection>& shards,
                                                const Confirm& confirm);

}  // namespace ballast::control
