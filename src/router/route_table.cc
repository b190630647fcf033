#include "router/route_table.h"

#include <algorithm>
#include <bit>

namespace ballast::router {
namespace {

bool surely_canonical(KeyType type, std::string_view key) {
  switch (type) {
    case KeyType::text:
      return true;
    case KeyType::integer:
      if (key == "0") return true;
      if (key.starts_with('-')) key.remove_prefix(1);
      return !key.starts_with('0') && key.find_first_not_of("0123456789") == std::string_view::npos;
    case KeyType::uuid:
      return key.size() == 36 && key[8] == '-' && key[13] == '-' && key[18] == '-' &&
             key[23] == '-' && key.find_first_not_of("0123456789abcdef-") == std::string_view::npos;
    default:
      return false;
  }
}

}  // namespace

RouteTable::RouteTable(const KeyFunction& function, const Map& map,
                       const std::vector<std::string>& shards,
                       const std::vector<MovingSlice>& moving, const Locator& locate)
    : type_(function.type) {
  std::map<std::string_view, ShardId> ids;
  for (ShardId id = 0; id < shards.size(); ++id) ids[shards[id]] = id;
  std::map<std::string, Position> singles;
  for (const auto& [key, shard] : map.pins) singles[key] = locate(key);
  for (const MovingSlice& move : moving) {
    for (const std::string& key : move.slice.keys) singles[key] = locate(key);
  }

  const Range all{map.spans.front().range.first, map.spans.back().range.last};
  const auto cut_around = [&](Range range) {
    if (all.contains(range.first)) starts_.push_back(range.first);
    if (all.contains(range.last) && range.last != all.last) starts_.push_back(range.last + 1);
  };
  for (const Span& span : map.spans) starts_.push_back(span.range.first);
  for (const auto& [key, position] : singles) cut_around({position, position});
  for (const MovingSlice& move : moving)
    std::ranges::for_each(move.slice.ranges.ranges(), cut_around);
  std::ranges::sort(starts_);
  starts_.erase(std::unique(starts_.begin(), starts_.end()), starts_.end());

  for (const Position start : starts_) segments_.push_back({{ids.at(span_at(map, start).shard)}});
  for (const MovingSlice& move : moving) {
    for (const Range range : move.slice.ranges.ranges()) {
      for (std::size_t index = segment_at(std::max(range.first, all.first));
           index < starts_.size() && starts_[index] <= range.last; ++index) {
        segments_[index].route.move = move.move;
      }
    }
  }
  for (const auto& [key, position] : singles) {
    segments_[segment_at(position)].has_single_keys = true;
    Route& route = single_keys_[key] = {ids.at(owner(map, key, position))};
    for (const MovingSlice& move : moving) {
      if (move.slice.contains(key, position)) route.move = move.move;
    }
  }
  build_index();
}

void RouteTable::build_index() {
  // The slots cover the stretch in which segments start, since the first and the last segment of
  // an unhashed key reach to the ends of the number line.
  const std::size_t inner = std::min<std::size_t>(1, starts_.size() - 1);
  indexed_ = {starts_[inner] - static_cast<Position>(inner), starts_.back()};
  const std::uint64_t width = offset(indexed_.last);
  shift_ = std::max(0, static_cast<int>(std::bit_width(width)) -
                           static_cast<int>(std::bit_width(starts_.size())) - 1);
  for (std::uint64_t slot = 0; slot <= width >> shift_; ++slot) {
    const std::uint64_t first = static_cast<std::uint64_t>(indexed_.first) + (slot << shift_);
    first_segment_.push_back(static_cast<std::uint32_t>(segment_at(static_cast<Position>(first))));
  }
  first_segment_.push_back(static_cast<std::uint32_t>(starts_.size() - 1));
}

std::size_t RouteTable::segment_at(Position position) const {
  return std::ranges::upper_bound(starts_, position) - starts_.begin() - 1;
}

Route RouteTable::find_single(std::string_view key, Route otherwise) const {
  const auto found = surely_canonical(type_, key) ? single_keys_.find(key)
                                                  : single_keys_.find(canonical_key(type_, key));
  return found == single_keys_.end() ? otherwise : found->second;
}

}  // namespace ballast::router
