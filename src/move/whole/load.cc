#include "move/whole/load.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <tuple>

#include "move/chunker.h"
#include "move/layout.h"
#include "move/whole/choice.h"
#include "move/whole/indexes.h"
#include "move/whole/leaves.h"
#include "move/whole/watch.h"
#include "os/fault.h"
#include "os/interrupt.h"
#include "os/log.h"
#include "os/parallel.h"
#include "pg/watched.h"

namespace ballast::move {
namespace {

using shard::Step;

// How long the last move to the same target may take to switch.
constexpr Seconds longest_wait_for_others(10);
constexpr Seconds longest_wait_for_backlog(30);

void record_bound(const WholeLeaf& leaf, const Bound& bound) {
  leaf.leg->follower.copied[leaf.table].bounds[leaf.source->oid] = bound;
}

std::string bound_sql(const Leg& leg, std::size_t table, std::int64_t leaf, const Bound& bound,
                      pg::Volume volume = {}) {
  return save_copied_sql(leg.job.move().id, leg.tables[table].source().name, leaf, bound, volume);
}

class Loader {
 public:
  Loader(Rounds& rounds, std::vector<WholeLeaf> leaves)
      : rounds_(rounds), job_(rounds.job()), leaves_(std::move(leaves)) {
    // The largest go first, so that the lanes end together.
    std::ranges::stable_sort(leaves_, std::greater(),
                             [](const WholeLeaf& leaf) { return leaf.source->bytes; });
    for (const WholeLeaf& leaf : leaves_) total_bytes_ += static_cast<double>(leaf.source->bytes);
  }

  void run() {
    while (next_ < leaves_.size() && clear_backlog()) {
      rounds_.run_lanes([this](Lane& lane) {
        if (next_ >= leaves_.size()) return false;
        lane.connect(leaves_.front().leg->job);
        lane.source();  // First, since it may be turned away.
        const std::size_t index = next_++;
        if (index >= leaves_.size()) return false;
        load(lane, leaves_[index]);
        ++finished_;
        return true;
      });
    }
  }

 private:
  // A leaf that began now would give way at once, and lose its one try.
  bool clear_backlog() {
    rounds_.wait_while_held();
    for (const auto deadline = after(longest_wait_for_backlog); job_.throttle().backlogged();
         os::sleep_for(Seconds(0.1))) {
      if (Clock::now() >= deadline) return false;
      rounds_.run();
    }
    return true;
  }

  void load(Lane& lane, const WholeLeaf& leaf) {
    Job& job = leaf.leg->job;
    pg::Connection& target = lane.target(job);
    if (!runs_alone(job, target) || !replaceable(target, leaf)) return;
    // "No page yet": should this try fail, chunks that can be resumed take over.
    const Bound begun{"0"};
    target.execute(job.begin_changes(Side::target) +
                   bound_sql(*leaf.leg, leaf.table, leaf.source->oid, begun) + "COMMIT");
    {
      const std::scoped_lock lock(mutex_);
      record_bound(leaf, begun);
    }
    const std::vector<Step> structure = shard::structure_steps(target, leaf.twin);
    const pg::Volume volume = fill(lane, leaf, structure);
    // Other sessions must see the twin to build its indexes. The swap's commit flushes this one.
    target.execute("SET LOCAL synchronous_commit = off; COMMIT");
    os::fault_point("leaf-copied");
    index(target, leaf, structure);
    os::fault_point("leaf-indexed");
    if (!swap(target, leaf, structure, volume)) {
      target.execute("ROLLBACK");
      drop_twin(target, leaf.twin.schema);
      log::info("move {}: could not replace {} on shard \"{}\"; it will copy its rows into it",
                job.move().id, leaf.twin.table.display(), job.move().to);
      return;
    }
    os::fault_point("leaf-committed");
    log::debug("move {}: loaded {} whole", job.move().id, leaf.twin.table.display());
  }

  pg::Volume fill(Lane& lane, const WholeLeaf& leaf, const std::vector<Step>& structure) {
    Job& job = leaf.leg->job;
    const MovingTable& table = leaf.leg->tables[leaf.table];
    auto busy_since = Clock::now();
    return pg::pipe_copy(
        lane.source(), table.copy_out(Chunk{{&table, leaf.source}}.from_where()), lane.target(job),
        job.begin_changes(Side::target) + shard::open_workshop_sql(leaf.twin) +
            shard::statements_of(structure, {Step::Kind::table}) +
            table.copy_into(leaf.twin.name().sql(), true),
        [&](pg::Volume batch) {
          job_.throttle().spend({batch.rows, batch.bytes, Clock::now() - busy_since, true});
          watch_.look(job);
          busy_since = Clock::now();
        });
  }

  // Leaves a transaction open on the target.
  void index(pg::Connection& target, const WholeLeaf& leaf, const std::vector<Step>& structure) {
    Job& job = leaf.leg->job;
    // Further sessions and workers only take cores from other leaves, or from the application.
    const bool has_room = job_.throttle().has_room();
    const int unfinished = static_cast<int>(leaves_.size() - finished_);
    const int sessions = has_room ? job_.throttle().chunk_limit().lanes / unfinished : 1;
    os::in_parallel(2, [&](std::size_t part) {
      if (part == 1) return plan_swap(target, leaf);
      build_indexes(job, structure, std::max(sessions, 1), has_room && unfinished == 1,
                    [&] { watch_.look(job); });
    });
    target.execute(job.begin_changes(Side::target) + shard::building_sql);
    for (const Step& step : structure) {
      if (step.kind == Step::Kind::table || builds_index(step)) continue;
      const auto start = Clock::now();
      pg::execute_watched(target, step.statement, [&] { watch_.look(job); });
      job_.throttle().spend({0, 0, Clock::now() - start});
    }
    target.execute(shard::pinned_path_sql);
  }

