#include "move/copy.h"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>

#include "move/chunker.h"
#include "move/double_read.h"
#include "move/verdict.h"
#include "move/wal_flusher.h"
#include "move/whole/load.h"
#include "os/fault.h"

namespace ballast::move {
namespace {

constexpr std::int64_t chunks_per_sample = 16;
constexpr int sampled_rows = 100;

std::int64_t leaf_of(const Stretch& stretch) {
  return stretch.leaf == nullptr ? 0 : stretch.leaf->oid;
}

// A table goes on in the way that it began. Only pages let several legs' bounds be compared.
std::vector<Stretch> walk_of(const MovingTable& table, const Legs& legs, std::size_t index,
                             double chunk_bytes) {
  pg::Connection& source = legs.front()->job.control(Side::source);
  const Copied& copied = legs.front()->follower.copied[index];
  if (legs.size() == 1 && copied.bounds.empty()) return cheapest_walk(table, source, chunk_bytes);
  if (copied.bounds.contains(0)) return {by_identity(table, source)};
  return by_pages(table, table.source());
}

// The first page of the leaf that is still to copy, or `all_pages`.
constexpr std::int64_t all_pages = INT64_MAX;
std::int64_t next_page(const Copied& copied, std::int64_t leaf) {
  const auto found = copied.bounds.find(leaf);
  if (found == copied.bounds.end()) return 0;
  return found->second.empty() ? all_pages : std::stoll(found->second.front());
}

// Sorted rows reach each page of the target's main index together, and that index is the limit.
std::string in_index_order(const Chunk& chunk) {
  const std::vector<shard::Column>& ordered = chunk.stretch.table->ordered();
  const bool sorts_quickly =
      !ordered.empty() && std::ranges::all_of(ordered, [](const shard::Column& column) {
        return column.ordering == "natural";
      });
  if (chunk.stretch.leaf == nullptr || !sorts_quickly) return chunk.from_where();
  // OFFSET keeps the planner from walking the whole index for its order.
  return fmt::format("FROM (SELECT * {} OFFSET 0) t ORDER BY {}", chunk.from_where(),
                     column_list(ordered));
}

class Copier {
 public:
  Copier(Rounds& rounds, Legs legs)
      : rounds_(rounds),
        job_(rounds.job()),
        legs_(std::move(legs)),
        tables_(shared_tables(legs_)) {}

  void run() {
    if (legs_.size() > 1) draw_level();
    const double chunk_bytes = job_.chunk_bytes();
    Chunker chunker(remaining(chunk_bytes), chunk_bytes);
    const double total_bytes = std::max(total_bytes_, 1.0);
    while (!chunker.exhausted()) {
      rounds_.run_lanes(
          [&](Lane& lane) {
            if (chunker.exhausted()) return false;
            lane.connect(legs_.front()->job);
            ChunkLimit limit = job_.throttle().chunk_limit();
            if (job_.throttle().has_room()) limit.time *= 2;  // Larger chunks sort to more effect.
            const std::optional<Chunk> chunk = chunker.next(lane.source(), limit);
            if (!chunk) return false;
            const auto index = static_cast<std::size_t>(chunk->stretch.table - tables_.data());
            Seconds slept{};
            const std::vector<pg::Volume> volumes = copy(lane, legs_, index, *chunk, slept);
            chunker.finished(*chunk, chunk->age() - slept);
            if (!commit_in_turn(lane, legs_, index, *chunk, volumes)) return false;
            for (const Leg* const leg : legs_)
              leg->job.set_fraction(1 - chunker.bytes_left() / total_bytes);
            const bool sound = sample(lane, index, *chunk);
            job_.throttle().spend({0, 0, chunk->age() - slept});
            return sound;
          },
          [&] { chunker.allow_for_growth(job_.control(Side::source)); });
      if (mismatched_ != nullptr) fail_proof(rounds_, *mismatched_, mismatch_);
    }
  }

 private:
  // A crash between the commits of one chunk leaves some targets without it.
  void draw_level() {
    for (std::size_t index = 0; index < tables_.size(); ++index) {
      for (const shard::Leaf& leaf : tables_[index].source().leaves) {
        const auto next = [&](const Leg* leg) {
          return next_page(leg->follower.copied[index], leaf.oid);
        };
        const std::int64_t furthest = next(std::ranges::max(legs_, {}, next));
        for (Leg* const leg : legs_) {
          if (next(leg) == furthest) continue;
          const auto bound = [](std::int64_t page) {
            return page == 0 || page == all_pages ? Bound{} : Bound{std::to_string(page)};
          };
          const Chunk chunk{{&leg->tables[index], &leaf, false, 0, bound(next(leg))},
                            bound(furthest)};
          rounds_.run([&](Lane& lane) {
            lane.source().execute("SET LOCAL enable_seqscan = on");
            Seconds slept{};
            commit_in_turn(lane, {leg}, index, chunk, copy(lane, {leg}, index, chunk, slept));
            job_.throttle().spend({0, 0, chunk.age() - slept});
          });
        }
      }
    }
  }

