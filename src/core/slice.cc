#include "core/slice.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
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

bool same_salting(const Ways& left, const Ways& right) {
  return left.key == right.key && left.column == right.column && left.count == right.count;
}

// The two overlap, and at least one is a slice of ways.
Slice subtract_ways(Slice left, const Slice& right) {
  if (!right.ways) return {};
  if (!left.ways || !same_salting(*left.ways, *right.ways)) {
    throw Error(ErrorKind::refused,
                fmt::format("old rows of key {}, from when it was salted, still await cleanup",
                            right.ways->key),
                "", R"(Run "ballast cleanup" first.)");
  }
  for (const int way : right.ways->chosen) left.ways->chosen.erase(way);
  return left.ways->chosen.empty() ? Slice{} : left;
}

std::vector<std::string> numbers_of(const Ways& ways) {
  std::vector<std::string> numbers;
  numbers.reserve(ways.chosen.size());
  for (const int way : ways.chosen) numbers.push_back(std::to_string(way));
  return numbers;
}

}  // namespace

KeySet to_key_set(const std::vector<std::string>& keys) { return {keys.begin(), keys.end()}; }

Slice subtract(const Slice& left, const Slice& right, const Locator& locate) {
  if (left.ways || right.ways)
    return overlap(left, right, locate) ? subtract_ways(left, right) : left;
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
  if (left.ways && right.ways && same_salting(*left.ways, *right.ways)) {
    return std::ranges::any_of(left.ways->chosen,
                               [&right](int way) { return right.ways->chosen.contains(way); });
  }
  if (left.ways) return right.contains(left.ways->key, locate(left.ways->key));
  if (right.ways) return left.contains(right.ways->key, locate(right.ways->key));
  return !subtract(left, subtract(left, right, locate), locate).empty();
}

std::string summarize(const Slice& slice) {
  if (slice.ways) {
    return fmt::format("key {} way{} {}", slice.ways->key,
                       slice.ways->chosen.size() == 1 ? "" : "s",
                       join_some(numbers_of(*slice.ways), 4));
  }
  std::vector<std::string> parts = to_strings(slice.ranges);
  for (const std::string& key : slice.keys) parts.push_back("key " + key);
  return join_some(parts, 3);
}

std::string slice_sql(const KeyFunction& function, const Slice& slice, std::string_view key,
                      std::string_view salt) {
  if (slice.ways) {
    if (salt.empty()) throw std::logic_error("a slice of ways needs its column");
    return fmt::format("({} AND {} IN ({}))", keys_sql(function, {slice.ways->key}, key),
                       way_sql(slice.ways->count, salt), join(numbers_of(*slice.ways), ", "));
  }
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
