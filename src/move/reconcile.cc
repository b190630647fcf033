#include "move/reconcile.h"

#include <mutex>

#include "move/applier.h"
#include "move/chunker.h"
#include "move/row_hashes.h"
#include "move/settings.h"
#include "os/fault.h"
#include "os/log.h"
#include "shard/sessions.h"

namespace ballast::move {
namespace {

// Stale rows may hold unique values that current rows need, in any chunk. So the first pass only
// deletes, and remembers which rows to copy again; if those are too many, a second pass finds them.
class Reconciler {
 public:
  Reconciler(Rounds& rounds, Leg& leg)
      : rounds_(rounds), leg_(leg), job_(leg.job), missing_(leg.tables.size()) {}

  std::int64_t run() {
    leg_.reconciling = true;
    leg_.withhold = [this](std::size_t table, const IdentitySet& rows) { remember(table, rows); };
    pass(leg_.follower.unsure, false);
    leg_.withhold = {};
    os::fault_point("reconcile-deleted");

    for (std::size_t table = 0; table < missing_.size(); ++table)
      rounds_.mark(table, std::exchange(missing_[table], {}));
    rounds_.run();
    pass(forgotten_, true);
    return repaired_;
  }

 private:
  void pass(const std::set<std::size_t>& tables, bool refill) {
    std::vector<Stretch> stretches;
    stretches.reserve(tables.size());
    for (const std::size_t index : tables) {
      if (leg_.follower.copied[index].bounds.empty()) continue;
      stretches.push_back(by_identity(leg_.tables[index], job_.control(Side::source)));
    }
    Chunker chunker(std::move(stretches),
                    static_cast<double>(job_.settings().bytes(setting::chunk_size)));
    const double total = std::max(chunker.bytes_left(), 1.0);
    while (!chunker.exhausted()) {
      rounds_.run_lanes([&](Lane& lane) {
        const ChunkLimit limit = job_.throttle().chunk_limit();
        const std::optional<Chunk> chunk = chunker.next(lane.source(), {limit.time});
        if (!chunk) return false;
        const pg::Volume copied = repair(lane, *chunk, refill);
        const Seconds took = chunk->age();
        job_.throttle().spend({copied.rows, copied.bytes, took, true});
        chunker.finished(*chunk, took);
        job_.set_fraction(1 - chunker.bytes_left() / total);
        os::fault_point("reconcile-chunk");
        return true;
      });
    }
  }

  pg::Volume repair(Lane& lane, const Chunk& chunk, bool refill) {
    const MovingTable& table = *chunk.stretch.table;
    const auto index = static_cast<std::size_t>(&table - leg_.tables.data());
    HashCursor source(lane.source(), "SAVEPOINT chunk;", table,
                      chunk.from_where() + " AND " + leg_.follower.copied[index].sql(table));
    HashCursor target(lane.target(job_), job_.begin_changes(Side::target), table,
                      chunk.from_where(Side::target));
    pg::Volume copied;
    IdentitySet differing;
    merge_hashes(
        source, target, [](std::int64_t) {},
        [&](const HashCursor& row) {
          row.add_to(differing, table.identity().size());
          if (differing.bytes() > (1U << 20U))
            copied += mend(lane, index, std::exchange(differing, {}), refill);
        });
    copied += mend(lane, index, std::move(differing), refill);
    lane.ask_both(job_, "ROLLBACK TO chunk; RELEASE chunk", "COMMIT");
    return copied;
  }

  pg::Volume mend(Lane& lane, std::size_t index, IdentitySet rows, bool refill) {
    const MovingTable& table = leg_.tables[index];
    const auto count = static_cast<std::int64_t>(rows.settle());
    if (count == 0) return {};
    job_.check();
    lane.ask_both(job_, prefer_index_sql, prefer_index_sql);
    pg::Volume copied;
    rows.each_batch([&](const Batch& batch) {
      if (refill) {
        copied += refetch(lane, {&leg_}, index, table, batch, true);
      } else {
        lane.target(job_).execute(table.delete_among(batch));
      }
    });
    if (!refill) {
      remember(index, rows);
      repaired_ += count;
    }
    return copied;
  }

  void remember(std::size_t table, const IdentitySet& rows) {
    const std::scoped_lock lock(mutex_);
    if (forgotten_.contains(table)) return;
    missing_[table].add(rows);
    remembered_bytes_ += rows.bytes();
    // Under a cap, only a second pass can pace the copying.
    const ChunkLimit limit = job_.throttle().chunk_limit();
    const auto budget = static_cast<std::size_t>(
        limit.rows > 0 ? limit.rows * 200 : job_.settings().bytes(setting::dirty_budget) / 4);
    if (remembered_bytes_ <= budget) return;
    remembered_bytes_ -= std::exchange(missing_[table], {}).bytes();
    forgotten_.insert(table);
  }

  Rounds& rounds_;
  Leg& leg_;
  Job& job_;
  std::atomic<std::int64_t> repaired_ = 0;
  std::mutex mutex_;  // Guards what follows.
  std::vector<IdentitySet> missing_;
  std::size_t remembered_bytes_ = 0;
  std::set<std::size_t> forgotten_;
};

}  // namespace

void reconcile(Rounds& rounds, Leg& leg) {
  Job& job = leg.job;
  // Capture may have forgotten a commit that is not visible yet.
  shard::wait_for_writers(job.control(Side::source), job.wait_limit());
  const std::int64_t repaired = Reconciler(rounds, leg).run();
  leg.follower.unsure.clear();
  leg.follower.rows_repaired += repaired;
  leg.save();
  leg.report_volume();
  log::info("move {}: compared the copy on shard \"{}\" and repaired {} rows", job.move().id,
            job.move().to, format_count(repaired));
  os::fault_point("reconciled");
}

}  // namespace ballast::move
