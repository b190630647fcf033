#include "router/route_table.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "core/error.h"
#include "router/counter.h"
#include "router/encoding.h"

namespace {
std::size_t allocations = 0;
}

void* operator new(std::size_t size) {
  ++allocations;
  return std::malloc(size);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }

namespace ballast::router {
namespace {

const std::vector<std::string> shards{"a", "b", "c"};

// Each round draws a map, pins and moving slices, and compares the table with the map itself.
void compare_with_map(const KeyFunction& function, std::int64_t largest_key) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): runs must repeat.
  const Locator locate = [&](std::string_view key) { return position_of(function, key).value(); };
  const auto any_key = [&] {
    return std::to_string(
        std::uniform_int_distribution<std::int64_t>(-largest_key - 1, largest_key)(random));
  };
  const Range all = domain(function);
  for (int round = 0; round < 150; ++round) {
    std::set<Position> starts{all.first};
    std::vector<std::string> probes{std::to_string(min_position), std::to_string(max_position)};
    for (int cut = 0; cut < round % 40; ++cut)
      starts.insert(locate(probes.emplace_back(any_key())));
    Map map;
    for (auto start = starts.begin(); start != starts.end(); ++start) {
      const auto next = std::next(start);
      map.spans.push_back(
          {{*start, next == starts.end() ? all.last : *next - 1}, shards[random() % 3]});
    }
    for (int pin = 0; pin < round % 5; ++pin)
      map.pins[probes.emplace_back(any_key())] = shards[random() % 3];
    const auto [first, last] = std::minmax({locate(any_key()), locate(any_key())});
    const std::vector<MovingSlice> moving{
        {7, slice_of(map, RangeSet(Range{first, last}), {probes.emplace_back(any_key())}, locate)}};
    for (int probe = 0; probe < 100; ++probe) probes.push_back(any_key());

    const RouteTable table(function, map, shards, moving, locate);
    for (const std::string& key : probes) {
      const std::size_t before = allocations;
      const Route route = table.find(key, position_of(function, key).value());
      ASSERT_EQ(allocations, before);
      ASSERT_EQ(shards[route.shard], owner(map, key, locate(key))) << key;
      ASSERT_EQ(route.move, moving[0].slice.contains(key, locate(key)) ? 7 : 0) << key;
    }
  }
}

TEST(RouteTable, AgreesWithTheMapOnSmallKeys) { compare_with_map({}, 100); }
TEST(RouteTable, AgreesWithTheMapOnAllKeys) { compare_with_map({}, max_position); }
TEST(RouteTable, AgreesWithTheMapOnBuckets) {
  compare_with_map({.hash = KeyHash::postgres, .buckets = 16}, 100);
}

TEST(RouteTable, FindsAPinHoweverItsKeyIsWritten) {
  const RouteTable table({}, {1, {{Range{}, "a"}}, {{"7", "c"}}}, shards, {},
                         [](auto) { return 7; });
  EXPECT_EQ(table.find(" 007", 7).shard, 2);
}

TEST(Counter, ReadsBackEveryKeyThatItWrites) {
  std::set<std::string> written;
  for (int write = 0; write < 1000; ++write) written.insert(random_counter_key("likes", 3));
  const std::vector<std::string> all = counter_keys("likes", 3);
  EXPECT_EQ(all, (std::vector<std::string>{"likes", "likes#1", "likes#2"}));
  EXPECT_EQ(written, std::set(all.begin(), all.end()));
  EXPECT_THROW(std::ignore = random_counter_key("likes", 0), Error);
}

TEST(Encoding, Base64RoundTrips) {
  EXPECT_EQ(to_base64("foob"), "Zm9vYg==");
  for (std::string bytes; bytes.size() < 9; bytes += '\0')
    EXPECT_EQ(from_base64(to_base64(bytes)), bytes);
  EXPECT_FALSE(from_base64("Z!9v"));
}

}  // namespace
}  // namespace ballast::router
