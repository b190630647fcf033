#include "move/reconcile.h"

#include <algorithm>
#include <mutex>
#include <ranges>

#include "catalog/moves.h"
#include "move/chunker.h"
#include "move/compare.h"
#include "move/recent_rows.h"
#include "move/repair.h"
#include "move/settings.h"
#include "move/whole_scan.h"
#include "os/fault.h"
#include "os/log.h"
#include "shard/sessions.h"

namespace ballast::move {
namespace {

// The stale twin of a row whose key changed may be that move's to delete.
bool shares_target(Job& job) {
  return std::ranges::any_of(catalog::load_open_moves(job.catalog()), [&job](const auto& other) {
    return other.id != job.move().id && other.unfinished() && other.to == job.move().to;
  });
}

// Repairs each range as it compares it. But where a stale row of any range may hold a unique value
// that a current row needs, a pass that only deletes comes first. It remembers the rows to copy
// again, unless they are too many.
class Reconciler {
 public:
  Reconciler(Rounds& rounds, Leg& leg)
      : rounds_(rounds), leg_(leg), job_(leg.job), missing_(leg.tables.size()) {}

  std::int64_t run() {
    const bool shared = shares_target(job_);
    const std::vector<shard::Table> targets =
        shard::describe_tables(job_.control(Side::target), job_.tables(Side::target));
    std::set<std::size_t> in_place;
    for (const std::size_t index : leg_.follower.unsure) {
      const MovingTable& table = leg_.tables[index];
      // Rows that share an identity would be copied again for each of them that differs.
      const bool at_once =
          !shared && table.identity_is_unique() && !table.rows_may_clash_in(targets[index]);
      (at_once ? in_place : leg_.reconciling).insert(index);
    }
    if (!leg_.reconciling.empty()) delete_then_copy();
    leg_.reconciling = leg_.follower.unsure;
    const std::set<std::size_t> refreshed =
        starts_from_old_copy(leg_) ? refresh(in_place) : std::set<std::size_t>();
    in_place.insert(forgotten_.begin(), forgotten_.end());
    repair_in_place(std::move(in_place), refreshed);
    leg_.reconciling.clear();
    return repaired_;
  }

 private:
  // Gives the tables whose recent rows it has copied. Those of the others are left to their ranges.
  std::set<std::size_t> refresh(const std::set<std::size_t>& tables) {
    std::set<std::size_t> by_pages;
    for (const std::size_t index : tables) {
      const MovingTable& table = leg_.tables[index];
      if (!proved_by_ranges(table, job_)) {
        by_pages.insert(index);
      } else if (can_refresh_ranges(table, job_)) {
        likely_equal_.insert(index);
      }
    }
    copy_recent_rows(rounds_, leg_, by_pages);
    return by_pages;
  }

  void repair_in_place(std::set<std::size_t> tables, const std::set<std::size_t>& refreshed) {
    const auto began = Clock::now();
    if (!refreshed.empty()) {
      for (const std::size_t index : equal_by_pages(refreshed)) tables.erase(index);
    }
    pass(tables, true);
    leg_.compared_in = Clock::now() - began;
    // The proof reads such a table for itself, and names the range that differs.
    std::erase_if(leg_.compared,
                  [](const auto& entry) { return entry.second.source != entry.second.target; });
  }

  std::vector<std::size_t> equal_by_pages(const std::set<std::size_t>& refreshed) {
    WholeScan scan(rounds_, {&leg_});
    std::vector<std::size_t> equal;
    const std::vector candidates(std::from_range, refreshed);
    for (std::span rest(candidates); !rest.empty();) {
      const std::span<const std::size_t> tables = scan.fitting(rest);
      if (tables.empty()) {
        rest = rest.subspan(1);
      } else if (const auto digests = scan.run(tables)) {
        for (const auto& [index, digest] : std::views::zip(tables, digests->front())) {
          if (digest.source != digest.target) continue;
          equal.push_back(index);
          if (!leg_.constraints.any(index)) leg_.compared[index] = digest;
        }
        rest = rest.subspan(tables.size());
      }
    }
    return equal;
  }

  void delete_then_copy() {
    leg_.withhold = [this](std::size_t table, const IdentitySet& rows) { remember(table, rows); };
    pass(leg_.reconciling, false);
    leg_.withhold = {};
    os::fault_point("reconcile-deleted");
    for (std::size_t table = 0; table < missing_.size(); ++table)
      rounds_.mark(table, std::exchange(missing_[table], {}));
    rounds_.run();
  }

