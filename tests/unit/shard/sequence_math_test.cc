#include "shard/sequence_math.h"

#include <gtest/gtest.h>

#include <set>

namespace ballast::shard {
namespace {

constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();

Sequence at(std::int64_t last, std::int64_t increment = 1) {
  return {"s", last, true, increment, increment > 0 ? 1 : -1, lowest, highest};
}

TEST(Sequences, InterleavedExactlyWhenNoValueIsShared) {
  for (std::int64_t step = 1; step <= 6; ++step) {
    for (std::int64_t other_step = 1; other_step <= 6; ++other_step) {
      for (std::int64_t first = -6; first <= 6; ++first) {
        std::set<std::int64_t> values;
        for (std::int64_t n = 0; n < 50; ++n) values.insert({n * step, first + n * other_step});
        EXPECT_EQ(interleaved(at(0, step), at(first, other_step)), values.size() == 100);
      }
    }
  }
}

TEST(Sequences, AdvancingKeepsTheStrideNeverGoesBackAndSettles) {
  for (const std::int64_t step : {1, 7, -1, -10}) {
    for (const std::int64_t own : {-5'000'000'000LL, -3LL, 5LL, 90'000'000'000LL}) {
      const Sequence target = at(own, step);
      const Sequence source = at(1000, step);
      Sequence moved = target;
      moved.last_value = value_ahead(target, source).value_or(0);
      moved.called = false;
      EXPECT_EQ((moved.last_value - own) % step, 0);
      EXPECT_GE((moved.last_value - target.next()) / step, 0);
      EXPECT_GT((moved.last_value - source.next()) / step, 1000);
      EXPECT_EQ(value_ahead(moved, at(1000 + step, step)), moved.last_value);
    }
  }
}

TEST(Sequences, AdvancingRespectsBoundsAndSparesSmallTypes) {
  Sequence small = at(5);
  small.max = 32767;
  EXPECT_EQ(value_ahead(small, at(1000)), 1101);
  EXPECT_EQ(value_ahead(small, at(40000)), std::nullopt);
  EXPECT_EQ(value_ahead(at(5), at(highest)), std::nullopt);
  EXPECT_EQ(value_ahead(at(5), at(-5, -1)), std::nullopt);
}

TEST(Sequences, OnlyADeclaredOrVastGapIsAWindow) {
  EXPECT_FALSE(windowed(at(5), at(3'000'000'000)));
  EXPECT_TRUE(windowed(at(5), at(1'000'000'000'000)));
  Sequence declared = at(1'000'005);
  declared.start = 1'000'000;
  EXPECT_TRUE(windowed(declared, at(5)));
  EXPECT_FALSE(windowed(declared, at(999'000)));
  Sequence capped = at(5);
  capped.max = 999;
  EXPECT_TRUE(windowed(capped, at(1000)));
}

TEST(Sequences, ANewShardGetsWhatIsFree) {
  EXPECT_EQ(free_residue({at(101, 4), at(2, 4)}), 107);
  EXPECT_EQ(free_residue({at(101, 2), at(2, 2)}), std::nullopt);
  EXPECT_EQ(free_residue({at(7)}), std::nullopt);
  EXPECT_EQ(free_window({at(7), at(1'000'000'000'009)}), 2'000'000'000'001);
  EXPECT_EQ(free_window({at(highest - 9)}), std::nullopt);
}

}  // namespace
}  // namespace ballast::shard
