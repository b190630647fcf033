#include "move/rounds.h"

#include <fmt/core.h>

#include "core/sql_text.h"
#include "core/text.h"
#include "move/layout.h"
#include "move/settings.h"
#include "os/fault.h"
#include "os/interrupt.h"
#include "os/log.h"
#include "os/random.h"

namespace ballast::move {
namespace {

// Small statements travel together, up to this size.
constexpr std::size_t statement_bytes = 64 << 10;

// Comes before a snapshot: a table rewritten after it would look empty.
std::string lock_sql(const std::vector<MovingTable>& tables, const char* waiting) {
  std::vector<std::string> names;
  names.reserve(tables.size());
  for (const MovingTable& table : tables) names.push_back(table.source().name.sql());
  return fmt::format("LOCK TABLE {} IN ACCESS SHARE MODE {};", join(names, ", "), waiting);
}

}  // namespace

Rounds::Rounds(Job& job, std::unique_ptr<Capture>& capture)
    : Rounds(job, capture, attach(job, capture)) {}

Rounds::Rounds(Job& job, std::unique_ptr<Capture>& capture, Attachment attachment)
    : job_(job),
      capture_(capture),
      follower_(std::move(attachment.follower)),
      tables_(std::move(attachment.tables)),
      constraints_(job.control(Side::source), job.control(Side::target), job.fleet().tables),
      main_(job),
      lanes_(job),
      lock_sql_(lock_sql(tables_, "")) {
  const std::string setup = prepare_layout_sql(job.fleet(), job.move().id);
  main_.ask_both(setup, setup);
  report_volume();
}

bool Rounds::all_copied() const {
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    if (!follower_.copied[index].complete(tables_[index])) return false;
  }
  return true;
}

void Rounds::run(const std::function<void(Lane&)>& inspect) {
  job_.check();
  open_snapshot(false);
  main_.target().execute(apply() + "COMMIT");
  applied();
  if (inspect) inspect(main_);
  close_snapshot();
}

void Rounds::run_lanes(const Lanes::Step& step, Seconds time) {
  wait_while_held();
  const std::string snapshot = open_snapshot(true);
  main_.target().execute(apply() + "COMMIT");
  applied();
  lanes_.run(fmt::format(
                 "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {}; {}",
                 sql::literal(snapshot), lock_sql(tables_, "NOWAIT")),
             time, step);
  close_snapshot();
}

void Rounds::wait_while_held() {
  job_.check();
  if (job_.held().empty()) return;
  auto next_round = Clock::now();
  for (std::string reason = job_.held(); !reason.empty(); reason = job_.held()) {
    job_.set_waiting(reason);
    job_.check();
    if (Clock::now() >= next_round) {
      run();
      next_round = after(Seconds(1));
    }
    os::sleep_for(Seconds(0.05));
  }
  job_.set_waiting("");
}

void Rounds::rehearse_last() {
  job_.durably(Side::target, main_.target(), "SELECT", job_.wait_limit());
}

void Rounds::run_last(const std::string& seal, Clock::time_point deadline,
                      const std::function<void()>& then) {
  const auto bound_waits = [this](std::optional<Clock::time_point> time) {
    for (pg::Connection* session :
         {&main_.source(), &main_.target(), &job_.control(Side::source)}) {
      session->set_deadline(time);
    }
  };
  bound_waits(deadline);
  open_snapshot(false);
  job_.durably(
      Side::target, main_.target(),
      apply() + fmt::format("UPDATE ballast.transfer SET seal = {} WHERE move = {}; COMMIT",
                            sql::literal(seal), job_.move().id),
      deadline - Clock::now());
  applied();
  bound_waits(std::nullopt);
  then();
}

void Rounds::mark(std::size_t table, const IdentitySet& rows) {
  capture_->pending().rows.resize(tables_.size());
  capture_->pending().rows[table].add(rows);
}

void Rounds::report_volume() {
  job_.claim().report([this](catalog::Progress& progress) {
    progress.rows_copied = follower_.volume.rows + follower_.rows_repaired;
    progress.bytes_copied = follower_.volume.bytes;
    progress.rows_repaired = follower_.rows_repaired;
  });
}

pg::Volume Rounds::refetch(Lane& lane, std::size_t index, const Batch& batch) const {
  const MovingTable& table = tables_[index];
  return pg::pipe_copy(
      lane.source(),
      table.copy_out(fmt::format("{} WHERE {} AND {}", table.from(), table.among(batch),
                                 follower_.copied[index].sql(table))),
      lane.target(), table.copy_in());
}

