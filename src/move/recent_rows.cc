#include "move/recent_rows.h"

#include <fmt/core.h>

#include "move/repair.h"
#include "move/rounds.h"
#include "move/row_sample.h"
#include "os/fault.h"
#include "shard/transfer.h"

namespace ballast::move {
namespace {

constexpr std::int64_t worth_sampling = 8 << 20;
constexpr int rows_sampled_for_deletes = 500;

}  // namespace

bool has_old_copy(const Leg& leg) {
  const catalog::Move& move = leg.job.move();
  return move.undoes && move.kind == catalog::Kind::slice && leg.follower.volume.rows == 0 &&
         leg.all_copied();
}

bool starts_from_old_copy(const Leg& leg) {
  return has_old_copy(leg) && leg.follower.rows_repaired == 0 &&
         !catalog::latest_proof(leg.job.catalog(), leg.job.move().id);
}

bool shows_deletes(const MovingTable& table, Job& job) {
  if (table.target().bytes() < worth_sampling) return false;
  IdentitySet sample;
  add_identities(
      job.control(Side::target)
          .execute(fmt::format("SELECT {} {} LIMIT {}", column_list(table.identity()),
                               sampled_pages(table, Side::target), rows_sampled_for_deletes)),
      sample);
  auto missing = static_cast<std::int64_t>(sample.settle());
  sample.each_batch([&](const Batch& batch) {
    missing -= job.control(Side::source)
                   .execute(fmt::format("{} SELECT count(*) {} WHERE {}", prefer_index_sql,
                                        table.from(), table.among(batch)))[0]
                   .integer(0);
  });
  return missing > 0;
}

std::string recent_rows_sql(Job& job) {
  const pg::Result next =
      job.control(Side::source).execute("SELECT pg_snapshot_xmax(pg_current_snapshot())::xid");
  return fmt::format("{} AND age(t.xmin) > age(xid '{}')",
                     shard::written_since_switch_sql(job.move().undoes.value_or(0)),
                     next[0].view(0));
}

pg::Volume copy_recent(Lane& lane, Leg& leg, std::size_t table, IdentitySet rows,
                       std::mutex& mutex) {
  const std::size_t count = rows.settle();
  begin_repair(lane, leg.job);
  const pg::Volume copied = replace_rows(lane, leg, table, rows);
  end_counted_repair(lane, leg, count, mutex);
  os::fault_point("recent-copied");
  return copied;
}

}  // namespace ballast::move
