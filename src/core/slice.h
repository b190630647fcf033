#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "core/key_function.h"
#include "core/range.h"

namespace ballast {

using KeySet = std::set<std::string, std::less<>>;  // Canonical keys.

// What one move carries: ranges, less the keys pinned inside them, plus single keys.
struct Slice {
  RangeSet ranges;
  KeySet keys;
  KeySet except;

  [[nodiscard]] bool empty() const { return ranges.empty() && keys.empty(); }
  [[nodiscard]] bool contains(std::string_view key, Position position) const {
    return keys.contains(key) || (ranges.contains(position) && !except.contains(key));
  }
  bool operator==(const Slice&) const = default;
};

// Gives the position of a canonical key. It may ask a server.
using Locator = std::function<Position(std::string_view key)>;

[[nodiscard]] Slice subtract(const Slice& left, const Slice& right, const Locator& locate);
[[nodiscard]] bool overlap(const Slice& left, const Slice& right, const Locator& locate);

// For people: "0..64", "key 42", "0..1, 4..5, 8..9 and 61 more".
[[nodiscard]] std::string summarize(const Slice& slice);

// The SQL condition that holds exactly for the slice's rows, given the key's column. It is the
// one definition that copy, proof, fence and cleanup share (I3). A NULL key is in no slice.
[[nodiscard]] std::string slice_sql(const KeyFunction& function, const Slice& slice,
                                    std::string_view key);

// Whether an index on the key can serve slice_sql().
[[nodiscard]] bool index_reaches(const KeyFunction& function, const Slice& slice);

}  // namespace ballast
