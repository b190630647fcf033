#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/range.h"
#include "core/slice.h"

namespace ballast {

struct Span {
  Range range;
  std::string shard;

  auto operator<=>(const Span&) const = default;
};

// One numbered version of who owns what.
struct Map {
  std::int64_t version = 0;
  // Sorted, covering the key function's domain exactly. Neighbours may share a shard: their
  // boundary is one that `split` made or a scheme needs.
  std::vector<Span> spans;
  // Canonical key to shard, overriding the key's range.
  std::map<std::string, std::string, std::less<>> pins;
  // Every shard of the fleet, with a digest of the moves that changed what it owns. A shard keeps
  // the same digest, so equal stamps mean that shard and map agree; see ballast.guard_map().
  std::map<std::string, std::int64_t, std::less<>> stamps;
  // Salted keys. Each is pinned too, to the owner of its way 0.
  std::map<std::string, Salt, std::less<>> salts;

  bool operator==(const Map&) const = default;
};

// Fails with `invalid`, naming the first gap or overlap, unless sorted `spans` tile `domain`.
void validate(const std::vector<Span>& spans, Range domain);

// The position must be in the map's domain.
[[nodiscard]] const Span& span_at(const Map& map, Position position);
[[nodiscard]] const std::string& owner(const Map& map, std::string_view key, Position position);
[[nodiscard]] RangeSet ranges_of(const Map& map, std::string_view shard);

// The slice of `ranges` and `keys` under this map: other pins inside the ranges stay behind.
[[nodiscard]] Slice slice_of(const Map& map, const RangeSet& ranges, const KeySet& keys,
                             const Locator& locate);
// The same for a slice as it was asked for, which may be one of ways.
[[nodiscard]] Slice slice_of(const Map& map, const Slice& wanted, const Locator& locate);
// All that a shard owns, and the whole of each salted key of which it owns a way.
[[nodiscard]] Slice holdings(const Map& map, std::string_view shard, const Locator& locate);
// The ranges and keys, grouped by the shard that owns them.
[[nodiscard]] std::map<std::string, Slice> by_owner(const Map& map, const RangeSet& ranges,
                                                    const KeySet& keys, const Locator& locate);

// The same for a slice. Fails with `refused` for the whole of a salted key, or for ways of a key
// that is not salted like that.
[[nodiscard]] std::map<std::string, Slice> by_owner(const Map& map, const Slice& wanted,
                                                    const Locator& locate);

// What a move adds, by exclusive or, to the stamps of its two shards.
[[nodiscard]] std::int64_t stamp_of_move(std::int64_t move);

// The next version, in which `to` owns the slice. Keys of the slice become pins.
[[nodiscard]] Map after_move(Map map, std::int64_t move, const Slice& slice,
                             const std::string& from, const std::string& to);

}  // namespace ballast
