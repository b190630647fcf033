#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/fleet.h"
#include "core/map.h"
#include "load/heat.h"

namespace ballast::load {

enum class Trouble : std::uint8_t {
  hot_key,      // A few keys make most of the excess.
  moving_tail,  // Keys rise, so new writes all land past the highest one.
  hot_range,    // Half the load is in a small part of the shard's positions.
  busy_shard,   // The load is even, and there is too much of it.
};
[[nodiscard]] std::string to_string(Trouble trouble);

struct Finding {
  Trouble trouble = Trouble::busy_shard;
  std::string shard;
  double share = 0;  // Of the fleet's requests.
  double fair_share = 0;
  std::string explanation;
  std::vector<std::string> commands;  // For a shell. The user fills in words in capitals.
};

// One finding for each shard that has over 1.25 times its fair share of the requests, by more than
// chance explains. Busiest first.
[[nodiscard]] std::vector<Finding> diagnose(const Heat& heat, const Map& map, const Fleet& fleet);

}  // namespace ballast::load
