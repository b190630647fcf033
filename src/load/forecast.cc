#include "load/forecast.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace ballast::load {
namespace {

constexpr Seconds least_history(3600);
constexpr double day = 86400;
constexpr Seconds horizon(3650 * day);

// A copy or a cleanup changes the amount of rows that the shard holds and does not own.
bool moved_between(const ShardStats& before, const ShardStats& after) {
  return std::abs(after.foreign_bytes - before.foreign_bytes) >
         before.error_bytes + after.error_bytes;
}

}  // namespace

Forecast forecast(const std::vector<Stats>& history, const Shard& shard) {
  Forecast result;
  double growth = 0;
  Seconds span{};
  const Stats* previous = nullptr;
  const ShardStats* before = nullptr;
  for (const Stats& stats : history) {
    const auto now = std::ranges::find(stats.shards, shard.name, &ShardStats::name);
    if (now == stats.shards.end()) continue;
    result.disk_bytes = static_cast<double>(now->disk_bytes);
    if (previous != nullptr && previous->version == stats.version &&
        !moved_between(*before, *now)) {
      growth += static_cast<double>(now->disk_bytes - before->disk_bytes);
      span += previous->age - stats.age;
    }
    previous = &stats;
    before = &*now;
  }
  if (span >= least_history) result.bytes_per_s = growth / span.count();
  if (shard.capacity_bytes == 0) return result;
  const double room = static_cast<double>(shard.capacity_bytes) - result.disk_bytes;
  const double rate = result.bytes_per_s.value_or(0);
  if (room <= 0) {
    result.full_in = Seconds(0);
  } else if (room < rate * horizon.count()) {
    result.full_in = Seconds(room / rate);
  }
  return result;
}

std::string describe(const Forecast& forecast, const Shard& shard) {
  if (!forecast.full_in) return {};
  const double seconds = forecast.full_in->count();
  if (seconds == 0) return fmt::format("shard \"{}\" has reached its limit", shard.name);
  constexpr std::array<std::pair<double, const char*>, 4> units{
      {{365 * day, "years"}, {7 * day, "weeks"}, {day, "days"}, {3600, "hours"}}};
  const auto* unit =
      std::ranges::find_if(units, [&](auto each) { return seconds >= 2 * each.first; });
  return fmt::format("shard \"{}\" reaches its limit in {}", shard.name,
                     unit == units.end()
                         ? format_duration(*forecast.full_in)
                         : fmt::format("{:.0f} {}", seconds / unit->first, unit->second));
}

}  // namespace ballast::load
