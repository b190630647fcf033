#include "move/range_repair.h"

#include <algorithm>
#include <mutex>

#include "move/chunker.h"
#include "move/compare.h"
#include "move/recent_rows.h"
#include "move/repair.h"
#include "move/scan_choice.h"
#include "move/settings.h"
#include "os/fault.h"

namespace ballast::move {
namespace {

// For clashing tables, a pass that only deletes comes first. It remembers the rows to copy again,
// unless they are too many.
class RangeRepair {
 public:
  RangeRepair(Rounds& rounds, Leg& leg, RangeWork& work)
      : rounds_(rounds),
        leg_(leg),
        job_(leg.job),
        recent_(std::move(work.recent)),
        missing_(leg.tables.size()),
        likely_equal_(std::move(work.likely_equal)) {}

  void run(std::set<std::size_t> tables, const std::set<std::size_t>& clashing) {
    if (!clashing.empty()) delete_then_copy(clashing);
    std::erase_if(tables, [&](std::size_t index) {
      return clashing.contains(index) && !forgotten_.contains(index);
    });
    pass(tables, true);
    leg_.follower.rows_repaired += repaired_;
  }

 private:
  void delete_then_copy(const std::set<std::size_t>& tables) {
    leg_.withheld = tables;
    leg_.withhold = [this](std::size_t table, const IdentitySet& rows) { remember(table, rows); };
    pass(tables, false);
    leg_.withheld.clear();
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
      if (refill && leg_.comparison_proves(index) &&
          fitting_one_scan({&index, 1}, leg_.tables, rounds_.job()).empty())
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
            chunker.next(lane.source(), within_cap ? limit : limit.uncapped());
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
    const MovingTable& table = leg_.tables[index];
    const pg::Result read = lane.source().execute(digest_sql(table, chunk.from_where(), recent_));
    for (IdentitySet& part : parts_to_repair(read_sought(read), table, job_))
      copied += copy_recent(lane, leg_, index, std::move(part), mutex_);
    const catalog::Digest on_source = read_digests(read).front();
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

void repair_by_ranges(Rounds& rounds, Leg& leg, RangeWork work) {
  RangeRepair(rounds, leg, work).run(std::move(work.tables), work.clashing);
}

}  // namespace ballast::move
