#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/map.h"

namespace ballast::router {

// A shard's place in a router's list. It never comes to mean another database.
using ShardId = std::uint32_t;

// Stands for the moves of a rekey, which carry every key.
inline constexpr std::uint32_t rekeying = UINT32_MAX;

struct Route {
  ShardId shard = 0;
  std::uint32_t move = 0;  // The move that carries the key, or 0.

  bool operator==(const Route&) const = default;
};

struct MovingSlice {
  std::uint32_t move = 0;
  Slice slice;
};

// A map and its moving slices, laid out for lookups: an index over the positions leads to a few
// segments at most. Immutable, so any thread may read it.
class RouteTable {
 public:
  // `shards` is by ShardId. Of several with one name, the last counts.
  RouteTable(const KeyFunction& function, const Map& map, const std::vector<std::string>& shards,
             const std::vector<MovingSlice>& moving, const Locator& locate);

  // `position` is that of `key`. Takes no lock. Allocates only to respell a key that shares its
  // position with a pinned one, and is a time or is not written as PostgreSQL prints it.
  [[nodiscard]] Route find(std::string_view key, Position position) const {
    const std::uint64_t slot = offset(position) >> shift_;
    std::uint32_t index = first_segment_[slot];
    for (std::uint32_t left = first_segment_[slot + 1] - index + 1; left > 1;) {
      const std::uint32_t half = left / 2;
      index += starts_[index + half] <= position ? half : 0;
      left -= half;
    }
    const Segment& segment = segments_[index];
    return segment.has_single_keys ? find_single(key, segment.route) : segment.route;
  }

 private:
  struct Segment {
    Route route;
    bool has_single_keys = false;
  };

  [[nodiscard]] std::uint64_t offset(Position position) const {
    return static_cast<std::uint64_t>(std::clamp(position, indexed_.first, indexed_.last)) -
           static_cast<std::uint64_t>(indexed_.first);
  }
  [[nodiscard]] Route find_single(std::string_view key, Route otherwise) const;
  [[nodiscard]] std::size_t segment_at(Position position) const;
  void build_index();

  KeyType type_;
  std::vector<Position> starts_;
  std::vector<Segment> segments_;
  std::vector<std::uint32_t> first_segment_;  // By slot: the segment of its first position.
  Range indexed_;
  int shift_ = 0;
  std::map<std::string, Route, std::less<>> single_keys_;
};

}  // namespace ballast::router
