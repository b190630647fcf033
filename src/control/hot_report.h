#pragma once

#include <nlohmann/json_fwd.hpp>

#include "catalog/heat.h"
#include "core/fleet.h"
#include "core/map.h"

namespace ballast::control {

// What `ballast hot --json` prints: each shard's load, the findings, and the top 100 keys.
[[nodiscard]] nlohmann::ordered_json hot_report(
    const Fleet& fleet, const Map& map, const catalog::StoredHeat& heat,
    const std::map<std::string, catalog::Traffic>& traffic);

}  // namespace ballast::control