  // Its questions take longer to plan than to answer, and the new schema has voided their plans.
  static void plan_swap(pg::Connection& target, const WholeLeaf& leaf) {
    if (target.execute("SELECT FROM pg_prepared_statements WHERE name = 'layout'").empty())
      target.execute(prepare_layout_sql(leaf.leg->job, Side::target));
    std::ignore = shard::SwapLocks(target, leaf.twin);
    std::ignore = shard::swap_steps(target, leaf.twin);
    std::ignore = shard::swap_obstacles(target, leaf.twin);
    std::ignore = shard::structure_steps(target, leaf.twin);
  }

  // Commits the new leaf and its record together.
  bool swap(pg::Connection& target, const WholeLeaf& leaf, const std::vector<Step>& structure,
            pg::Volume volume) {
    Leg& leg = *leaf.leg;
    const shard::SwapLocks locks(target, leaf.twin);
    const std::scoped_lock lock(mutex_);
    std::string statements;
    Follower follower = leg.follower;
    const auto inspect = [&] {
      if (target.execute(read_layout_sql)[0].view(0) != leg.follower.target_layout)
        throw Restart("the definition or storage of a table changed");
      statements = shard::statements_of(shard::swap_steps(target, leaf.twin),
                                        {Step::Kind::swap, Step::Kind::rest});
      return replaceable(target, leaf) && shard::structure_steps(target, leaf.twin) == structure;
    };
    const auto change = [&] {
      if (!is_empty(target, leaf.twin.table)) return false;
      follower.target_layout = target
                                   .execute(fmt::format("{} DROP SCHEMA {}; {}", statements,
                                                        leaf.twin.schema, read_layout_sql))[0]
                                   .text(0);
      return true;
    };
    if (!under_short_lock(leg.job, target, locks, inspect, change)) return false;
    os::fault_point("leaf-swapped");
    target.execute(save_follower_sql(leg.job.move().id, follower, leg.job.tables()) +
                   bound_sql(leg, leaf.table, leaf.source->oid, {}, volume) + "COMMIT");
    leg.follower.target_layout = std::move(follower.target_layout);
    leg.follower.volume += volume;
    record_bound(leaf, {});
    leg.report_volume();
    done_bytes_ += static_cast<double>(leaf.source->bytes);
    leg.job.set_fraction(done_bytes_ / total_bytes_);
    return true;
  }

  Rounds& rounds_;
  Job& job_;
  std::vector<WholeLeaf> leaves_;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<std::size_t> finished_ = 0;
  double total_bytes_ = 0;
  std::mutex mutex_;  // Guards the followers and done_bytes_, and lets one lane swap at a time.
  double done_bytes_ = 0;
  LoadWatch watch_{rounds_};
};

// In a plan, a move starts as soon as the last one to its target is proved.
void wait_for_others(Rounds& rounds, Job& job) {
  const auto about_to_switch = [&job](const catalog::Move& other) {
    return other.id != job.move().id && other.to == job.move().to && other.live && !other.held &&
           (other.stage == Stage::ready || other.stage == Stage::switching);
  };
  for (const auto deadline = after(longest_wait_for_others);
       Clock::now() < deadline &&
       std::ranges::any_of(catalog::load_open_moves(job.catalog()), about_to_switch);
       os::sleep_for(Seconds(0.05))) {
    rounds.run();
  }
}

// Leaves that can hold no row of any leg that still lacks them need no scan.
void skip_other_leaves(const Legs& legs, std::size_t table) {
  std::set<std::int64_t> wanted;
  const auto done = [table](const Leg* leg, std::int64_t leaf) {
    const auto& bounds = leg->follower.copied[table].bounds;
    return bounds.contains(leaf) && bounds.at(leaf).empty();
  };
  for (Leg* const leg : legs) {
    for (const auto& [leaf, reach] : source_reach(*leg, table)) {
      if (reach != shard::Reach::none && !done(leg, leaf)) wanted.insert(leaf);
    }
  }
  for (Leg* const leg : legs) {
    std::string statements;
    for (const shard::Leaf& leaf : leg->tables[table].source().leaves) {
      if (wanted.contains(leaf.oid) || done(leg, leaf.oid)) continue;
      statements += bound_sql(*leg, table, leaf.oid, {});
      leg->follower.copied[table].bounds[leaf.oid] = {};
    }
    leg->save(statements);
  }
}

}  // namespace

void load_whole_leaves(Rounds& rounds, const Legs& legs) {
  for (const Leg* const leg : legs) drop_twins(leg->job.control(Side::target), leg->job.move().id);
  // Under a cap, a whole leaf would be no quicker, and would only hold its snapshot for longer.
  if (const ChunkLimit cap = rounds.job().throttle().chunk_limit(); cap.rows > 0 || cap.bytes > 0)
    return;
  std::vector<WholeLeaf> leaves;
  std::set<std::size_t> tables;
  for (Leg* const leg : legs) {
    const std::vector<WholeLeaf> chosen = choose_whole_leaves(*leg);
    if (!chosen.empty()) wait_for_others(rounds, leg->job);
    for (const WholeLeaf& leaf : chosen) tables.insert(leaves.emplace_back(leaf).table);
  }
  Loader(rounds, std::move(leaves)).run();
  for (const std::size_t table : tables) skip_other_leaves(legs, table);
}

}  // namespace ballast::move
