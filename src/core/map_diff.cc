#include "core/map_diff.h"

#include <algorithm>
#include <utility>

namespace ballast {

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
  return all;
}

}  // namespace ballast