  std::vector<Stretch> remaining(double chunk_bytes) {
    std::vector<Stretch> stretches;
    for (std::size_t index = 0; index < tables_.size(); ++index) {
      const Copied& copied = legs_.front()->follower.copied[index];
      for (Stretch& stretch : walk_of(tables_[index], legs_, index, chunk_bytes)) {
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

  // Leaves the targets' transactions open. `slept` is the time that the caps took.
  std::vector<pg::Volume> copy(Lane& lane, const Legs& legs, std::size_t index, const Chunk& chunk,
                               Seconds& slept) {
    auto busy_since = Clock::now();
    const auto pay = [&](pg::Volume batch) {
      job_.check();
      const auto now = Clock::now();
      job_.throttle().spend({batch.rows, batch.bytes, now - busy_since, true, true});
      busy_since = Clock::now();
      slept += busy_since - now;
    };
    const auto begin = [](const Leg& leg) { return leg.job.begin_changes(Side::target); };
    std::vector<pg::Volume> volumes = carry(lane, legs, index, in_index_order(chunk), begin, pay);
    os::fault_point("chunk-copied");
    return volumes;
  }

  // The chunks of a stretch commit in order, so that one bound says what has been copied. They do
  // not wait for the disk: a crash loses a chunk together with its bound, and the next round
  // flushes.
  bool commit_in_turn(Lane& lane, const Legs& legs, std::size_t index, const Chunk& chunk,
                      const std::vector<pg::Volume>& volumes) {
    const std::int64_t leaf = leaf_of(chunk.stretch);
    auto& bounds = legs.front()->follower.copied[index].bounds;
    std::unique_lock lock(mutex_);
    while (!committed_.wait_for(lock, Seconds(0.05), [&] {
      return chunk.stretch.start.empty() ||
             (bounds.contains(leaf) && bounds[leaf] == chunk.stretch.start);
    })) {
      if (rounds_.lanes_failed()) {
        for (const Leg* const leg : legs) lane.target(leg->job).close();
        return false;
      }
    }
    std::map<const Leg*, std::string> commits;
    auto volume = volumes.begin();
    for (Leg* const leg : legs) {
      const std::int64_t move = leg->job.move().id;
      const TableName& table = tables_[index].source().name;
      const auto& recorded = leg->follower.copied[index].bounds;
      commits[leg] =
          (recorded.contains(leaf) ? check_copied_sql(move, table, leaf, recorded.at(leaf)) : "") +
          save_copied_sql(move, table, leaf, chunk.end, *volume++) +
          "SET LOCAL synchronous_commit = off; COMMIT";
    }
    lock.unlock();
    on_targets(lane, legs, [&](const Leg& leg) {
      if (&leg != legs.front()) os::fault_point("chunk-half-committed");
      return commits[&leg];
    });
    lock.lock();
    volume = volumes.begin();
    for (Leg* const leg : legs) {
      leg->follower.copied[index].bounds[leaf] = chunk.end;
      leg->follower.volume += *volume++;
      leg->report_volume();
    }
    committed_.notify_all();
    lock.unlock();
    os::fault_point("chunk-committed");
    return true;
  }

  // A bad batch shows now, not hours later in the proof. A last chunk is soon proved anyway.
  bool sample(Lane& lane, std::size_t index, Chunk chunk) {
    if (chunk.end.empty() || !tables_[index].identity_is_unique() ||
        (!chunk.stretch.start.empty() && ++chunks_ % chunks_per_sample != 0)) {
      return true;
    }
    for (Leg* const leg : legs_) {
      const MovingTable& table = leg->tables[index];
      chunk.stretch.table = &table;
      const DoubleReads reads =
          double_read_rows(lane, leg->job, table, chunk.from_where(), sampled_rows);
      if (!reads.mismatch) continue;
      const std::scoped_lock lock(mutex_);
      mismatched_ = leg;
      mismatch_ = *reads.mismatch;
      return false;
    }
    return true;
  }

  Rounds& rounds_;
  Job& job_;
  const Legs legs_;
  const std::vector<MovingTable> tables_;
  double total_bytes_ = 0;
  std::atomic<std::int64_t> chunks_ = 0;
  std::mutex mutex_;  // Guards the followers and what follows.
  std::condition_variable committed_;
  Leg* mismatched_ = nullptr;
  std::string mismatch_;
};

}  // namespace

void copy_remaining(Rounds& rounds) {
  Legs legs = rounds.legs();
  std::erase_if(legs, [](const Leg* leg) { return leg->all_copied(); });
  if (legs.empty()) return;
  std::list<WalFlusher> flushers;
  for (const Leg* const leg : legs) flushers.emplace_back(leg->job, Side::target);
  load_whole_leaves(rounds, legs);
  Copier(rounds, legs).run();
}

}  // namespace ballast::move
