#include "move/settle.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/catalog.h"
#include "catalog/map_parts.h"
#include "move/attached_rows.h"
#include "move/capture.h"
#include "move/follower.h"
#include "move/layout.h"
#include "move/names.h"
#include "move/purge.h"
#include "move/whole/leaves.h"
#include "os/fault.h"
#include "os/log.h"
#include "shard/fence_triggers.h"
#include "shard/shard.h"

namespace ballast::move {
namespace {

constexpr Seconds retire_patience(0.05);

void clear_source(Job& job) {
  const auto still_follows = [&job](const catalog::Move& other) {
    return other.convoy == job.move().convoy && before_switch(other.stage);
  };
  if (std::ranges::none_of(catalog::load_open_moves(job.catalog()), still_follows))
    drop_capture(job);
  os::fault_point("capture-dropped");
  shard::drop_triggers(job.control(Side::source), gate_trigger(job.move().id), job.wait_limit());
}

Error lost_by(const Job& job, Side side, const char* what, const char* consequence) {
  return {
      ErrorKind::refused,
      fmt::format("shard \"{}\" has lost {} of move {}", job.shard(side).name, what, job.move().id),
      fmt::format("It seems to be a standby that was promoted before it had everything. {}",
                  consequence),
      "Bring back its old primary, or a standby that was streaming at the switch."};
}

// A move whose old rows have all come back into use has nothing left to clean up.
void close_emptied_moves(Job& job) {
  if (job.move().kind == catalog::Kind::rekey) {
    job.catalog().query(
        "UPDATE ballast.move SET stage = 'done', finished_at = clock_timestamp()"
        " WHERE stage = 'switched' AND plan = (SELECT plan FROM ballast.move WHERE id = $1)",
        {job.move().undoes});
    return;
  }
  const std::vector<catalog::Move> moves = catalog::load_moves(job.catalog());
  for (const catalog::Move& move : moves) {
    if (move.stage != Stage::switched || move.from != job.move().to || !move.handed_over) continue;
    if (!catalog::left_on_source(move, moves, catalog::locator(job.catalog(), job.fleet().key))
             .empty())
      continue;
    job.catalog().query(
        "UPDATE ballast.move SET stage = 'done', finished_at = clock_timestamp() WHERE id = $1 AND "
        "stage = 'switched'",
        {move.id});
  }
}

bool target_owns(Job& job) {
  try {
    return job.state(Side::target).switched;
  } catch (const Error& error) {
    // The source's writers need not wait for a target that is down.
    if (!error.transient()) throw;
    return false;
  }
}

void reclaim(Job& job) {
  job.control(Side::source)
      .execute("BEGIN;" + shard::reclaim_sql(job.transfer(Side::source)) + "COMMIT");
  job.set_ownerless(false);
  os::fault_point("reclaimed");
}

void give_back(Job& job) {
  job.set_ownerless(job.state(Side::source).switched);
  if (target_owns(job)) {
    // Only a catalog that forgot the map in a failover gets here. The way is forward (I1).
    job.claim().update({Stage::aborting}, "stage = 'switching'");
    throw Restart(fmt::format("shard \"{}\" already owns the slice", job.move().to));
  }
  reclaim(job);
  shard::disarm(job.control(Side::source), job.fleet().key, job.transfer(Side::source));
}

// Rows of the slice in those may be the user's own, and exist nowhere else.
void spare_adopted_leaves(Job& job, const Follower& follower, std::vector<shard::Table>& tables,
                          std::set<std::int64_t>& named) {
  const std::set<std::int64_t> known = leaves_in(follower.target_layout);
  for (shard::Table& table : tables) {
    std::erase_if(table.leaves, [&](const shard::Leaf& leaf) {
      if (known.contains(leaf.oid) ||
          !may_have_brought_rows(
              job.control(Side::target), leaf,
              shard::rows_sql(job.fleet(Side::target).key, job.cargo().target.slice, table, "t.")))
        return false;
      if (leaf.pages > 0 && named.insert(leaf.oid).second) {
        log::warning(
            R"(move {}: table {} is new on shard "{}" and keeps its rows; "ballast check" )"
            "says whether some are strays",
            job.move().id, leaf.name, job.move().to);
      }
      return true;
    });
  }
}

void clear_target(Job& job) {
  pg::Connection& target = job.control(Side::target);
  drop_twins(target, job.move().id);
  if (job.move().method == catalog::Method::dual_write ||
      !target.query("SELECT FROM ballast.copied WHERE move = $1", {job.move().id}).empty()) {
    // Old rows of an earlier move stay until that move's gates open.
    const Slice stale = stale_on_target(job.catalog(), job.move(), job.cargo());
    const Slice& slice = job.cargo().target.slice;
    // Only the fleet in force has a locator, and a rekey's target is all stale or not at all.
    const Slice copied =
        stale.empty()    ? slice
        : stale == slice ? Slice{}
                         : subtract(slice, stale, catalog::locator(job.catalog(), job.fleet().key));
    job.start_throttle({Side::target});
    const std::optional<Follower> follower = load_follower(target, job.move().id, job.tables());
    std::set<std::int64_t> named;
    purge(job, Side::target, job.tables(Side::target), copied,
          [&](std::vector<shard::Table>& tables) {
            if (follower) spare_adopted_leaves(job, *follower, tables, named);
          });
  }
  target.execute(job.begin_changes(Side::target) + forget_follower_sql(job.move().id) + "COMMIT");
  shard::disarm(target, job.fleet(Side::target).key, job.transfer(Side::target));
}

}  // namespace

void hand_over(Job& job) {
  const catalog::Move& move = job.move();
  pg::Connection& target = job.control(Side::target);
  if (target
          .query("SELECT FROM ballast.transfer WHERE move = $1 AND seal = $2", {move.id, move.seal})
          .empty()) {
    throw lost_by(job, Side::target, "the last round",
                  "The source still holds every row, and refuses writes.");
  }
  job.durably(Side::target, target,
              "BEGIN;" + shard::grant_sql(job.transfer(Side::target), move.version) +
                  forget_follower_sql(move.id) + "COMMIT",
              job.wait_limit());
  job.set_ownerless(false);
  os::fault_point("granted-durably");

  pg::Connection& source = job.control(Side::source);
  if (source.query("SELECT FROM ballast.transfer WHERE move = $1 AND switched", {move.id})
          .empty()) {
    shard::arm(source, job.fleet().key, job.transfer(Side::source));
    source.execute("BEGIN;" +
                   shard::release_sql(job.transfer(Side::source), move.version, move.seal, "{}") +
                   "COMMIT");
    log::warning("{}", lost_by(job, Side::source, "the switch", "").what() +
                           std::string(", and may have accepted writes for the slice since; it "
                                       "refuses them again now, and cleanup will not delete them"));
  }
  clear_source(job);
  drop_twins(target, move.id);
  const Map map = catalog::load_map_for(job.catalog(), {});
  on_both_sides([&](Side side) {
    // A shard that a rekey left behind knows no positions of the new key.
    const bool left_behind = side == Side::source && move.kind == catalog::Kind::rekey;
    shard::tell_of_map(job.control(side), left_behind ? Map{map.version} : map);
    shard::retire_fences(job.control(side), job.fleet(side).key, retire_patience);
  });
  close_emptied_moves(job);
  job.catalog().query("DELETE FROM ballast.sampled_key WHERE move = $1", {move.id});
  job.claim().update({Stage::switched}, "handed_over = true, has_turn = false, error = ''");
  os::fault_point("handed-over");
}

void take_back_switch(Job& job) {
  job.set_ownerless(true);
  if (target_owns(job)) {
    job.set_ownerless(false);
    throw Error(
        ErrorKind::refused,
        fmt::format("the catalog has lost the switch of move {}", job.move().id),
        fmt::format(R"(Shard "{}" owns its rows. The catalog seems to be a standby that was )"
                    "promoted before it had everything.",
                    job.move().to),
        "Bring back the catalog's old primary, or a standby that was streaming at the switch.");
  }
  reclaim(job);
}

void undo(Job& job) {
  if (job.move().notice != 0) {  // Otherwise it never reached a shard.
    give_back(job);
    clear_source(job);
    shard::retire_fences(job.control(Side::source), job.fleet().key, retire_patience);
    clear_target(job);
    // A standby that lacks the way back would leave the slice without an owner.
    if (!job.state(Side::source).seal.empty()) {
      job.durably(Side::source, job.control(Side::source), "SELECT", job.wait_limit());
    }
    job.catalog().query("DELETE FROM ballast.sampled_key WHERE move = $1", {job.move().id});
  }
  job.enter(Stage::aborted, "finished_at = clock_timestamp(), has_turn = false");
}

}  // namespace ballast::move
