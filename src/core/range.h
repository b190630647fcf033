#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace ballast {

using Position = std::int64_t;
inline constexpr Position min_position = std::numeric_limits<Position>::min();
inline constexpr Position max_position = std::numeric_limits<Position>::max();

// A non-empty run of positions. Users write it half-open ("0..64"), but it is held with both ends
// included so that it can reach the largest position.
struct Range {
  Position first = min_position;
  Position last = max_position;

  [[nodiscard]] bool contains(Position position) const {
    return first <= position && position <= last;
  }
  auto operator<=>(const Range&) const = default;
};

// Reads "0..64", "..64", "64..", ".." or a single position. Fails with `invalid`.
[[nodiscard]] Range parse_range(std::string_view text);
[[nodiscard]] std::string to_string(Range range);

// Any set of positions, as sorted ranges that neither overlap nor touch.
class RangeSet {
 public:
  RangeSet() = default;
  explicit RangeSet(Range range) : ranges_{range} {}
  explicit RangeSet(std::vector<Range> ranges);

  [[nodiscard]] const std::vector<Range>& ranges() const { return ranges_; }
  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  [[nodiscard]] bool contains(Position position) const;
  [[nodiscard]] RangeSet complement() const;

  bool operator==(const RangeSet&) const = default;

 private:
  std::vector<Range> ranges_;
};

[[nodiscard]] RangeSet operator|(const RangeSet& left, const RangeSet& right);
[[nodiscard]] RangeSet operator&(const RangeSet& left, const RangeSet& right);
[[nodiscard]] RangeSet operator-(const RangeSet& left, const RangeSet& right);

[[nodiscard]] std::vector<std::string> to_strings(const RangeSet& set);
// For people: the first few ranges, and a count of the rest.
[[nodiscard]] std::string summarize(const RangeSet& set);

// The text form of PostgreSQL's int8multirange.
[[nodiscard]] std::string to_multirange(const RangeSet& set);
[[nodiscard]] RangeSet parse_multirange(std::string_view text);

}  // namespace ballast
