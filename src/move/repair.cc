#include "move/repair.h"

#include <algorithm>

#include "move/applier.h"
#include "move/chunker.h"
#include "move/rounds.h"

namespace ballast::move {
namespace {

pg::Volume fetch_rows(Lane& lane, Leg& leg, std::size_t table, const IdentitySet& rows,
                      bool replace) {
  leg.job.check();
  lane.ask_both(leg.job, prefer_index_sql, prefer_index_sql);
  pg::Volume copied;
  rows.each_batch([&](const Batch& batch) {
    copied += refetch(lane, {&leg}, table, leg.tables[table], batch, replace);
  });
  return copied;
}

}  // namespace

void begin_repair(Lane& lane, const Job& job) {
  lane.ask_both(job, begin_repair_on_source_sql, job.begin_changes(Side::target));
}

void delete_rows(Lane& lane, const Leg& leg, std::size_t table, const IdentitySet& rows) {
  leg.job.check();
  rows.each_batch([&](const Batch& batch) {
    lane.target(leg.job).execute(prefer_index_sql + leg.tables[table].delete_among(batch));
  });
}

pg::Volume copy_rows(Lane& lane, Leg& leg, std::size_t table, const IdentitySet& rows) {
  return fetch_rows(lane, leg, table, rows, false);
}

pg::Volume replace_rows(Lane& lane, Leg& leg, std::size_t table, const IdentitySet& rows) {
  return fetch_rows(lane, leg, table, rows, true);
}

void end_repair(Lane& lane, const Job& job, const std::string& last_on_target) {
  // The table stays unsure until a later commit, which flushes this one.
  lane.ask_both(job, "ROLLBACK TO chunk; RELEASE chunk",
                last_on_target + "SET LOCAL synchronous_commit = off; COMMIT");
}

void end_counted_repair(Lane& lane, Leg& leg, std::size_t rows, std::mutex& mutex) {
  const auto count = static_cast<std::int64_t>(rows);
  end_repair(lane, leg.job, count_repairs_sql(leg.job.move().id, count));
  const std::scoped_lock lock(mutex);
  leg.follower.rows_repaired += count;
  leg.report_volume();
}

std::vector<IdentitySet> parts_to_repair(IdentitySet rows, const MovingTable& table, Job& job) {
  constexpr double most_rows = 1000;
  const ChunkLimit limit = job.throttle().chunk_limit();
  const double bytes = limit.bytes > 0 ? static_cast<double>(limit.bytes) : job.chunk_bytes();
  const double capped = limit.rows > 0 ? static_cast<double>(limit.rows) : most_rows;
  rows.settle();
  return rows.split(static_cast<std::size_t>(
      std::clamp(std::min(capped, bytes / row_bytes_of(table)), 1.0, most_rows)));
}

}  // namespace ballast::move
