#include "load/forecast.h"

#include <gtest/gtest.h>

#include "load/heat_map.h"

namespace ballast::load {
namespace {

using namespace std::chrono_literals;

Stats measured(std::chrono::minutes age, std::int64_t disk, std::int64_t version = 1,
               double foreign = 0) {
  return {version, age, {{.name = "c", .foreign_bytes = foreign, .disk_bytes = disk}}};
}

const Shard shard{.name = "c", .capacity_bytes = 1630};

TEST(Forecast, ExtendsGrowthToTheCapacity) {
  const Forecast result =
      forecast({measured(48h, 980), measured(24h, 990), measured(0h, 1000)}, shard);
  EXPECT_EQ(describe(result, shard), "shard \"c\" reaches its limit in 9 weeks");
}

TEST(Forecast, DoesNotTakeAMoveForGrowth) {
  const Forecast result =
      forecast({measured(96h, 380), measured(72h, 390), measured(48h, 800, 1, 400),
                measured(24h, 990, 2), measured(0h, 1000, 2)},
               shard);
  EXPECT_NEAR(result.bytes_per_s.value_or(0) * 86400, 10, 1e-9);
}

TEST(Forecast, SaysNothingWithoutGrounds) {
  EXPECT_FALSE(forecast({}, shard).full_in);
  EXPECT_FALSE(forecast({measured(10min, 100), measured(0h, 1000)}, shard).full_in);
  EXPECT_FALSE(forecast({measured(24h, 1100), measured(0h, 1000)}, shard).full_in);
  EXPECT_FALSE(forecast({measured(24h, 100), measured(0h, 1000)}, {"c"}).full_in);
  EXPECT_EQ(describe(forecast({measured(0h, 2000)}, shard), shard),
            "shard \"c\" has reached its limit");
}

TEST(HeatMap, CoversAllSixtyFourBits) {
  HeatMap map;
  const Clock::time_point now(1h);
  map.add({2, {}, {{min_position, {2, 0}}, {max_position, {0, 6}}}}, now);
  const HeatMap::Grid grid = map.grid(now);
  ASSERT_EQ(grid.rows.size(), 64U);
  EXPECT_EQ(grid.columns.at(0).requests_per_s.front(), 1);
  EXPECT_EQ(grid.columns.at(0).requests_per_s.back(), 3);
}

}  // namespace
}  // namespace ballast::load
