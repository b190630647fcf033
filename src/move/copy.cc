#include "move/copy.h"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "move/chunker.h"
#include "move/double_read.h"
#include "move/prove.h"
#include "move/settings.h"
#include "os/fault.h"
#include "pg/maintenance.h"

namespace ballast::move {
namespace {

constexpr std::int64_t chunks_per_sample = 16;
constexpr int sampled_rows = 100;

std::int64_t leaf_of(const Stretch& stretch) {
  return stretch.leaf == nullptr ? 0 : stretch.leaf->oid;
}

// A table goes on in the way that it began.
std::vector<Stretch> walk_of(const MovingTable& table, const Copied& copied, pg::Connection& source,
                             double chunk_bytes) {
  if (copied.bounds.empty()) return cheapest_walk(table, source, chunk_bytes);
  if (copied.bounds.contains(0)) return {by_identity(table, source)};
  return by_pages(table, table.source());
}

// Sorted rows reach each page of the target's main index together, and that index is the limit.
std::string in_index_order(const Chunk& chunk) {
  const std::vector<shard::Column>& ordered = chunk.stretch.table->ordered();
  const bool sorts_quickly = !ordered.empty() && std::all_of(ordered.begin(), ordered.end(),
                                                             [](const shard::Column& column) {
                                                               return column.ordering == "natural";
                                                             });
  if (chunk.stretch.leaf == nullptr || !sorts_quickly) return chunk.from_where();
  // OFFSET keeps the planner from walking the whole index for its order.
  return fmt::format("FROM (SELECT * {} OFFSET 0) t ORDER BY {}", chunk.from_where(),
                     column_list(ordered));
}

class Copier {
 public:
  explicit Copier(Rounds& rounds)
      : rounds_(rounds),
        job_(rounds.job()),
        chunker_(remaining(), static_cast<double>(job_.settings().bytes(setting::chunk_size))) {}

  void run() {
    while (!chunker_.exhausted()) {
      rounds_.run_lanes([this](Lane& lane) { return copy_chunk(lane); });
      if (reads_.mismatch) fail_proof(rounds_, *reads_.mismatch);
    }
  }

 private:
  std::vector<Stretch> remaining() {
    std::vector<Stretch> stretches;
    const auto chunk_bytes = static_cast<double>(job_.settings().bytes(setting::chunk_size));
    for (std::size_t index = 0; index < rounds_.tables().size(); ++index) {
      const Copied& copied = rounds_.follower().copied[index];
      for (Stretch& stretch :
           walk_of(rounds_.tables()[index], copied, job_.control(Side::source), chunk_bytes)) {
        total_bytes_ += stretch.bytes;
        if (const auto bound = copied.bounds.find(leaf_of(stretch)); bound != copied.bounds.end()) {
          if (bound->second.empty()) continue;
          stretch.start = bound->second;
          if (stretch.leaf != nullptr) {
            stretch.bytes *= std::max(0.0, 1 - std::stod(stretch.start.front()) /
                                                   static_cast<double>(stretch.leaf->pages + 1));
          }
        }
        stretches.push_back(std::move(stretch));
      }
    }
    return stretches;
  }

  bool copy_chunk(Lane& lane) {
    const ChunkLimit limit = job_.throttle().chunk_limit();
    const std::optional<Chunk> chunk = chunker_.next(lane.source(), limit);
    if (!chunk) return false;
    const MovingTable& table = *chunk->stretch.table;
    auto busy_since = Clock::now();
    Seconds busy{};
    const auto pay = [&](pg::Volume batch) {
      job_.check();
      const Seconds took = Clock::now() - busy_since;
      busy += took;
      job_.throttle().spend({batch.rows, batch.bytes, took, true});
      busy_since = Clock::now();
    };
    const pg::Volume volume =
        pg::pipe_copy(lane.source(), table.copy_out(in_index_order(*chunk)), lane.target(),
                      job_.begin_changes(Side::target) + table.copy_in(), pay);
    pay({});
    chunker_.finished(*chunk, busy, limit);
    os::fault_point("chunk-copied");
    if (!commit_in_turn(lane, *chunk, volume)) return false;
    os::fault_point("chunk-committed");

    // A bad batch shows now, not hours later in the proof. A last chunk is soon proved anyway.
    if (chunk->end.empty() || !table.identity_is_unique() ||
        (!chunk->stretch.start.empty() && ++chunks_ % chunks_per_sample != 0)) {
      return true;
    }
    const DoubleReads reads = double_read_rows(lane, table, chunk->from_where(), sampled_rows);
    const std::scoped_lock lock(mutex_);
    reads_ += reads;
    return !reads_.mismatch;
  }

  // The chunks of a stretch commit in order, so that one bound says what has been copied.
  bool commit_in_turn(Lane& lane, const Chunk& chunk, pg::Volume volume) {
    const MovingTable& table = *chunk.stretch.table;
    const std::int64_t leaf = leaf_of(chunk.stretch);
    auto& bounds = rounds_.follower().copied[&table - rounds_.tables().data()].bounds;
    std::unique_lock lock(mutex_);
    while (!committed_.wait_for(lock, Seconds(0.05), [&] {
      return chunk.stretch.start.empty() ||
             (bounds.contains(leaf) && bounds[leaf] == chunk.stretch.start);
    })) {
      if (rounds_.lanes_failed()) {
        lane.target().close();
        return false;
      }
    }
    lock.unlock();
    lane.target().execute(
        save_copied_sql(job_.move().id, table.source().name, leaf, chunk.end, volume) + "COMMIT");
    lock.lock();
    bounds[leaf] = chunk.end;
    rounds_.follower().volume += volume;
    rounds_.report_volume();
    job_.set_fraction(1 - chunker_.bytes_left() / std::max(total_bytes_, 1.0));
    committed_.notify_all();
    return true;
  }

  Rounds& rounds_;
  Job& job_;
  double total_bytes_ = 0;
  Chunker chunker_;
  std::atomic<std::int64_t> chunks_ = 0;
  std::mutex mutex_;  // Guards the follower and what follows.
  std::condition_variable committed_;
  DoubleReads reads_;
};

// Without statistics, the new owner would plan the application's queries for an empty table.
void analyze_grown(Rounds& rounds) {
  pg::Connection& target = rounds.job().control(Side::target);
  for (const pg::Row row : target.execute(fmt::format(R"(
      SELECT c.table_name FROM ballast.copied c JOIN pg_class t ON t.oid = to_regclass(c.table_name)
      WHERE c.move = {} GROUP BY 1, t.reltuples HAVING sum(c.rows) > greatest(t.reltuples / 2, 1000))",
                                                      rounds.job().move().id))) {
    pg::maintain(target, "ANALYZE (SKIP_LOCKED) " + row.text(0));
  }
}

}  // namespace

void copy_remaining(Rounds& rounds) {
  Copier(rounds).run();
  analyze_grown(rounds);
}

}  // namespace ballast::move
