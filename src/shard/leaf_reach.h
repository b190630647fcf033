#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/slice.h"
#include "pg/connection.h"
#include "shard/table.h"

// What the bounds of a table's leaves say of a slice, without reading a row.
namespace ballast::shard {

struct Bounds {
  std::string key;     // Of the parent: "HASH (k)".
  std::string values;  // "FOR VALUES ..." or "DEFAULT".
  bool on_shard_column = false;

  auto operator<=>(const Bounds&) const = default;
};

// From the leaf up. Two servers' leaves with equal places take the same rows, unless a bound is
// DEFAULT. A table that is not partitioned is one leaf, with an empty place.
using Place = std::vector<Bounds>;

// By the leaf's OID.
[[nodiscard]] std::map<std::int64_t, Place> leaf_places(pg::Connection& connection,
                                                        const Table& table);

enum class Reach : std::uint8_t {
  none,  // The leaf can hold no row of the slice.
  some,  // Or its bounds do not tell.
  all,   // It can hold nothing else.
};

// By the OID of each of `table.leaves`.
[[nodiscard]] std::map<std::int64_t, Reach> leaf_reach(pg::Connection& connection,
                                                       const Table& table,
                                                       const KeyFunction& function,
                                                       const Slice& slice);

}  // namespace ballast::shard
