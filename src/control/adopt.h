#pragma once

#include <functional>
#include <string>
#include <vector>

#include "control/config.h"
#include "control/survey.h"
#include "core/fleet.h"
#include "core/map.h"
#include "shard/strays.h"

namespace ballast::control {

struct Adoption {
  Fleet fleet;
  Map map;
  bool repeated = false;              // The catalog held the fleet already.
  std::vector<std::string> restored;  // Then: the shards on which something was missing.
  std::vector<shard::Strays> strays;  // Only tables that have some.
};

// Records the fleet as map version 1 and fences every shard, moving no data. `spans` replaces the
// config's placement. If so many rows sit on the wrong shard that the config itself looks wrong,
// `confirm` gets a question first, and throws to decline.
//
// A failure takes back all that the call did. After a crash, or on a fleet adopted long ago,
// another call installs whatever is missing.
Adoption adopt(const Config& config, const std::function<std::vector<Span>(const Fleet&)>& spans,
               const Confirm& confirm);

}  // namespace ballast::control