std::string Rounds::open_snapshot(bool exported) {
  std::vector<pg::Result> source;
  std::vector<pg::Result> target;
  try {
    main_.target().send(job_.begin_changes(Side::target) + prefer_index_sql + lock_sql_ +
                        read_layout_sql);
    source = main_.source().execute_all(fmt::format(
        "BEGIN ISOLATION LEVEL REPEATABLE READ; {} {} {} SELECT pg_current_snapshot(), {}",
        prefer_index_sql, lock_sql_, read_layout_sql, exported ? "pg_export_snapshot()" : "''"));
    target = main_.target().receive();
  } catch (const Error& error) {
    // A table or its schema is gone; the next attempt says which.
    if (error.sqlstate() == "42P01" || error.sqlstate() == "3F000") throw Restart(error.what());
    throw;
  }
  if (source[source.size() - 2][0].view(0) != follower_.source_layout ||
      target.back()[0].view(0) != follower_.target_layout) {
    throw Restart("the definition or storage of a table changed");
  }
  os::fault_point("snapshot");
  capture_->collect(job_.control(Side::source), main_.source(), Snapshot(source.back()[0].view(0)));
  return source.back()[0].text(1);
}

// Deletes the changed rows and copies them again, in the target's open transaction. Gives the
// statements that must end it.
std::string Rounds::apply() {
  Changes& changes = capture_->pending();
  std::vector<std::size_t> changed;
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    // Where nothing is copied yet, no row can be out of date.
    if (!follower_.copied[index].bounds.empty() && changes.rows[index].settle() > 0)
      changed.push_back(index);
  }
  if (!changes.lost.empty()) give_up_on(std::set(changes.lost));

  const auto each_batch = [&](const std::function<void(std::size_t, const Batch&)>& visit) {
    for (const std::size_t index : changed) {
      for (std::size_t batch = 0; batch < changes.rows[index].batch_count(); ++batch) {
        visit(index, changes.rows[index].batch(batch));
      }
    }
  };
  // All deletes come first, or a unique value that moved between two rows would clash.
  std::string deletes;
  each_batch([&](std::size_t index, const Batch& batch) {
    deletes += tables_[index].delete_among(batch) + ";";
    if (deletes.size() > statement_bytes) main_.target().execute(std::exchange(deletes, {}));
  });
  if (!deletes.empty()) main_.target().execute(deletes);
  std::erase_if(changed, [&](std::size_t index) {
    if (!withheld_ || !follower_.unsure.contains(index)) return false;
    withheld_(index, changes.rows[index]);
    return true;
  });
  each_batch([&](std::size_t index, const Batch& batch) {
    // One row may be in two batches, under identities that are equal but spelt differently.
    if (changes.rows[index].batch_count() > 1 && !tables_[index].identity_has_one_spelling())
      main_.target().execute(tables_[index].delete_among(batch));
    refetch(main_, index, batch);
  });
  // From the proof on, each change must keep the constraints that the proof found whole.
  if (job_.move().stage >= Stage::verifying && follower_.unsure.empty() && all_copied()) {
    each_batch([this](std::size_t index, const Batch& batch) {
      if (!constraints_.any(index)) return;
      const MovingTable& table = tables_[index];
      if (const auto violation = constraints_.violation(
              main_.target(), index, table, table.from() + " WHERE " + table.among(batch))) {
        throw Error(ErrorKind::mismatch, *violation, "",
                    "Mend that row or its counterpart, or abort the move.");
      }
    });
  }
  os::fault_point("round-applied");
  follower_.applied = capture_->position();
  return save_applied_sql(job_.move().id, follower_.applied);
}

// Records the tables as unsure, so that capture may forget their changes.
void Rounds::give_up_on(const std::set<std::size_t>& lost) {
  std::vector<std::string> names;
  for (const std::size_t index : lost) {
    names.push_back(tables_[index].name());
    follower_.unsure.insert(index);
  }
  follower_.capture = os::random_token();
  main_.target().execute(save_follower_sql(job_.move().id, follower_, job_.fleet().tables) +
                         "COMMIT");

  capture_->forget(main_.source(), lost);
  capture_->pending().lost.clear();
  main_.source().execute("COMMIT");
  const std::string reason =
      fmt::format("more rows of {} changed at once than dirty_budget holds", join_some(names, 3));
  log::info("move {}: {}; it will compare the copy and repair it", job_.move().id, reason);
  throw Restart(reason);
}

void Rounds::applied() {
  capture_->pending() = {};
  os::fault_point("round-committed");
}

void Rounds::close_snapshot() {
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
