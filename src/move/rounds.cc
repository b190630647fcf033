#include "move/rounds.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "core/sql_text.h"
#include "core/text.h"
#include "move/applier.h"
#include "move/attach.h"
#include "move/layout.h"
#include "move/settings.h"
#include "os/fault.h"
#include "os/interrupt.h"
#include "os/log.h"
#include "os/parallel.h"
#include "os/random.h"

namespace ballast::move {

std::string lock_sql(const std::vector<ShardedTable>& tables, const char* waiting) {
  std::vector<std::string> names;
  names.reserve(tables.size());
  for (const ShardedTable& table : tables) names.push_back(table.name.sql());
  return fmt::format("LOCK TABLE {} IN ACCESS SHARE MODE {};", join(names, ", "), waiting);
}

Rounds::Rounds(const Convoy& convoy, std::unique_ptr<Capture>& capture)
    : job_(*convoy.front()), capture_(capture), main_(job_), lanes_(job_) {
  on_both_sides([this](Side side) { job_.control(side); });
  // Attaching mostly waits for one session, so the others open meanwhile.
  std::future<void> connected = std::async(std::launch::async, [this] {
    main_.connect(job_);
    lanes_.connect_first();
  });
  attached_ = attach(convoy, capture);
  connected.get();
  for (Leg& leg : attached_) {
    legs_.emplace_back(&leg)->report_volume();
    lanes_.fit_lock_tables(leg.job, leg.tables);
  }
  shared_ = shared_tables(legs_);
  main_.source().send(prepare_layout_sql(job_, Side::source));
  on_targets(main_, legs_,
             [](const Leg& leg) { return prepare_layout_sql(leg.job, Side::target); });
  main_.source().receive();
}

void Rounds::check() const {
  for (const Leg* const leg : legs_) leg->job.check();
}

void Rounds::run(const std::function<void(Lane&)>& inspect) {
  check();
  follow(witness_ != nullptr);
  if (inspect) inspect(main_);
  close_snapshot();
}

void Rounds::run_lanes(const Lanes::Step& step, const std::function<void()>& prepare) {
  wait_while_held();
  if (prepare) prepare();
  follow(true);
  lanes_.run(join_snapshot_ + lock_sql(job_.tables(), "NOWAIT"),
             job_.settings().duration(setting::round_time), [&](Lane& lane) {
               return step(lane) && !capture_->crowded() && !job_.throttle().backlogged();
             });
  close_snapshot();
}

void Rounds::wait_while_held() {
  check();
  if (job_.held().empty()) return;
  const auto say = [this](const std::string& reason) {
    for (const Leg* const leg : legs_) leg->job.set_waiting(reason);
  };
  auto next_round = Clock::now();
  for (std::string reason = job_.held(); !reason.empty(); reason = job_.held()) {
    say(reason);
    check();
    if (Clock::now() >= next_round) {
      run();
      next_round = after(Seconds(1));
    }
    os::sleep_for(Seconds(0.05));
  }
  say("");
}

void Rounds::rehearse_last(const Legs& legs) {
  for (const Leg* const leg : legs) {
    leg->job.durably(Side::target, main_.target(leg->job),
                     "UPDATE ballast.transfer SET seal = '' WHERE move IS NULL", job_.wait_limit());
  }
}

// The changes stay pending, for the legs that go on following.
void Rounds::run_last(const LastRound& round, const std::function<void()>& then) {
  const auto bound_waits = [&](std::optional<Clock::time_point> time) {
    main_.source().set_deadline(time);
    job_.control(Side::source).set_deadline(time);
    for (const Leg* const leg : round.legs) main_.target(leg->job).set_deadline(time);
  };
  bound_waits(round.deadline);
  // The writers of these legs have ended, so the marker need not wait for the snapshot.
  catch_up(round.legs, false, capture_->send_marker(job_));
  os::in_parallel(round.legs.size(), [&](std::size_t index) {
    const os::Uninterruptible to_the_end;
    const Job& job = round.legs[index]->job;
    job.durably(Side::target, main_.target(job),
                save_applied_sql(job.move().id, capture_->position()) +
                    fmt::format("UPDATE ballast.transfer SET seal = {} WHERE move = {}; COMMIT",
                                sql::literal(round.seal), job.move().id),
                round.deadline - Clock::now());
  });
  os::fault_point("round-committed");
  bound_waits(std::nullopt);
  then();
}

void Rounds::mark(std::size_t table, const IdentitySet& rows) {
  capture_->pending().rows.resize(shared_.size());
  capture_->pending().rows[table].add(rows);
}

// Brings the targets to a new snapshot, which stays open.
void Rounds::follow(bool exported) {
  join_snapshot_ =
      fmt::format("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {};",
                  sql::literal(catch_up(legs_, exported)));
  if (witness_ != nullptr) witness_->round_applied(main_, capture_->pending());
  on_targets(main_, legs_, [this](Leg& leg) {
    leg.follower.applied = capture_->position();
    return save_applied_sql(leg.job.move().id, leg.follower.applied) + "COMMIT";
  });
  capture_->pending() = {};
  os::fault_point("round-committed");
}

// Opens a snapshot, and applies what changed before it in transactions that stay open. Gives
// its name, if it is exported.
std::string Rounds::catch_up(const Legs& legs, bool exported, std::optional<std::string> marker) {
  const pg::Result snapshot = open_snapshot(legs, exported);
  if (witness_ != nullptr) witness_->round_opened();
  // Whatever the snapshot sees has committed before a marker that is sent now.
  if (!marker) marker = capture_->send_marker(job_);
  Changes& changes = capture_->pending();
  Applier applier(main_, legs, shared_);
  capture_->collect(job_, *marker, main_.source(), Snapshot(snapshot[0].view(0)),
                    [&] { applier.begin_on(changes); });
  if (!changes.lost.empty()) give_up_on(std::set(changes.lost));
  applier.finish(changes);
  return snapshot[0].text(1);
}

// Gives the snapshot, and its name.
pg::Result Rounds::open_snapshot(const Legs& legs, bool exported) {
  std::vector<pg::Result> source;
  std::vector<pg::Result> targets;
  try {
    main_.source().send(
        fmt::format("{} {} {} {} SELECT pg_current_snapshot(), {}",
                    main_.source().in_transaction() ? "" : "BEGIN ISOLATION LEVEL REPEATABLE READ;",
                    prefer_index_sql, lock_sql(job_.tables()), read_layout_sql,
                    exported ? "pg_export_snapshot()" : "''"));
    targets = on_targets(main_, legs, [](const Leg& leg) {
      return leg.job.begin_changes(Side::target) + prefer_index_sql +
             lock_sql(leg.job.tables(Side::target)) + read_layout_sql;
    });
    source = main_.source().receive();
  } catch (const Error& error) {
    // A table or its schema is gone; the next attempt says which.
    if (error.sqlstate() == "42P01" || error.sqlstate() == "3F000") throw Restart(error.what());
    throw;
  }
  // A comparison by ranges would start again from its first row, and does not go by leaves.
  const bool comparing = witness_ == nullptr && std::ranges::any_of(legs, [](const Leg* leg) {
                           return !leg->reconciling.empty();
                         });
  const std::string source_layout = source[source.size() - 2][0].text(0);
  for (std::size_t index = 0; index < legs.size(); ++index) {
    Leg& leg = *legs[index];
    const std::string target_layout = targets[index][0].text(0);
    const bool same =
        source_layout == leg.follower.source_layout && target_layout == leg.follower.target_layout;
    leaves_outdated_ = leaves_outdated_ || !same;
    if (comparing ? !same && !take_in_empty_partitions(leg, source_layout, target_layout)
                  : leaves_outdated_)
      throw Restart("the definition or storage of a table changed");
  }
  os::fault_point("snapshot");
  return std::move(source.back());
}

// Records the tables as unsure on every target, so that capture may forget their changes.
void Rounds::give_up_on(const std::set<std::size_t>& lost) {
  on_targets(main_, legs_, [&](Leg& leg) {
    leg.follower.unsure.insert(lost.begin(), lost.end());
    leg.follower.capture = os::random_token();
    return (main_.target(leg.job).in_transaction() ? "ROLLBACK;" : "") +
           leg.job.begin_changes(Side::target) +
           save_follower_sql(leg.job.move().id, leg.follower, job_.tables()) + "COMMIT";
  });
  capture_->forget(main_.source(), lost);
  capture_->pending().lost.clear();
  main_.source().execute("COMMIT");
  std::vector<std::string> names;
  names.reserve(lost.size());
  for (const std::size_t index : lost) names.push_back(shared_[index].name());
  const std::string reason =
      fmt::format("more rows of {} changed at once than dirty_budget holds", join_some(names, 3));
  log::info("move {}: {}; it will compare the copy and repair it", job_.move().id, reason);
  throw Restart(reason);
}

void Rounds::close_snapshot() {
  if (witness_ != nullptr) witness_->round_ending(join_snapshot_);
  const std::int64_t kept = capture_->confirm(main_.source());
  main_.source().execute("COMMIT");
  job_.claim().report([kept](catalog::Progress& progress) { progress.lag_bytes = kept; });
  const std::int64_t budget = job_.settings().bytes(setting::wal_budget);
  if (kept <= budget) return;
  capture_.reset();
  drop_capture(job_);
  throw Error(
      ErrorKind::refused,
      fmt::format("shard \"{}\" was keeping {} of WAL or queue for move {}, past wal_budget ({})",
                  job_.move().from, format_bytes(static_cast<double>(kept)), job_.move().id,
                  format_bytes(static_cast<double>(budget))),
      "The slot has been dropped. The rows copied so far are kept.",
      "Raise wal_budget or wait for a quieter time; the move then compares its copy and goes on.");
}

}  // namespace ballast::move
