#include "move/reconcile.h"

#include <algorithm>
#include <mutex>
#include <ranges>

#include "catalog/moves.h"
#include "move/chunker.h"
#include "move/compare.h"
#include "move/recent_rows.h"
#include "move/refresh_scan.h"
#include "move/repair.h"
#include "move/scan_choice.h"
#include "move/settings.h"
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
    repair_in_place(std::move(in_place));
    leg_.reconciling.clear();
    return repaired_;
  }

 private:
  void repair_in_place(std::set<std::size_t> tables) {
    const auto began = Clock::now();
    if (starts_from_old_copy(leg_)) {
      for (const std::size_t index : equal_once_refreshed(tables)) tables.erase(index);
    }
    tables.insert(forgotten_.begin(), forgotten_.end());
    pass(tables, true);
    leg_.compared_in = Clock::now() - began;
    // The proof reads such a table for itself, and names the range that differs.
    std::erase_if(leg_.compared,
                  [](const auto& entry) { return entry.second.source != entry.second.target; });
  }

  // Of the tables that a scan by pages takes. It leaves the others to their ranges.
  std::vector<std::size_t> equal_once_refreshed(const std::set<std::size_t>& tables) {
    recent_ = recent_rows_sql(job_);
    std::vector hopeful(std::from_range, tables);
    std::erase_if(hopeful,
                  [this](std::size_t index) { return shows_deletes(leg_.tables[index], job_); });
    std::vector<std::size_t> equal;
    for (std::span<const std::size_t> rest(hopeful); !rest.empty();) {
      const auto scanned = fitting_one_scan(rest, leg_.tables, job_);
      if (scanned.empty()) {
        likely_equal_.insert(rest.front());
        rest = rest.subspan(1);
        continue;
      }
      for (const auto& [index, digest] : refresh_by_pages(rounds_, leg_, scanned, recent_)) {
        if (digest.source != digest.target) continue;
        equal.push_back(index);
        if (!leg_.constraints.any(index)) leg_.compared[index] = digest;
      }
      rest = rest.subspan(scanned.size());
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
      // Its ranges may have too many recent rows to hold.
      if (stretches.back().rereads || table.ordered().size() < table.identity().size())
        likely_equal_.erase(index);
      // A proof by pages is a second look, which relies on no index.
      if (refill && copied.complete(table) && !leg_.constraints.any(index) &&
          fitting_one_scan({&index, 1}, leg_.tables, job_).empty())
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
    if (range_equal_once_refreshed(lane, index, chunk, copied)) return copied;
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
    if (mended && leg_.compared.contains(index))
      compared.target = read_target_digest(target, chunk);
    keep_for_proof(index, compared.source, compared.target);
    return copied;
  }

  // Cheaper than listing the rows, but wasted on a range that differs, and one is seldom alone.
  bool range_equal_once_refreshed(Lane& lane, std::size_t index, const Chunk& chunk,
                                  pg::Volume& copied) {
    if (const std::scoped_lock lock(mutex_); !likely_equal_.contains(index)) return false;
    lane.connect(job_);
    auto [on_source, recent] = search_chunk(lane, leg_, index, chunk, recent_);
    for (RecentRows& part : recent) copied += copy_again(lane, leg_, std::move(part), mutex_);
    const catalog::Digest on_target = read_target_digest(lane.target(job_), chunk);
    if (on_source == on_target) {
      keep_for_proof(index, on_source, on_target);
      return true;
    }
    const std::scoped_lock lock(mutex_);
    likely_equal_.erase(index);
    return false;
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
  std::string recent_;  // A condition for the rows that an old copy is known to lack.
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
