#include "move/sweep.h"

#include <algorithm>
#include <set>

#include "move/lanes.h"

namespace ballast::move {
namespace {

// A table's name may reach others by now: a partition, a child, or one that has taken the name.
std::string in_known_leaf(const shard::Table& table) {
  return " AND " + in_leaves_sql(shard::leaves_array({&table, 1}));
}

// What a row takes in a copy, roughly: a cap in bytes then means the same here as there.
double row_bytes(const Stretch& stretch) {
  const shard::Leaf& leaf =
      stretch.leaf != nullptr ? *stretch.leaf : stretch.table->source().leaves.front();
  return static_cast<double>(leaf.bytes) /
         std::max({leaf.rows, static_cast<double>(leaf.pages) * 20, 1.0});
}

void sweep_once(Job& job, Side side, const std::vector<shard::Table>& described, const Slice& slice,
                const Visit& visit) {
  const double chunk_bytes = job.chunk_bytes();
  const KeyFunction& key = job.fleet(side).key;
  std::vector<MovingTable> tables;
  tables.reserve(described.size());
  std::vector<Stretch> stretches;
  std::vector<std::size_t> places;
  for (const shard::Table& table : described) {
    const auto lacks = [&table](const std::string& name) { return table.column(name) == nullptr; };
    if (table.leaves.empty() || std::ranges::any_of(table.key_columns, lacks))
      continue;  // Done, or dropped since.
    places.push_back(&table - described.data());
    tables.emplace_back(table, table,
                        shard::rows_sql(key, slice, table, "t.") + in_known_leaf(table),
                        index_reaches(key, slice));
    for (Stretch& stretch : cheapest_walk(tables.back(), job.control(side), chunk_bytes))
      stretches.push_back(std::move(stretch));
  }
  Chunker chunker(std::move(stretches), chunk_bytes);
  const double total = chunker.bytes_left() + 1;
  Lanes lanes(job);
  while (!chunker.exhausted()) {
    job.wait_while_held();
    lanes.run("", std::chrono::hours(1), [&](Lane& lane) {
      const ChunkLimit limit = job.throttle().chunk_limit();
      // A delete is paid for afterwards, so a cap needs chunks that stay well within it.
      const auto chunk = chunker.next(lane.on(job, side), {limit.time, (limit.rows + 3) / 4,
                                                           (limit.bytes + 3) / 4, limit.lanes});
      if (!chunk) return false;
      const std::int64_t rows =
          visit(lane.on(job, side), *chunk, places[chunk->stretch.table - tables.data()]);
      const Seconds took = chunk->age();
      chunker.finished(*chunk, took);
      job.set_fraction(1 - chunker.bytes_left() / total);
      job.throttle().spend(
          {rows, static_cast<std::int64_t>(static_cast<double>(rows) * row_bytes(chunk->stretch)),
           took});
      return true;
    });
  }
}

}  // namespace

void sweep(Job& job, Side side, const std::vector<ShardedTable>& tables, const Slice& slice,
           const Vet& vet, const Visit& visit) {
  // The fence keeps the rows where they are, but a rewrite of a leaf moves them to another file.
  std::set<std::pair<std::int64_t, std::int64_t>> finished;
  while (true) {
    std::vector<shard::Table> left = shard::describe_tables(job.control(side), tables);
    vet(left);
    const std::size_t known = finished.size();
    for (shard::Table& table : left) {
      std::erase_if(table.leaves, [&finished](const shard::Leaf& leaf) {
        return !finished.emplace(leaf.oid, leaf.filenode).second;
      });
    }
    if (finished.size() == known) return;
    sweep_once(job, side, left, slice, visit);
  }
}

}  // namespace ballast::move
