#include "move/chunk_speed.h"

#include <gtest/gtest.h>

namespace ballast::move {
namespace {

// On a server that reads 100 MB a second.
double settled_bytes(ChunkSpeed& speed, Seconds fixed_cost, Seconds limit) {
  for (int chunk = 0; chunk < 120; ++chunk) {
    const double bytes = speed.bytes_for(limit);
    speed.observe(bytes, fixed_cost + Seconds(bytes / 1e8));
  }
  return speed.bytes_for(limit);
}

TEST(ChunkSpeed, FillsTheTimeThatIsAllowed) {
  ChunkSpeed speed;
  EXPECT_NEAR(settled_bytes(speed, Seconds(0.002), Seconds(0.102)), 1e7, 1e4);
}

TEST(ChunkSpeed, ShrinksToTheLeastUnderATightLimit) {
  ChunkSpeed speed;
  EXPECT_EQ(settled_bytes(speed, Seconds(0.005), Seconds(0.001)), ChunkSpeed::fewest_bytes);
}

TEST(ChunkSpeed, DoesNotSpendNearlyAllItsTimeOnPlanning) {
  ChunkSpeed speed;
  EXPECT_NEAR(settled_bytes(speed, Seconds(0.1), Seconds(0.001)), 8e6, 1e5);
}

TEST(ChunkSpeed, ShrinksAgainOnceAServerNoLongerStalls) {
  ChunkSpeed speed;
  settled_bytes(speed, Seconds(0.1), Seconds(0.001));
  EXPECT_EQ(settled_bytes(speed, Seconds(0.002), Seconds(0.001)), ChunkSpeed::fewest_bytes);
}

}  // namespace
}  // namespace ballast::move
