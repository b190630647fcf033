// The router's lookup beside a binary search of a sorted vector, over maps of several sizes.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <random>

#include "router/route_table.h"

namespace ballast::router {
namespace {

// A ring: 64-bit positions, cut at random points, over 200 shards.
struct Ring {
  explicit Ring(std::int64_t ranges) {
    std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): runs must repeat.
    for (int shard = 0; shard < 200; ++shard) shards.push_back(std::to_string(shard));
    starts = {min_position};
    while (std::ssize(starts) < ranges) starts.push_back(static_cast<Position>(random()));
    std::ranges::sort(starts);
    for (std::size_t index = 0; index < starts.size(); ++index) {
      owners.push_back(random() % shards.size());
      const Position last = index + 1 < starts.size() ? starts[index + 1] - 1 : max_position;
      map.spans.push_back({{starts[index], last}, shards[owners.back()]});
    }
    for (Position& probe : probes) probe = static_cast<Position>(random());
  }

  std::vector<std::string> shards;
  std::vector<Position> starts;
  std::vector<ShardId> owners;
  Map map;
  std::vector<Position> probes = std::vector<Position>(1 << 16);
};

template <typename Find>
void measure(benchmark::State& state, const Ring& ring, Find find) {
  std::uint16_t next = 0;
  while (state.KeepRunning()) benchmark::DoNotOptimize(find(ring.probes[next++]));
}

void route_table(benchmark::State& state) {
  const Ring ring(state.range());
  const RouteTable table({}, ring.map, ring.shards, {}, {});
  measure(state, ring, [&](Position position) { return table.find({}, position).shard; });
}

void sorted_vector(benchmark::State& state) {
  const Ring ring(state.range());
  measure(state, ring, [&](Position position) {
    return ring.owners[std::ranges::upper_bound(ring.starts, position) - ring.starts.begin() - 1];
  });
}

BENCHMARK(route_table)->Arg(64)->Arg(1024)->Arg(65536)->Arg(1 << 20);
BENCHMARK(sorted_vector)->Arg(64)->Arg(1024)->Arg(65536)->Arg(1 << 20);

}  // namespace
}  // namespace ballast::router
