#include "move/rebuild/course.h"

#include <fmt/core.h>

#include "core/sql_text.h"
#include "move/rebuild/details.h"
#include "move/rebuild/swap.h"
#include "move/rebuild/workshop.h"
#include "move/verdict.h"
#include "os/fault.h"
#include "shard/twin/sample.h"

namespace ballast::move {
namespace {

shard::Twin twin_of(const Job& job) { return parse_rebuild(job.move().details).twin; }

bool has_swapped(Job& job) {
  return !job.control(Side::source)
              .query("SELECT FROM ballast.transfer WHERE move = $1 AND switched", {job.move().id})
              .empty();
}

// An abort that raced the swap has come too late.
void record_swap(Job& job, const std::string& pause_ms = "NULL") {
  job.durably(Side::source, job.control(Side::source), "SELECT", job.wait_limit());
  job.claim().update(
      {Stage::copying, Stage::verifying, Stage::ready, Stage::switching, Stage::aborting},
      "stage = 'switched', switched_at = clock_timestamp(), error = '', pause_ms = " + pause_ms);
  job.reload_move();
  os::fault_point("swap-recorded");
}

void stop_following(Job& job) {
  drop_capture(job);
  os::fault_point("capture-dropped");
  job.control(Side::source)
      .execute(
          shard::check_claim_sql(job.transfer(Side::source), "NULL") +
          forget_follower_sql(job.move().id) +
          fmt::format("UPDATE ballast.transfer SET fenced = false WHERE move = {}", job.move().id));
}

std::string measured_details(Job& job) {
  Rebuild rebuild = parse_rebuild(job.move().details);
  const shard::Table table = shard::describe_tables(job.control(Side::source), job.tables()).at(0);
  rebuild.bytes_after = table.bytes();
  if (table.oid != 0)
    rebuild.live_bytes_after = shard::live_bytes(job.control(Side::source), table);
  return to_details(rebuild);
}

class RebuildCourse : public Course {
 public:
  void recover(Job& job) override {
    if (has_swapped(job)) record_swap(job);
  }

  void prepare(Job& job) override { open_workshop(job, twin_of(job)); }

  void after_copy(Rounds& rounds) override { build_indexes(rounds, twin_of(rounds.job())); }

  void switch_over(Rounds& rounds, Leg& leg) override {
    Job& job = leg.job;
    rounds.wait_while_held();
    // An older snapshot would find the twin as it was then: far behind, or empty.
    rounds.run();
    outlast_snapshots(job, [&rounds] { rounds.run(); });
    rounds.wait_while_held();
    require_proof(leg);
    job.enter(Stage::switching);
    const Seconds pause = swap_in(rounds, twin_of(job));
    os::fault_point("swapped");
    job.set_waiting("");
    record_swap(job, fmt::format("{:.3f}", pause.count() * 1000));
  }

  void complete(Job& job) override {
    if (!has_swapped(job)) {
      // The old table is there with every write, and the twin is out of date.
      job.claim().update({Stage::switched},
                         "stage = 'aborting', error = 'the shard lost the swap in a failover'");
      throw Restart("the shard lost the swap");
    }
    const shard::Twin twin = twin_of(job);
    stop_following(job);
    finish_steps(job, twin);
    outlast_snapshots(job, [&job] { job.check(); });
    close_workshop(job, twin, true);
    os::fault_point("workshop-closed");
    job.enter(Stage::done,
              "handed_over = true, has_turn = false, error = '', finished_at = "
              "clock_timestamp(), details = " +
                  sql::literal(measured_details(job)));
  }

  void revert(Job& job) override {
    if (job.move().notice != 0) {  // Otherwise it never reached the shard.
      if (has_swapped(job)) {
        record_swap(job);
        complete(job);
        return;
      }
      stop_following(job);
      close_workshop(job, twin_of(job), false);
      os::fault_point("workshop-closed");
    }
    job.enter(Stage::aborted, "finished_at = clock_timestamp(), has_turn = false");
  }
};

}  // namespace

std::unique_ptr<Course> rebuild_course() { return std::make_unique<RebuildCourse>(); }

}  // namespace ballast::move
