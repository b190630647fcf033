#include "router/counter.h"

#include <fmt/core.h>

#include "core/error.h"
#include "os/random.h"

namespace ballast::router {
namespace {

void check_ways(int ways) {
  if (ways >= 1 && ways <= most_counter_ways) return;
  throw Error(ErrorKind::invalid, fmt::format("cannot spread a counter {} ways", ways), "",
              fmt::format("Give a number from 1 to {}.", most_counter_ways));
}

}  // namespace

std::string counter_key(std::string_view key, int way) {
  return way == 0 ? std::string(key) : fmt::format("{}#{}", key, way);
}

std::string random_counter_key(std::string_view key, int ways) {
  check_ways(ways);
  return counter_key(key, static_cast<int>(os::random_number() % ways));
}

std::vector<std::string> counter_keys(std::string_view key, int ways) {
  check_ways(ways);
  std::vector<std::string> keys;
  keys.reserve(ways);
  for (int way = 0; way < ways; ++way) keys.push_back(counter_key(key, way));
  return keys;
}

}  // namespace ballast::router
