#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "core/key_function.h"
#include "core/range.h"
#include "core/salt.h"

namespace ballast {

using KeySet = std::set<std::string, std::less<>>;  // Canonical keys.

// What one move carries: ranges, less the keys pinned inside them, plus single keys. Or else,
// and with nothing besides, some ways of one salted key.
struct Slice {
  RangeSet ranges;
  KeySet keys;
  KeySet except;
  std::optional<Ways> ways;

  [[nodiscard]] bool empty() const { return ranges.empty() && keys.empty() && !ways; }
  // Whether it holds all of the key's rows, or some ways of them.

  [[nodiscard]] bool contains(std::string_view key, Position position) const {
    if (ways) return ways->key == key;
    return keys.contains(key) || (ranges.contains(position) && !except.contains(key));
  }
  bool operator==(const Slice&) const = default;
};

[[nodiscard]] KeySet to_key_set(const std::vector<std::string>& keys);

// Gives the position of a canonical key. It may ask a server.
using Locator = std::function<Position(std::string_view key)>;

// Fails with `refused` where the rest would be no slice: a whole key less some of its ways.
[[nodiscard]] Slice subtract(const Slice& left, const Slice& right, const Locator& locate);
[[nodiscard]] bool overlap(const Slice& left, const Slice& right, const Locator& locate);

// For people: "0..64", "key 42", "0..1, 4..5, 8..9 and 61 more".
[[nodiscard]] std::string summarize(const Slice& slice);

// The SQL condition that holds exactly for the slice's rows, given the key's column. It is the
// one definition that copy, proof, fence and cleanup share (I3). A NULL key is in no slice.
// A slice of ways needs `salt` too: the table's column of that name, or "NULL" if it has none.
[[nodiscard]] std::string slice_sql(const KeyFunction& function, const Slice& slice,
                                    std::string_view key, std::string_view salt = {});

// Whether an index on the key can serve slice_sql().
[[nodiscard]] bool index_reaches(const KeyFunction& function, const Slice& slice);

}  // namespace ballast
