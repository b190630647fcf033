#include "load/heat.h"

#include <gtest/gtest.h>

#include <array>

#include "zipf.h"

namespace ballast::load {
namespace {

void add(HeatSketch& sketch, std::int64_t key, bool write = false) {
  sketch.add(std::to_string(key), key, "a", write);
}

class OnZipfTraffic : public testing::TestWithParam<double> {};

TEST_P(OnZipfTraffic, TwoRoutersTogetherFindTheTopHundredInOneMegabyteEach) {
  Zipf zipf(1'000'000, GetParam());
  std::array<HeatSketch, 2> routers;
  for (int request = 0; request < 2'000'000; ++request) add(routers.at(request % 2), zipf());
  Heat heat;
  for (HeatSketch& router : routers) {
    EXPECT_LT(router.memory_bytes(), 1U << 20U);
    merge(heat, router.advance(Seconds(5)), Seconds(0));
  }
  EXPECT_GE(std::count_if(heat.keys.begin(), heat.keys.begin() + 100,
                          [](const KeyHeat& key) { return key.position < 100; }),
            95);
  EXPECT_DOUBLE_EQ(heat.per_second(heat.shards["a"]).reads, 400'000);
}
INSTANTIATE_TEST_SUITE_P(Exponents, OnZipfTraffic, testing::Values(0.8, 1.1, 1.4));

TEST(HeatSketch, StaysUnderOneMegabyteWithTheLongestKeys) {
  HeatSketch sketch;
  for (int key = 0; key < 50'000; ++key) {
    std::string text = std::to_string(key);
    text.resize(KeySketch::longest_key + key % 2, 'x');
    sketch.add(text, key, "a", true);
    if (key % 97 == 0) {
      ASSERT_LT(sketch.memory_bytes(), 1U << 20U);
    }
  }
}

TEST(HeatSketch, AKeyThatCooledGivesWayWithinMinutes) {
  HeatSketch sketch;
  for (int request = 0; request < 10'000; ++request) add(sketch, 1);
  Heat heat = sketch.advance(Seconds(5));
  for (int report = 0; report < 60; ++report) {
    for (int request = 0; request < 100; ++request) add(sketch, 2, true);
    heat = sketch.advance(Seconds(5));
    if (report == 5) {
      EXPECT_EQ(heat.keys.front().key, "1");
    }
  }
  EXPECT_EQ(heat.keys.front().key, "2");
  EXPECT_NEAR(heat.per_second(heat.keys.front().requests).writes, 20, 0.1);
}

TEST(Merge, ASilentRouterFades) {
  HeatSketch sketch;
  for (int request = 0; request < 1000; ++request) add(sketch, 1);
  Heat heat;
  merge(heat, sketch.advance(Seconds(5)), half_life * 2);
  EXPECT_DOUBLE_EQ(heat.total(), 250);
  EXPECT_LT(heat.per_second(heat.keys.front().requests).reads, 5);
}

TEST(PositionSketch, KnowsTheLoadOfAnyRange) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  PositionSketch sketch;
  std::array<double, 10> exact{};
  for (int request = 0; request < 300'000; ++request) {
    const auto position =
        static_cast<Position>(std::min(random() % 1'000'000, random() % 1'000'000));
    sketch.add(position, {1, 0});
    ++exact.at(position / 100'000);
  }
  EXPECT_LE(sketch.points().size(), PositionSketch::most_points);
  for (Position part = 0; part < 10; ++part) {
    EXPECT_NEAR(load_in(sketch.points(), {part * 100'000, part * 100'000 + 99'999}).reads,
                exact.at(part), 600);
  }
}

TEST(LoadByShard, APinnedKeyCountsForItsOwner) {
  HeatSketch sketch;
  for (int request = 0; request < 30; ++request) add(sketch, request < 20 ? 7 : request);
  const Map map{1, {{Range{}, "a"}}, {{"7", "b"}}, {{"a", 0}, {"b", 0}}};
  auto loads = load_by_shard(sketch.advance(Seconds(1)), map);
  EXPECT_EQ(loads["a"].reads, 10);
  EXPECT_EQ(loads["b"].reads, 20);
}

TEST(LatencyHistogram, IsWithinFivePercent) {
  LatencyHistogram histogram;
  EXPECT_EQ(histogram.quantile_ms(0.99), 0);
  for (int milliseconds = 1; milliseconds <= 1000; ++milliseconds)
    histogram.add(milliseconds / 1e3);
  EXPECT_NEAR(histogram.quantile_ms(0.5), 500, 25);
  EXPECT_NEAR(histogram.quantile_ms(0.99), 990, 50);
}

}  // namespace
}  // namespace ballast::load
