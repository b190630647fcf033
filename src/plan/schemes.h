#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/fleet.h"
#include "core/map.h"
#include "core/settings.h"

// Placement schemes. Each is only a way to draw a map, so routers and the mover know of none.
namespace ballast::plan {

// The scheme that a fleet follows. Empty for one that only has its map.
extern const Setting placement_setting;

// The map that a scheme gives these shards, in this order:
//   modulo        bucket b is on shard b mod N
//   even          one run of positions each, all equally long
//   ring          consistent hashing, with 256 virtual nodes for a shard of average weight
//   jump          bucket b is on shard jump_hash(b, N)
//   dynamic       starts as `even`
//   proportional  `even`, with each shard's run cut into partitions
// Fails with `invalid` for another name, or if the key function does not suit the scheme.
[[nodiscard]] std::vector<Span> first_spans(std::string_view placement,
                                            const std::vector<Shard>& shards,
                                            const KeyFunction& key);

// How many partitions a shard has under `proportional`.
extern const Setting partitions_per_shard;

// Lamping and Veach's jump consistent hash.
[[nodiscard]] std::size_t jump_hash(std::uint64_t key, std::size_t shards);

// `range` as up to `parts` runs whose lengths differ by at most one.
[[nodiscard]] std::vector<Range> divide(Range range, std::size_t parts);

}  // namespace ballast::plan
