#include "load/heat.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ballast::load {
namespace {

constexpr std::size_t writes_per_frontier = 64;

double fading(Seconds age) { return std::exp2(-age / half_life); }

void merge_keys(std::vector<KeyHeat>& keys, const std::vector<KeyHeat>& others, double factor) {
  std::map<std::string, std::size_t> index;
  for (const KeyHeat& key : keys) index.emplace(key.key, index.size());
  for (const KeyHeat& other : others) {
    const auto [found, added] = index.emplace(other.key, keys.size());
    if (added) keys.push_back({other.key, other.position});
    keys[found->second].requests += other.requests * factor;
  }
  std::ranges::sort(keys, std::greater<>(),
                    [](const KeyHeat& key) { return key.requests.total(); });
  keys.resize(std::min(keys.size(), 2 * KeySketch::top_keys));
}

}  // namespace

double Heat::total() const {
  double sum = 0;
  for (const auto& [name, requests] : shards) sum += requests.total();
  return sum;
}

void merge(Heat& heat, const Heat& other, Seconds age) {
  const double factor = fading(age);
  const double silence = (1 - factor) * half_life.count() / std::numbers::ln2;
  heat.seconds = std::max(heat.seconds, other.seconds * factor + silence);
  heat.rising += other.rising * factor;
  for (const auto& [name, requests] : other.shards) heat.shards[name] += requests * factor;
  merge_keys(heat.keys, other.keys, factor);
  PositionSketch positions;
  for (const PositionHeat& point : heat.points) positions.add(point.position, point.requests);
  for (const PositionHeat& point : other.points) {
    positions.add(point.position, point.requests * factor);
  }
  heat.points = positions.points();
}

std::vector<PositionHeat> unpinned_points(const Heat& heat, const Map& map) {
  std::vector<PositionHeat> points = heat.points;
  for (const KeyHeat& key : heat.keys) {
    if (!map.pins.contains(key.key)) continue;
    const auto point = std::ranges::lower_bound(points, key.position, {}, &PositionHeat::position);
    if (point == points.end()) continue;
    point->requests = {std::max(0.0, point->requests.reads - key.requests.reads),
                       std::max(0.0, point->requests.writes - key.requests.writes)};
  }
  return points;
}

Requests load_in(const std::vector<PositionHeat>& points, Range range) {
  Requests sum;
  for (auto point = std::ranges::lower_bound(points, range.first, {}, &PositionHeat::position);
       point != points.end() && point->position <= range.last; ++point) {
    sum += point->requests;
  }
  return sum;
}

std::map<std::string, Requests> load_by_shard(const Heat& heat, const Map& map) {
  std::map<std::string, Requests> loads;
  for (const auto& [name, stamp] : map.stamps) loads[name] = {};
  if (map.pins.size() > KeySketch::top_keys) {
    // In a directory of tenants, positions say nothing about owners.
    for (const auto& [name, requests] : heat.shards) {
      if (loads.contains(name)) loads[name] = requests;
    }
    return loads;
  }
  for (const PositionHeat& point : unpinned_points(heat, map)) {
    loads[span_at(map, point.position).shard] += point.requests;
  }
  for (const KeyHeat& key : heat.keys) {
    const auto pin = map.pins.find(key.key);
    if (const auto salt = map.salts.find(key.key); salt != map.salts.end()) {
      const std::vector<std::string>& owners = salt->second.owners;
      for (const std::string& shard : owners) {
        loads[shard] += key.requests * (1 / static_cast<double>(owners.size()));
      }
    } else if (pin != map.pins.end()) {
      loads[pin->second] += key.requests;
    }
  }
  return loads;
}

void HeatSketch::add(std::string_view key, Position position, std::string_view shard, bool write) {
  const Requests one{write ? 0.0 : 1.0, write ? 1.0 : 0.0};
  keys_.add(key, position, write);
  positions_.add(position, one);
  auto found = shards_.find(shard);
  if (found == shards_.end()) found = shards_.emplace(shard, Requests{}).first;
  found->second += one;
  if (!write) return;
  if (position > frontier_) ++rising_;
  highest_ = std::max(highest_, position);
  if (++writes_ % writes_per_frontier == 0) frontier_ = highest_;
}

Heat HeatSketch::advance(Seconds elapsed) {
  seconds_ += elapsed.count();
  Heat heat{
      seconds_, keys_.hottest(), positions_.points(), {shards_.begin(), shards_.end()}, rising_};
  const double factor = fading(elapsed);
  keys_.fade(factor);
  positions_.fade(factor);
  for (auto& [name, requests] : shards_) requests = requests * factor;
  seconds_ *= factor;
  rising_ *= factor;
  return heat;
}

}  // namespace ballast::load
