#include "move/purge.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "core/sql_text.h"
#include "move/chunker.h"
#include "move/lanes.h"
#include "move/settings.h"
#include "move/wal_flusher.h"
#include "move/whole/truncate.h"
#include "os/fault.h"

namespace ballast::move {
namespace {

// A table's name may reach others by now: a partition, a child, or one that has taken the name.
std::string in_known_leaf(const shard::Table& table) {
  return " AND t.tableoid = ANY (" + sql::literal(shard::leaves_array({&table, 1})) + ")";
}

// What a row takes in a copy, roughly: a cap in bytes then means the same here as there.
double row_bytes(const Stretch& stretch) {
  const shard::Leaf& leaf =
      stretch.leaf != nullptr ? *stretch.leaf : stretch.table->source().leaves.front();
  return static_cast<double>(leaf.bytes) /
         std::max({leaf.rows, static_cast<double>(leaf.pages) * 20, 1.0});
}

void delete_once(Job& job, Side side, const std::vector<shard::Table>& described,
                 const Slice& slice, std::vector<std::atomic<std::int64_t>>& deleted) {
  const auto chunk_bytes = static_cast<double>(job.settings().bytes(setting::chunk_size));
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
  const std::string begin = job.begin_changes(side, slice);
  const WalFlusher flusher(job, side);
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
          lane.on(job, side).execute(begin + "DELETE " + chunk->from_where()).affected();
      os::fault_point("chunk-deleted");
      lane.on(job, side).execute("COMMIT");
      const Seconds took = chunk->age();
      deleted[places[chunk->stretch.table - tables.data()]] += rows;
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

std::vector<std::int64_t> purge(Job& job, Side side, const std::vector<ShardedTable>& tables,
                                const Slice& slice, const Vet& vet) {
  if (slice.empty()) return std::vector<std::int64_t>(tables.size());
  // The fence keeps the rows where they are, but a rewrite of a leaf moves them to another file.
  std::set<std::pair<std::int64_t, std::int64_t>> finished;
  const auto remaining = [&] {
    std::vector<shard::Table> described = shard::describe_tables(job.control(side), tables);
    vet(described);
    for (shard::Table& table : described) {
      std::erase_if(table.leaves, [&finished](const shard::Leaf& leaf) {
        return finished.contains({leaf.oid, leaf.filenode});
      });
    }
    return described;
  };
  std::vector<std::atomic<std::int64_t>> deleted(tables.size());
  std::vector<shard::Table> left = remaining();
  for (std::size_t index = 0; index < left.size(); ++index)
    deleted[index] = truncate_whole_leaves(job, side, left[index], slice);
  const auto has_leaves = [](const shard::Table& table) { return !table.leaves.empty(); };
  for (left = remaining(); std::ranges::any_of(left, has_leaves); left = remaining()) {
    delete_once(job, side, left, slice, deleted);
    for (const shard::Table& table : left) {
      for (const shard::Leaf& leaf : table.leaves) finished.emplace(leaf.oid, leaf.filenode);
    }
  }
  return {deleted.begin(), deleted.end()};
}

}  // namespace ballast::move
