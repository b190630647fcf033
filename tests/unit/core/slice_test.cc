#include "core/slice.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "core/error.h"
#include "core/map.h"

namespace ballast {
namespace {

// Keys are the numbers below 40, and two share each position.
constexpr int key_count = 40;
constexpr Range all_positions{0, key_count / 2 - 1};
Position locate(std::string_view key) { return std::stoi(std::string(key)) / 2; }

RangeSet any_ranges() {
  std::vector<Range> ranges;
  for (int count = *rc::gen::inRange(0, 5); count > 0; --count) {
    const Position first = *rc::gen::inRange<Position>(0, all_positions.last + 1);
    ranges.push_back({first, *rc::gen::inRange(first, all_positions.last + 1)});
  }
  return RangeSet(ranges);
}

KeySet any_keys() {
  KeySet keys;
  for (int count = *rc::gen::inRange(0, 5); count > 0; --count)
    keys.insert(std::to_string(*rc::gen::inRange(0, key_count)));
  return keys;
}

bool holds(const Slice& slice, int key) { return slice.contains(std::to_string(key), key / 2); }

TEST(RangeSet, AgreesWithSetsOfPositions) {
  EXPECT_TRUE(rc::check([] {
    const RangeSet left = any_ranges();
    const RangeSet right = any_ranges().complement();
    for (const Position at :
         {min_position, Position{-1}, *rc::gen::inRange<Position>(0, 21), max_position}) {
      RC_ASSERT((left | right).contains(at) == (left.contains(at) || right.contains(at)));
      RC_ASSERT((left & right).contains(at) == (left.contains(at) && right.contains(at)));
      RC_ASSERT((right - left).contains(at) == (right.contains(at) && !left.contains(at)));
    }
    RC_ASSERT(parse_multirange(to_multirange(right)) == right);
  }));
}

TEST(Range, IsWrittenHalfOpenAndReachesBothEnds) {
  EXPECT_EQ(parse_range("0..64"), (Range{0, 63}));
  EXPECT_EQ(parse_range(" -5 .. "), (Range{-5, max_position}));
  EXPECT_EQ(to_string(Range{}), "..");
  for (const char* text : {"5..5", "9..3", "a..b", "0..9223372036854775808", ""}) {
    EXPECT_THROW(std::ignore = parse_range(text), Error) << text;
  }
}

TEST(Slice, SubtractionAndOverlapAgreeKeyByKey) {
  EXPECT_TRUE(rc::check([] {
    const Slice left{any_ranges(), any_keys(), any_keys()};
    const Slice right{any_ranges(), any_keys(), any_keys()};
    const Slice rest = subtract(left, right, locate);
    bool shared = false;
    for (int key = 0; key < key_count; ++key) {
      RC_ASSERT(holds(rest, key) == (holds(left, key) && !holds(right, key)));
      shared = shared || (holds(left, key) && holds(right, key));
    }
    RC_ASSERT(!shared || overlap(left, right, locate));
  }));
}

TEST(Slice, WaysOfOneKeyAreASetOfTheirOwn) {
  const auto ways = [](std::set<int> chosen) {
    return Slice{.ways = Ways{"7", "id", 4, std::move(chosen)}};
  };
  const Slice range{RangeSet(all_positions)};
  EXPECT_EQ(subtract(ways({1, 2}), ways({2, 3}), locate), ways({1}));
  EXPECT_FALSE(overlap(ways({1}), ways({2}), locate));
  EXPECT_TRUE(subtract(ways({1}), range, locate).empty());
  EXPECT_FALSE(overlap({range.ranges, {}, {"7"}}, ways({1}), locate));
  EXPECT_THROW(std::ignore = subtract(range, ways({1}), locate), Error);
}

TEST(Map, AMoveChangesTheOwnerOfItsSliceAndOfNothingElse) {
  EXPECT_TRUE(rc::check([] {
    Map map{1, {{{0, 9}, "a"}, {{10, all_positions.last}, "b"}}};
    for (std::int64_t move = 1; move <= 8;) {
      const std::string to = *rc::gen::element<std::string>("a", "b", "c");
      const RangeSet ranges = any_ranges();
      const auto parts = by_owner(map, ranges, any_keys(), locate);
      ++move;
      if (parts.empty() || parts.begin()->first == to) continue;
      const auto& [from, wanted] = *parts.begin();
      const Slice slice = slice_of(map, wanted, locate);
      const Map next = after_move(map, move, slice, from, to);
      validate(next.spans, all_positions);
      for (int key = 0; key < key_count; ++key) {
        const std::string before = owner(map, std::to_string(key), key / 2);
        RC_ASSERT(!holds(slice, key) || before == from);
        RC_ASSERT(owner(next, std::to_string(key), key / 2) == (holds(slice, key) ? to : before));
      }
      RC_ASSERT(next.stamps.at(from) != map.stamps[from]);
      map = next;
    }
  }));
}

TEST(Map, RefusesGapsAndOverlaps) {
  EXPECT_THROW(validate({{{0, 4}, "a"}, {{6, 9}, "b"}}, {0, 9}), Error);
  EXPECT_THROW(validate({{{0, 5}, "a"}, {{5, 9}, "b"}}, {0, 9}), Error);
  EXPECT_THROW(validate({{{0, 10}, "a"}}, {0, 9}), Error);
}

}  // namespace
}  // namespace ballast
