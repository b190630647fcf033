#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/fleet.h"

// All of a fleet but its settings, for the catalog. The shards' addresses may hold passwords.
namespace ballast {

void to_json(nlohmann::json& json, const Fleet& fleet);
void from_json(const nlohmann::json& json, Fleet& fleet);

}  // namespace ballast
