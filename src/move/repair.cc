#include "move/repair.h"

#include "move/applier.h"
#include "move/rounds.h"

namespace ballast::move {

void delete_rows(Lane& lane, const Leg& leg, std::size_t table, const IdentitySet& rows) {
  leg.job.check();
  rows.each_batch([&](const Batch& batch) {
    lane.target(leg.job).execute(prefer_index_sql + leg.tables[table].delete_among(batch));
  });
}

pg::Volume replace_rows(Lane& lane, Leg& leg, std::size_t table, const IdentitySet& rows) {
  leg.job.check();
  lane.ask_both(leg.job, prefer_index_sql, prefer_index_sql);
  pg::Volume copied;
  rows.each_batch([&](const Batch& batch) {
    copied += refetch(lane, {&leg}, table, leg.tables[table], batch, true);
  });
  return copied;
}

void end_repair(Lane& lane, const Job& job, const std::string& last_on_target) {
  // The table stays unsure until a later commit, which flushes this one.
  lane.ask_both(job, "ROLLBACK TO chunk; RELEASE chunk",
                last_on_target + "SET LOCAL synchronous_commit = off; COMMIT");
}

}  // namespace ballast::move
