#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "move/leg.h"
#include "shard/leaf_reach.h"
#include "shard/twin/twin.h"

// Which leaves are loaded whole.
namespace ballast::move {

struct WholeLeaf {
  Leg* leg = nullptr;
  std::size_t table = 0;
  const shard::Leaf* source = nullptr;
  std::int64_t target = 0;  // The OID of the leaf that it replaces.
  shard::Twin twin;
};

// What the leg's slice reaches of one table's source leaves.
[[nodiscard]] std::map<std::int64_t, shard::Reach> source_reach(Leg& leg, std::size_t table);

// The leaves that have not been begun and are worth it, whose counterparts can be replaced.
[[nodiscard]] std::vector<WholeLeaf> choose_whole_leaves(Leg& leg);

// Whether a twin can take the place of that leaf of the target, losing nothing.
[[nodiscard]] bool replaceable(pg::Connection& target, const WholeLeaf& leaf);
[[nodiscard]] bool is_empty(pg::Connection& target, const TableName& leaf);

}  // namespace ballast::move
