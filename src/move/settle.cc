#include "move/settle.h"

#include <fmt/core.h>

#include "catalog/catalog.h"
#include "catalog/map_parts.h"
#include "move/capture.h"
#include "move/follower.h"
#include "move/leftovers.h"
#include "move/names.h"
#include "move/purge.h"
#include "os/fault.h"
#include "os/log.h"
#include "shard/fence_triggers.h"
#include "shard/shard.h"

namespace ballast::move {
namespace {

constexpr Seconds retire_patience(0.05);

void clear_source(Job& job) {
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

void give_back(Job& job) {
  std::optional<bool> target_owns;
  try {
    target_owns = job.state(Side::target).switched;
  } catch (const Error& error) {
    // The source's writers need not wait for a target that is down.
    if (!error.transient()) throw;
  }
  if (target_owns == true) {
    // Only a catalog that forgot the map in a failover gets here. The way is forward (I1).
    job.claim().update({Stage::aborting}, "stage = 'switching'");
    throw Restart(fmt::format("shard \"{}\" already owns the slice", job.move().to));
  }
  pg::Connection& source = job.control(Side::source);
  source.execute("BEGIN;" + shard::reclaim_sql(job.transfer(Side::source)) + "COMMIT");
  job.set_ownerless(false);
  os::fault_point("reclaimed");
  shard::disarm(source, job.fleet().key, job.transfer(Side::source));
}

void clear_target(Job& job) {
  pg::Connection& target = job.control(Side::target);
  if (!target.query("SELECT FROM ballast.copied WHERE move = $1", {job.move().id}).empty()) {
    // Old rows of an earlier move stay until that move's gates open.
    const Locator locate = catalog::locator(job.catalog(), job.fleet().key);
    const Slice stale =
        stale_part(job.move().slice, job.move().to, catalog::load_moves(job.catalog()), locate);
    job.start_throttle({Side::target});
    purge(job, Side::target, job.fleet().tables, subtract(job.move().slice, stale, locate));
  }
  target.execute(job.begin_changes(Side::target) + forget_follower_sql(job.move().id) + "COMMIT");
  shard::disarm(target, job.fleet().key, job.transfer(Side::target));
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
  const Map map = catalog::load_map_for(job.catalog(), {});
  for (pg::Connection* shard : {&source, &target}) {
    shard::tell_of_map(*shard, map);
    shard::retire_fences(*shard, job.fleet().key, retire_patience);
  }
  close_emptied_moves(job);
  job.catalog().query("DELETE FROM ballast.sampled_key WHERE move = $1", {move.id});
  job.claim().update({Stage::switched}, "handed_over = true, has_turn = false, error = ''");
  os::fault_point("handed-over");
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