  void pass(const std::set<std::size_t>& tables, bool refill) {
    std::vector<Stretch> stretches;
    stretches.reserve(tables.size());
    for (const std::size_t index : tables) {
      const MovingTable& table = leg_.tables[index];
      const Copied& copied = leg_.follower.copied[index];
      if (copied.bounds.empty()) continue;
      stretches.push_back(by_identity(table, job_.control(Side::source)));
      if (refill && copied.complete(table) && !leg_.constraints.any(index) &&
          proved_by_ranges(table, job_))
        leg_.compared[index] = {table.name(), Chunk{}.describe()};
    }
    // Any row may need copying, and the snapshot stays open while a cap is paid for. But where each
    // range rereads the slice, many small ones would cost far more.
    const bool within_cap = refill && std::ranges::none_of(stretches, &Stretch::rereads);
    Chunker chunker(std::move(stretches), job_.chunk_bytes(), rows_per_comparison);
    const double total = std::max(chunker.bytes_left(), 1.0);
    while (!chunker.exhausted()) {
      rounds_.run_lanes([&](Lane& lane) {
        const ChunkLimit limit = job_.throttle().chunk_limit();
        const std::optional<Chunk> chunk =
            chunker.next(lane.source(), within_cap ? limit : ChunkLimit{limit.time});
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
    pg::Volume copied;
    if (equal_once_refreshed(lane, index, chunk, copied)) return copied;
    pg::Connection& target = lane.target(job_);
    bool mended = false;
    Compared compared =
        compare_rows(table,
                     {lane.source(), begin_repair_on_source_sql,
                      chunk.from_where() + " AND " + leg_.follower.copied[index].sql(table)},
                     {target, job_.begin_changes(Side::target), chunk.from_where(Side::target)},
                     [&](IdentitySet rows) {
                       copied += mend(lane, index, std::move(rows), refill);
                       mended = true;
                     });
    end_repair(lane, job_);
    os::fault_point("reconcile-mended");
    // The source stands still at its snapshot, but a repair is never taken on trust.
    if (mended && leg_.compared.contains(index)) compared.target = digest_on_target(lane, chunk);
    keep_for_proof(index, compared.source, compared.target);
    return copied;
  }

  // Cheaper than listing the rows, but wasted on a range that differs, and one is seldom alone.
  bool equal_once_refreshed(Lane& lane, std::size_t index, const Chunk& chunk, pg::Volume& copied) {
    if (const std::scoped_lock lock(mutex_); !likely_equal_.contains(index)) return false;
    const auto [on_source, recent] = refresh_range(lane, leg_, index, chunk, mutex_);
    copied += recent;
    const catalog::Digest on_target = digest_on_target(lane, chunk);
    if (on_source == on_target) {
      keep_for_proof(index, on_source, on_target);
      return true;
    }
    const std::scoped_lock lock(mutex_);
    likely_equal_.erase(index);
    return false;
  }

  catalog::Digest digest_on_target(Lane& lane, const Chunk& chunk) {
    return read_digests(lane.target(job_).execute(digest_sql(chunk, Side::target))).front();
  }

  void keep_for_proof(std::size_t index, catalog::Digest source, catalog::Digest target) {
    const auto whole = leg_.compared.find(index);
    if (whole == leg_.compared.end()) return;
    const std::scoped_lock lock(mutex_);
    whole->second.source += source;
    whole->second.target += target;
  }

  pg::Volume mend(Lane& lane, std::size_t index, IdentitySet rows, bool refill) {
    const auto count = static_cast<std::int64_t>(rows.settle());
    // A second pass only copies what the first has counted.
    if (!refill || !forgotten_.contains(index)) repaired_ += count;
    if (refill) return replace_rows(lane, leg_, index, rows);
    delete_rows(lane, leg_, index, rows);
    remember(index, rows);
    return {};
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
  std::mutex mutex_;  // Guards the leg and what follows.
  std::vector<IdentitySet> missing_;
  std::size_t remembered_bytes_ = 0;
  std::set<std::size_t> forgotten_;
  std::set<std::size_t> likely_equal_;  // Apart from their recent rows.
};

}  // namespace

void reconcile(Rounds& rounds, Leg& leg) {
  Job& job = leg.job;
  // Capture may have forgotten a commit that is not visible yet.
  shard::wait_for_writers(job.control(Side::source), job.wait_limit());
  const std::int64_t before = leg.follower.rows_repaired;
  const std::int64_t found_by_comparing = Reconciler(rounds, leg).run();
  leg.follower.unsure.clear();
  leg.follower.rows_repaired += found_by_comparing;
  leg.save();
  leg.report_volume();
  log::info("move {}: compared the copy on shard \"{}\" and repaired {} rows", job.move().id,
            job.move().to, format_count(leg.follower.rows_repaired - before));
  os::fault_point("reconciled");
}

}  // namespace ballast::move
