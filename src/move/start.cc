#include "move/start.h"

#include <fmt/core.h>

#include "catalog/catalog.h"
#include "catalog/map_parts.h"
#include "catalog/routers.h"
#include "core/sql_text.h"
#include "move/leftovers.h"
#include "move/sweep.h"
#include "os/fault.h"
#include "os/interrupt.h"
#include "pg/durability.h"
#include "shard/occupants.h"
#include "shard/preflight.h"
#include "shard/shard.h"

namespace ballast::move {
namespace {

using catalog::Move;

// A move that has waited this long is checked again, since the shards may have changed.
constexpr Seconds preflight_lasts(300);

Slice current_slice(Job& job, const Locator& locate) {
  const Move& move = job.move();
  const Map map = catalog::load_map_around(job.catalog(), move.slice);
  for (const auto& [owner, part] : by_owner(map, move.slice, locate)) {
    if (owner == move.from) continue;
    throw catalog::Abandon({ErrorKind::refused,
                            fmt::format(R"(move {} is out of date: shard "{}" now owns {})",
                                        move.id, owner, summarize(part)),
                            "", "Plan again."});
  }
  return slice_of(map, move.slice, locate);
}

// Another move that is changing some of the same rows, on either shard.
std::optional<Move> move_in_the_way(Job& job, const Slice& slice, const Locator& locate) {
  for (Move& other : catalog::load_open_moves(job.catalog())) {
    const bool moving = other.stage != Stage::planned && other.unfinished();
    const bool deleting = other.stage == Stage::cleaning && other.from == job.move().to;
    if (!other.travels_with(job.move()) && (moving || deleting) &&
        overlap(slice, other.slice, locate))
      return other;
  }
  return std::nullopt;
}

void check_again(Job& job, const Locator& locate) {
  const Slice slice = current_slice(job, locate);
  pg::Connection source = shard::open(job.fleet(), job.move().from);
  pg::Connection target = shard::open(job.fleet(), job.move().to);
  const Slice stale = stale_part(slice, job.move().to, catalog::load_moves(job.catalog()), locate);
  shard::refuse_if_blocked("move", shard::preflight_move(job.fleet(), source, target, slice, stale,
                                                         job.move().planned_bytes()));
}

[[noreturn]] void abandon_for(const shard::Finding& finding) {
  throw catalog::Abandon({ErrorKind::refused, finding.problem, "", finding.remedy});
}

void search_for_occupants(Job& job, const Slice& slice, const Slice& stale) {
  job.start_throttle({Side::target});
  job.set_waiting(
      fmt::format(R"(making sure that shard "{}" has none of the rows)", job.move().to));
  sweep(
      job, Side::target, job.tables(), slice, [](const std::vector<shard::Table>&) {},
      [&](pg::Connection& target, const Chunk& chunk, std::size_t /*table*/) {
        const shard::Table& table = chunk.stretch.table->target();
        const pg::Result found =
            target.execute(shard::occupants_sql(job.fleet().key, table, chunk.from_where(), stale));
        if (const auto finding = shard::finding_of(found[0], table, target)) abandon_for(*finding);
        os::fault_point("chunk-searched");
        return 0;
      });
}

void require_no_occupants(Job& job, const Locator& locate) {
  pg::Connection& target = job.control(Side::target);
  // An earlier worker has looked, and second writes may have arrived since.
  if (!target.query("SELECT FROM ballast.transfer WHERE move = $1 AND shared", {job.move().id})
           .empty())
    return;
  const Slice slice = current_slice(job, locate);
  const Slice stale = stale_part(slice, job.move().to, catalog::load_moves(job.catalog()), locate);
  const auto findings = shard::glance_for_occupants(
      target, job.fleet().key, shard::describe_tables(target, job.tables()), slice, stale);
  if (!findings) {
    search_for_occupants(job, slice, stale);
  } else if (!findings->empty()) {
    abandon_for(findings->front());
  }
}

// Gives the move in the way, if there is one.
std::optional<Move> try_start(Job& job, const Locator& locate) {
  pg::Transaction transaction = catalog::begin_locking_fleet(job.catalog());
  const Slice slice = current_slice(job, locate);
  if (auto other = move_in_the_way(job, slice, locate)) return other;
  const std::int64_t notice = catalog::raise_notice(job.catalog());
  job.claim().set_stage(
      Stage::copying,
      fmt::format("notice = {}, except_keys = {}, started_at = clock_timestamp(), error = ''",
                  notice, sql::literal(sql::array(slice.except))));
  pg::execute_durably(job.catalog(), "COMMIT", 0, job.wait_limit());
  return std::nullopt;
}

void rest(Job& job, const std::string& reason) {
  job.set_waiting(reason);
  os::sleep_for(Seconds(0.05));
  job.check();
}

}  // namespace

void wait_for_turn(Job& job, const std::function<void()>& meanwhile) {
  for (int rests = 1; !job.claim().try_turn(); ++rests) {
    rest(job, "another move is copying from its source or to its target");
    if (rests % 20 == 0) meanwhile();
  }
  job.set_waiting("");
}

void start(Job& job, const std::function<void()>& once_checked) {
  job.check();
  while (job.claim().orders().paused) rest(job, "paused");
  wait_for_turn(job);
  const Locator locate = catalog::locator(job.catalog(), job.fleet().key);
  if (job.move().kind == catalog::Kind::slice) {
    if (job.move().since_created > preflight_lasts) check_again(job, locate);
    require_no_occupants(job, locate);
  }
  once_checked();
  while (const auto other = try_start(job, locate)) {
    const std::string reason = fmt::format("move {} has some of the same rows", other->id);
    if (!other->live) {
      throw Error(ErrorKind::refused,
                  fmt::format("move {} cannot start: {}", job.move().id, reason),
                  fmt::format("That move is {}.", to_string(other->stage)),
                  other->stage == Stage::cleaning
                      ? R"(Finish it with "ballast cleanup" first.)"
                      : R"(Finish it with "ballast resume" or "ballast abort" first.)");
    }
    job.claim().end_turn();
    rest(job, reason);
  }
  job.set_waiting("");
  job.reload_move();
  os::fault_point("copying");
}

}  // namespace ballast::move
