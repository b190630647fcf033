#include "move/attach.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/sql_text.h"
#include "move/attached_rows.h"
#include "move/layout.h"
#include "move/names.h"
#include "os/fault.h"
#include "os/log.h"
#include "os/random.h"
#include "shard/fence_triggers.h"
#include "shard/sessions.h"

namespace ballast::move {
namespace {

[[noreturn]] void cannot_follow(const Job& job, Side side, const std::string& change) {
  throw catalog::Abandon({ErrorKind::refused,
                          fmt::format("on shard \"{}\", {}", job.shard(side).name, change),
                          "A move cannot follow such a change.",
                          "Finish the change on every shard, then start the move again. "
                          R"("ballast init" restores a fence.)"});
}

// Once it is in the recorded layout, an abort takes the slice's rows in a leaf for copies.
void require_none_brought(Job& job, const LayoutChange& change) {
  pg::Connection& target = job.control(Side::target);
  for (const shard::Table& table : shard::describe_tables(target, job.tables(Side::target))) {
    const std::string rows =
        shard::rows_sql(job.fleet(Side::target).key, job.cargo().target.slice, table, "t.");
    for (const shard::Leaf& leaf : table.leaves) {
      if (change.new_leaves.contains(leaf.oid) && may_have_brought_rows(target, leaf, rows))
        cannot_follow(job, Side::target,
                      "partition " + leaf.name + " was attached with rows of the slice");
    }
  }
}

LayoutChange follow_layout(Job& job, Side side, std::string& recorded) {
  std::string now = read_layout(job, side);
  LayoutChange change = compare_layouts(recorded.empty() ? now : recorded, now, job.tables());
  if (change.fatal) cannot_follow(job, side, *change.fatal);
  // Rows that a new partition already holds may have got there before it joined its table.
  if (!new_leaves_are_empty(job.control(side), change)) {
    if (side == Side::source) change.capture_changed = true;
    if (side == Side::target) require_none_brought(job, change);
  }
  recorded = std::move(now);
  return change;
}

std::vector<MovingTable> describe(Job& job) {
  std::vector<shard::Table> sources;
  std::vector<shard::Table> targets;
  on_both_sides([&](Side side) {
    (side == Side::source ? sources : targets) =
        shard::describe_tables(job.control(side), job.tables(side));
  });
  std::vector<MovingTable> tables;
  tables.reserve(sources.size());
  for (std::size_t index = 0; index < sources.size(); ++index) {
    tables.push_back(job.cargo().pair(std::move(sources[index]), std::move(targets[index])));
  }
  return tables;
}

void require_same_identities(const std::vector<MovingTable>& tables, std::string& recorded) {
  std::vector<std::string> identities;
  const std::vector<std::string> before = sql::parse_array(recorded);
  for (const MovingTable& table : tables) {
    identities.push_back(column_list(table.identity(), "") + " by " +
                         column_list(table.ordered(), ""));
    if (!table.identity().empty() &&
        (before.empty() || before.at(identities.size() - 1) == identities.back()))
      continue;
    throw catalog::Abandon(
        {ErrorKind::refused,
         fmt::format("table \"{}\" {}", table.name(),
                     table.identity().empty() ? "has no replica identity"
                                              : "changed the index that identifies its rows"),
         "", "Give it and each of its partitions a primary key, then start the move again."});
  }
  recorded = sql::array(identities);
}

// A move onto old rows of an earlier one counts all as copied, and lets reconciling do the work.
void first_record(Leg& leg) {
  Job& job = leg.job;
  const std::vector<ShardedTable>& tables = job.tables();
  Follower& follower = leg.follower;
  follower.copied.resize(tables.size());

  on_both_sides([&](Side side) { follow_layout(job, side, follower.layout(side)); });
  // New partitions lack the trigger for TRUNCATE.
  for (const Side side : {Side::source, Side::target})
    shard::install_fence(job.control(side), job.tables(side));
  std::string all_copied;
  if (!stale_on_target(job.catalog(), job.move(), job.cargo()).empty()) {
    for (std::size_t index = 0; index < tables.size(); ++index) {
      follower.copied[index].bounds[0] = {};
      all_copied += save_copied_sql(job.move().id, tables[index].name, 0, {}, {});
    }
  }
  leg.save(all_copied);
}

void doubt(Job& job, Follower& follower, const std::set<std::size_t>& tables,
           const std::string& reason) {
  const std::size_t before = follower.unsure.size();
  for (const std::size_t table : tables) {
    if (!follower.copied[table].bounds.empty()) follower.unsure.insert(table);
  }
  if (follower.unsure.size() == before) return;
  if (!follower.capture.empty()) follower.capture = os::random_token();  // Voids the proof.
  if (!reason.empty())
    log::info("move {}: {}; it will compare the copy and repair it", job.move().id, reason);
}

void restart_capture(const Legs& legs, std::unique_ptr<Capture>& capture,
                     const std::string& reason) {
  Job& job = legs.front()->job;
  std::set<std::size_t> all;
  for (std::size_t index = 0; index < job.tables().size(); ++index) all.insert(index);
  for (Leg* const leg : legs) {
    doubt(leg->job, leg->follower, all, leg->follower.capture.empty() ? "" : reason);
    leg->follower.capture.clear();
    leg->follower.applied = 0;
    leg->save();
  }

  capture.reset();
  // Writers from before the fence was armed do not take the move's lock.
  job.set_waiting(fmt::format("open transactions on shard \"{}\"", job.move().from));
  shard::wait_for_lockers(job.control(Side::source), job.tables(), job.wait_limit());
  capture = start_capture(legs);
  job.set_waiting("");
  for (Leg* const leg : legs) {
    // The new publication or triggers are part of the layout.
    const LayoutChange meanwhile =
        follow_layout(leg->job, Side::source, leg->follower.source_layout);
    if (!meanwhile.new_leaves.empty()) throw Restart("a partition was created");
    leg->follower.capture = os::random_token();
    doubt(leg->job, leg->follower, meanwhile.unsure, meanwhile.reason);
  }
}

}  // namespace

Leg pick_up(Job& job, std::string& gap) {
  for (const Side side : {Side::source, Side::target}) {
    shard::arm(job.control(side), job.fleet(side).key, job.transfer(side));
    os::fault_point("armed");
  }
  Leg leg{job};
  Follower& follower = leg.follower;
  if (auto stored = load_follower(job.control(Side::target), job.move().id, job.tables())) {
    follower = std::move(*stored);
  } else {
    first_record(leg);
  }
  for (const Side side : {Side::source, Side::target}) {
    const LayoutChange change = follow_layout(job, side, follower.layout(side));
    const std::string where = fmt::format("on shard \"{}\"", job.shard(side).name);
    doubt(job, follower, change.unsure, change.reason + " " + where);
    if (change.capture_changed && side == Side::source)
      gap = "its partitions, publication or triggers changed " + where;
    if (change.timeline_changed) gap = "the timeline changed " + where;
  }
  leg.tables = describe(job);
  require_same_identities(leg.tables, follower.identities);
  leg.constraints = ConstraintProbes(job);
  return leg;
}

bool take_in_empty_partitions(Leg& leg, const std::string& source_layout,
                              const std::string& target_layout) {
  Job& job = leg.job;
  Follower& follower = leg.follower;
  const LayoutChange source = compare_layouts(follower.source_layout, source_layout, job.tables());
  const LayoutChange target = compare_layouts(follower.target_layout, target_layout, job.tables());
  const auto harmless = [&job](Side side, const LayoutChange& change) {
    return !change.fatal && change.unsure.empty() && !change.capture_changed &&
           !change.timeline_changed && !change.new_identity &&
           new_leaves_are_empty(job.control(side), change);
  };
  if (!harmless(Side::source, source) || !harmless(Side::target, target)) return false;
  // Rounds bring whatever is written to one, so it counts as copied.
  std::string copied;
  for (const auto& [leaf, table] : source.new_leaves) {
    auto& bounds = follower.copied[table].bounds;
    if (bounds.empty() || bounds.contains(0)) continue;
    bounds[leaf] = {};
    copied += save_copied_sql(job.move().id, job.tables()[table].name, leaf, {}, {});
  }
  follower.source_layout = source_layout;
  follower.target_layout = target_layout;
  leg.save(copied);
  return true;
}

std::vector<Leg> attach(const Convoy& convoy, std::unique_ptr<Capture>& capture) {
  std::string gap;
  std::vector<Leg> attached;
  attached.reserve(convoy.size());
  Legs legs;
  for (const auto& job : convoy) legs.push_back(&attached.emplace_back(pick_up(*job, gap)));
  const Job& first = *convoy.front();
  const pg::Lsn applied = std::ranges::min(legs, {}, [](const Leg* leg) {
                            return leg->follower.applied;
                          })->follower.applied;

  if (!gap.empty() ||
      std::ranges::any_of(legs, [](const Leg* leg) { return leg->follower.capture.empty(); })) {
    restart_capture(legs, capture, gap);
  } else if (!capture || !capture->follows_on(applied)) {
    capture.reset();
    capture = resume_capture(legs, applied);
    if (!capture) {
      restart_capture(legs, capture,
                      fmt::format("slot or queue \"{}\" is gone, or has a gap",
                                  capture_name(first.fleet().id, first.move().convoy)));
    }
  }
  for (const Leg* const leg : legs) {
    leg->job.keep_session(capture->server_pid());
    leg->save();
  }
  os::fault_point("attached");
  return attached;
}

}  // namespace ballast::move
