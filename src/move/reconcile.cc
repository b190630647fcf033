#include "move/reconcile.h"

#include <fmt/core.h>

#include <mutex>

#include "move/chunker.h"
#include "move/settings.h"
#include "os/fault.h"
#include "os/log.h"
#include "pg/cursor.h"
#include "shard/sessions.h"

namespace ballast::move {
namespace {

// One side's row hashes in ascending order, each with its row's identity.
class HashCursor {
 public:
  HashCursor(pg::Connection& connection, const std::string& begin, const MovingTable& table,
             const std::string& from_where)
      : cursor_(connection, begin,
                fmt::format("SELECT {}, {} {} ORDER BY 1", table.row_hash(),
                            column_list(table.identity()), from_where)) {}

  void advance() {
    row_ = cursor_.next();
    if (row_) hash_ = row_->integer(0);
  }
  [[nodiscard]] bool at_end() const { return !row_; }
  [[nodiscard]] std::int64_t hash() const { return hash_; }

  void add_to(IdentitySet& set, std::size_t columns) const {
    std::vector<std::string_view> values;
    for (int column = 1; row_ && column <= static_cast<int>(columns); ++column)
      values.push_back(row_->view(column));
    set.add(values);
  }

 private:
  pg::Cursor cursor_;
  std::optional<pg::Row> row_;
  std::int64_t hash_ = 0;
};

// Stale rows may hold unique values that current rows need, in any chunk. So the first pass only
// deletes, and remembers which rows to copy again; if those are too many, a second pass finds them.
class Reconciler {
 public:
  explicit Reconciler(Rounds& rounds)
      : rounds_(rounds), job_(rounds.job()), missing_(rounds.tables().size()) {}

  std::int64_t run() {
    rounds_.withhold([this](std::size_t table, const IdentitySet& rows) { remember(table, rows); });
    pass(rounds_.follower().unsure, false);
    rounds_.withhold({});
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
      if (rounds_.follower().copied[index].bounds.empty()) continue;
      stretches.push_back(by_identity(rounds_.tables()[index], job_.control(Side::source)));
    }
    Chunker chunker(std::move(stretches),
                    static_cast<double>(job_.settings().bytes(setting::chunk_size)));
    const double total = std::max(chunker.bytes_left(), 1.0);
    while (!chunker.exhausted()) {
      rounds_.run_lanes([&](Lane& lane) {
        const ChunkLimit limit = job_.throttle().chunk_limit();
        const std::optional<Chunk> chunk = chunker.next(lane.source(), {limit.time});
        if (!chunk) return false;
        const auto start = Clock::now();
        const pg::Volume copied = repair(lane, *chunk, refill);
        const Seconds took = Clock::now() - start;
        job_.throttle().spend({copied.rows, copied.bytes, took, true});
        chunker.finished(*chunk, took, limit);
        job_.set_fraction(1 - chunker.bytes_left() / total);
        os::fault_point("reconcile-chunk");
        return true;
      });
    }
  }

  pg::Volume repair(Lane& lane, const Chunk& chunk, bool refill) {
    const MovingTable& table = *chunk.stretch.table;
    const auto index = static_cast<std::size_t>(&table - rounds_.tables().data());
    HashCursor source(lane.source(), "SAVEPOINT chunk;", table,
                      chunk.from_where() + " AND " + rounds_.follower().copied[index].sql(table));
    HashCursor target(lane.target(), job_.begin_changes(Side::target), table, chunk.from_where());
    source.advance();
    target.advance();

    pg::Volume copied;
    IdentitySet differing;
    while (!source.at_end() || !target.at_end()) {
      if (!source.at_end() && !target.at_end() && source.hash() == target.hash()) {
        source.advance();
        target.advance();
        continue;
      }
      HashCursor& lower =
          target.at_end() || (!source.at_end() && source.hash() < target.hash()) ? source : target;
      lower.add_to(differing, table.identity().size());
      lower.advance();
      if (differing.bytes() > (1U << 20U))
        copied += mend(lane, index, std::exchange(differing, {}), refill);
    }
    copied += mend(lane, index, std::move(differing), refill);
    lane.ask_both("ROLLBACK TO chunk; RELEASE chunk", "COMMIT");
    return copied;
  }

  pg::Volume mend(Lane& lane, std::size_t index, IdentitySet rows, bool refill) {
    const MovingTable& table = rounds_.tables()[index];
    const auto count = static_cast<std::int64_t>(rows.settle());
    if (count == 0) return {};
    job_.check();
    lane.ask_both(prefer_index_sql, prefer_index_sql);
    pg::Volume copied;
    for (std::size_t number = 0; number < rows.batch_count(); ++number) {
      const Batch batch = rows.batch(number);
      lane.target().execute(table.delete_among(batch));
      if (refill) copied += rounds_.refetch(lane, index, batch);
    }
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
  Job& job_;
  std::atomic<std::int64_t> repaired_ = 0;
  std::mutex mutex_;  // Guards what follows.
  std::vector<IdentitySet> missing_;
  std::size_t remembered_bytes_ = 0;
  std::set<std::size_t> forgotten_;
};

}  // namespace

void reconcile(Rounds& rounds) {
  Job& job = rounds.job();
  // Capture may have forgotten a commit that is not visible yet.
  shard::wait_for_writers(job.control(Side::source), job.wait_limit());
  const std::int64_t repaired = Reconciler(rounds).run();
  rounds.follower().unsure.clear();
  rounds.follower().rows_repaired += repaired;
  save_follower(job, rounds.follower());
  rounds.report_volume();
  log::info("move {}: compared the copy on shard \"{}\" and repaired {} rows", job.move().id,
            job.move().to, format_count(repaired));
  os::fault_point("reconciled");
}

}  // namespace ballast::move
