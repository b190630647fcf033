#include "core/slice.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/sql_text.h"
#include "core/text.h"

namespace ballast {
namespace {

// Past this, a search in one constant beats a chain of comparisons.
constexpr std::size_t most_compared_ranges = 16;
// Up to this many buckets, one character for each is the quickest test.
constexpr std::int64_t most_listed_buckets = 65536;

bool compares_keys(const KeyFunction& function, const RangeSet& ranges) {
  return ranges.ranges().size() <= most_compared_ranges && key_range_sql(function, "key", Range{});
}

std::string bucket_test(const KeyFunction& function, const RangeSet& ranges,
                        const std::string& position) {
  std::string bits(function.buckets, '0');
  const RangeSet buckets = ranges & RangeSet(domain(function));
  for (const Range range : buckets.ranges()) {
    std::fill(bits.begin() + range.first, bits.begin() + range.last + 1, '1');
  }
  return fmt::format("get_bit(B'{}', ({})::int) = 1", bits, position);
}

std::string ranges_sql(const KeyFunction& function, const RangeSet& ranges, std::string_view key) {
  if (compares_keys(function, ranges)) {
    std::vector<std::string> parts;
    for (const Range range : ranges.ranges()) {
      parts.push_back("(" + key_range_sql(function, key, range).value_or("") + ")");
    }
    return "(" + join(parts, " OR ") + ")";
  }
  const std::string position = position_sql(function, key);
  if (function.buckets > 0 && function.buckets <= most_listed_buckets) {
    return bucket_test(function, ranges, position);
  }
  return fmt::format("({}) <@ '{}'::int8multirange", position, to_multirange(ranges));
}

std::string keys_sql(const KeyFunction& function, const KeySet& keys, std::string_view key) {
  return fmt::format("{} = ANY ({}::{}[])", key, sql::literal(sql::array(keys)),
                     sql_type(function.type));
}

}  // namespace

Slice subtract(const Slice& left, const Slice& right, const Locator& locate) {
  Slice rest{left.ranges - right.ranges};
  // Only a key that either side names can differ from its range.
  for (const KeySet* named : {&left.keys, &left.except, &right.keys, &right.except}) {
    for (const std::string& key : *named) {
      const Position position = locate(key);
      const bool stays = left.contains(key, position) && !right.contains(key, position);
      if (stays != rest.ranges.contains(position)) (stays ? rest.keys : rest.except).insert(key);
    }
  }
  return rest;
}

bool overlap(const Slice& left, const Slice& right, const Locator& locate) {
  return !subtract(left, subtract(left, right, locate), locate).empty();
}

std::string summarize(const Slice& slice) {
  std::vector<std::string> parts = to_strings(slice.ranges);
  for (const std::string& key : slice.keys) parts.push_back("key " + key);
  return join_some(parts, 3);
}

std::string slice_sql(const KeyFunction& function, const Slice& slice, std::string_view key) {
  std::vector<std::string> parts;
  if (!slice.ranges.empty()) {
    parts.push_back(ranges_sql(function, slice.ranges, key));
    if (!slice.except.empty()) parts.back() += " AND NOT " + keys_sql(function, slice.except, key);
  }
  if (!slice.keys.empty()) parts.push_back(keys_sql(function, slice.keys, key));
  return parts.empty() ? "false" : "(" + join(parts, " OR ") + ")";
}

bool index_reaches(const KeyFunction& function, const Slice& slice) {
  return slice.ranges.empty() || compares_keys(function, slice.ranges);
}

}  // namespace ballast
