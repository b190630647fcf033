#include "load/diagnosis.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>

namespace ballast::load {
namespace {

using Commands = std::vector<std::string>;

// Four shards with 100,000 keys each. Position and key are the same number.
class Diagnosis : public testing::Test {
 protected:
  std::int64_t any(std::int64_t first, std::int64_t count) {
    return first + static_cast<std::int64_t>(random_() % count);
  }
  std::int64_t uniform() { return any(0, 400'000); }

  // `percent` of the requests go to special() and the others to any key.
  std::vector<Finding> run(int percent, const std::function<std::int64_t()>& special,
                           int requests = 40'000) {
    HeatSketch sketch;
    for (int request = 0; request < requests; ++request) {
      const std::int64_t key = any(0, 100) < percent ? special() : uniform();
      sketch.add(std::to_string(key), key, span_at(map, key).shard, true);
    }
    heat = sketch.advance(Seconds(5));
    return diagnose(heat, map, fleet);
  }

  Fleet fleet{.shards = {{"a"}, {"b"}, {"c", "", 1, 0, 0, true}, {"d", "", 1, 0, 0, true}}};
  Map map{1,
          {{{min_position, 99'999}, "a"},
           {{100'000, 199'999}, "b"},
           {{200'000, 299'999}, "c"},
           {{300'000, max_position}, "d"}}};
  Heat heat;

 private:
  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(Diagnosis, UniformTrafficRaisesNoAlarmHoweverLittleThereIs) {
  for (const int requests : {0, 1, 5, 20, 100, 1000, 40'000}) {
    for (int repeat = 0; repeat < (requests < 40'000 ? 50 : 1); ++repeat) {
      ASSERT_TRUE(run(0, nullptr, requests).empty()) << requests;
    }
  }
}

TEST_F(Diagnosis, AKeyThatFitsElsewhereMovesThere) {
  const auto findings = run(40, [&] { return any(0, 4) == 0 ? 7 : 8; });
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].trouble, Trouble::hot_key);
  EXPECT_EQ(findings[0].commands, Commands{"ballast move --key 8 --to b"});
}

TEST_F(Diagnosis, AKeyThatWouldOnlyHeatAnotherShardGetsItsOwn) {
  const auto findings = run(30, [] { return 7; });
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].commands,
            (Commands{"ballast shard add NEW URL", "ballast move --key 7 --to NEW"}));
}

TEST_F(Diagnosis, AKeyTooHotForAnyShardIsSalted) {
  const auto findings = run(95, [] { return 7; });
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].trouble, Trouble::hot_key);
  EXPECT_EQ(findings[0].commands, Commands{"ballast salt --by COLUMN --ways 4 7"});
  map.pins["7"] = "a";
  map.salts["7"] = {"id", {"a", "b", "c", "d"}};
  EXPECT_TRUE(diagnose(heat, map, fleet).empty());
}

TEST_F(Diagnosis, AKeyIsQuotedForTheShell) {
  heat = {1, {{"it's $(x)", 1, {600, 0}}}, {{1, {600, 0}}, {2, {400, 0}}}, {{"a", {1000, 0}}}};
  EXPECT_EQ(diagnose(heat, map, fleet).at(0).commands,
            Commands{R"(ballast move --key 'it'\''s $(x)' --to b)"});
}

TEST_F(Diagnosis, AHotRangeIsCutWhereTheLoadEvensOut) {
  const auto findings = run(50, [&] { return any(5000, 1000); });
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].trouble, Trouble::hot_range);
  const std::string command = findings[0].commands.at(0);
  ASSERT_TRUE(command.starts_with("ballast move ") && command.ends_with(" --to b")) << command;
  const Range range = parse_range(command.substr(13, command.size() - 20));
  EXPECT_NEAR(load_in(heat.points, range).total() / heat.total(), 0.25, 0.02);
  EXPECT_LT(range.last - range.first, 1000);
}

TEST_F(Diagnosis, RisingKeysAreAMovingTail) {
  std::int64_t next = 400'000;
  const auto findings = run(50, [&] { return ++next - any(0, 5); });
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].trouble, Trouble::moving_tail);
  EXPECT_EQ(findings[0].shard, "d");
}

TEST_F(Diagnosis, EvenLoadOnOneShardIsABusyShard) {
  const auto findings = run(40, [&] { return any(100'000, 100'000); });
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].trouble, Trouble::busy_shard);
  EXPECT_EQ(findings[0].shard, "b");
  EXPECT_EQ(findings[0].commands, Commands{"ballast plan --by writes"});
}

TEST_F(Diagnosis, AHeavierShardMayTakeMore) {
  fleet.shards[1].weight = 3;
  EXPECT_TRUE(run(33, [&] { return any(100'000, 100'000); }).empty());
}

}  // namespace
}  // namespace ballast::load
