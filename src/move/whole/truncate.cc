#include "move/whole/truncate.h"

#include <fmt/core.h>

#include "move/whole/leaves.h"
#include "os/fault.h"
#include "os/log.h"
#include "shard/leaf_reach.h"

namespace ballast::move {
namespace {

using shard::Reach;

constexpr std::int64_t pages_per_count = 4096;

// Nothing if, whatever its bounds say, one of its rows is outside the slice.
std::optional<std::int64_t> count_slice(Job& job, pg::Connection& connection,
                                        const shard::Leaf& leaf, const std::string& in_slice) {
  std::int64_t rows = 0;
  for (std::int64_t page = 0; page < leaf.pages; page += pages_per_count) {
    job.wait_while_held();
    const auto start = Clock::now();
    const pg::Result counted =
        connection.execute(fmt::format("SELECT count(*), bool_or({} IS NOT TRUE) FROM ONLY {} t"
                                       " WHERE ctid >= '({},0)' AND ctid < '({},0)'",
                                       in_slice, leaf.name, page, page + pages_per_count));
    if (counted[0].boolean(1)) return std::nullopt;
    rows += counted[0].integer(0);
    job.throttle().spend({0, 0, Clock::now() - start});
  }
  return rows;
}

bool truncate(Job& job, Side side, shard::Table table, const shard::Leaf& leaf,
              const Slice& slice) {
  pg::Connection& connection = job.control(side);
  table.leaves = {leaf};
  const shard::SwapLocks locks(ties_of(connection, leaf.oid).name);
  pg::Transaction transaction(connection, job.begin_changes(side, slice));
  // I3. From the first lock on, neither the leaf nor its bounds can change.
  const auto holds_only_slice = [&] {
    const Ties ties = ties_of(connection, leaf.oid);
    return !ties.referenced && !ties.published &&
           connection
               .query(
                   "SELECT $1::regclass = $2::oid AND coalesce(pg_partition_root($2), $2) = "
                   "$3::oid",
                   {leaf.name, leaf.oid, table.oid})[0]
               .boolean(0) &&
           shard::leaf_reach(connection, table, job.fleet(side).key, slice).at(leaf.oid) ==
               Reach::all;
  };
  if (!under_short_lock(job, connection, locks, holds_only_slice, [&] {
        connection.execute("TRUNCATE ONLY " + leaf.name);
        return true;
      })) {
    return false;
  }
  os::fault_point("leaf-truncated");
  transaction.commit();
  log::debug("move {}: truncated {}", job.move().id, leaf.name);
  return true;
}

}  // namespace

std::int64_t truncate_whole_leaves(Job& job, Side side, const shard::Table& table,
                                   const Slice& slice) {
  pg::Connection& connection = job.control(side);
  if (table.oid == 0 || (!table.partitioned && !table.position) || !runs_alone(job, connection))
    return 0;
  const KeyFunction& function = job.fleet(side).key;
  const auto reach = shard::leaf_reach(connection, table, function, slice);
  std::int64_t total = 0;
  for (const shard::Leaf& leaf : table.leaves) {
    if (leaf.pages == 0 || reach.at(leaf.oid) != Reach::all) continue;
    if (const Ties ties = ties_of(connection, leaf.oid); ties.referenced || ties.published)
      continue;
    const auto rows =
        count_slice(job, connection, leaf, shard::rows_sql(function, slice, table, "t."));
    if (rows && truncate(job, side, table, leaf, slice)) total += *rows;
    job.note_progress();
  }
  return total;
}

}  // namespace ballast::move
