#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/map.h"

namespace ballast {

// {"version": 3, "shards": ["a", "b"], "ranges": [{"range": "0..64", "shard": "a"}],
//  "pins": {"42": "a"}, "salts": {"42": {"column": "id", "shards": ["a", "b"]}}}
// Ranges are text, since JSON's readers round 64-bit numbers.
[[nodiscard]] nlohmann::ordered_json map_json(const Map& map);

}  // namespace ballast
