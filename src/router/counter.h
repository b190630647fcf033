#pragma once

#include <string>
#include <string_view>
#include <vector>

// Spreads one hot counter over several rows, whose text keys a hash sends to different shards:
// add to a random one, and read the sum of all. `ways` may grow later, but must not shrink.
namespace ballast::router {

inline constexpr int most_counter_ways = 4096;

// The key itself for way 0, so that a counter keeps its value; otherwise "KEY#WAY".
[[nodiscard]] std::string counter_key(std::string_view key, int way);
// These fail with `invalid` unless `ways` is from 1 to most_counter_ways.
[[nodiscard]] std::string random_counter_key(std::string_view key, int ways);
[[nodiscard]] std::vector<std::string> counter_keys(std::string_view key, int ways);

}  // namespace ballast::router
