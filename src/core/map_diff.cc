#include "core/map_diff.h"

#include <algorithm>
#include <utility>

namespace ballast {
namespace {

// Where a map does not salt the key so, its ways count as being on the key's own shard.
void add_ways(const Map& before, const Map& after, const std::string& key, const Salt& salt,
              Position position, std::vector<Handover>& all) {
  const auto holder = [&](const Map& map, int way) {
    const auto own = map.salts.find(key);
    const bool same = own != map.salts.end() && own->second.column == salt.column &&
                      own->second.owners.size() == salt.owners.size();
    return same ? own->second.owners[way] : owner(map, key, position);
  };
  const int count = static_cast<int>(salt.owners.size());
  std::map<std::pair<std::string, std::string>, std::set<int>> routes;
  for (int way = 0; way < count; ++way)
    routes[{holder(before, way), holder(after, way)}].insert(way);
  for (const auto& [route, ways] : routes) {
    if (route.first == route.second) continue;
    all.push_back({route.first, route.second, {.ways = Ways{key, salt.column, count, ways}}});
  }
}

}  // namespace

std::vector<Handover> handovers(const Map& before, const Map& after, const Locator& locate) {
  using Pair = std::pair<std::string, std::string>;
  std::map<Pair, std::pair<std::vector<Range>, KeySet>> changed;
  auto old_span = before.spans.begin();
  auto new_span = after.spans.begin();
  while (old_span != before.spans.end() && new_span != after.spans.end()) {
    const Range shared{std::max(old_span->range.first, new_span->range.first),
                       std::min(old_span->range.last, new_span->range.last)};
    if (old_span->shard != new_span->shard) {
      changed[{old_span->shard, new_span->shard}].first.push_back(shared);
    }
    if (old_span->range.last == shared.last) ++old_span;
    if (new_span->range.last == shared.last) ++new_span;
  }
  for (const Map* const map : {&before, &after}) {
    for (const auto& pin : map->pins) {
      const Position position = locate(pin.first);
      const std::string& from = owner(before, pin.first, position);
      const std::string& to = owner(after, pin.first, position);
      if (from != to) changed[{from, to}].second.insert(pin.first);
    }
  }
  std::vector<Handover> all;
  all.reserve(changed.size());
  for (auto& [shards, parts] : changed) {
    all.push_back(
        {shards.first, shards.second, {RangeSet(std::move(parts.first)), std::move(parts.second)}});
  }
  auto salts = after.salts;
  salts.insert(before.salts.begin(), before.salts.end());
  for (const auto& [key, salt] : salts) add_ways(before, after, key, salt, locate(key), all);
  return all;
}

}  // namespace ballast
