#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "demo/shop.h"

namespace ballast::demo {

struct ShardRows {
  std::string shard;
  std::int64_t before = 0;
  std::int64_t after = 0;
};

struct Outcome {
  std::vector<ShardRows> shards;
  std::vector<double> pauses_ms;  // One for each move.
  Audit audit;
  std::string dashboard;
  std::string config;
};

// Starts a skewed fleet, adds a shard, and rebalances under traffic by running this program's own
// commands, telling the story on stderr. Calls `report` while the fleet is still up.
void run_tour(std::int64_t payments, const std::function<void(const Outcome&)>& report);

}  // namespace ballast::demo
