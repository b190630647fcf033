#include "move/rebuild/workshop.h"

#include <fmt/core.h>

#include "core/sql_text.h"
#include "core/text.h"
#include "os/fault.h"
#include "pg/watched.h"
#include "shard/fence_triggers.h"

namespace ballast::move {
namespace {

using shard::Step;
using shard::Twin;

struct Pending {
  std::int64_t number = 0;
  Step step;
};

std::string steps_table(const Twin& twin) { return TableName{twin.schema, "ballast steps"}.sql(); }

bool exists(pg::Connection& connection, const Twin& twin) {
  return !connection.query("SELECT FROM pg_namespace WHERE nspname = $1", {twin.schema}).empty();
}

std::string blueprint(const std::vector<Step>& steps) {
  return shard::statements_of(
      steps, {Step::Kind::table, Step::Kind::lookup, Step::Kind::index, Step::Kind::rest});
}

std::string claim_sql(const Job& job) {
  return shard::check_claim_sql(job.transfer(Side::source), "NULL");
}

std::vector<Pending> pending_steps(pg::Connection& connection, const Twin& twin) {
  std::vector<Pending> pending;
  for (const pg::Row row : connection.execute("TABLE " + steps_table(twin) + " ORDER BY 1")) {
    pending.push_back({row.integer(0),
                       {row.boolean(1) ? Step::Kind::index : Step::Kind::rest,
                        row.text(2),
                        {row.text(3), row.text(4)},
                        row.text(5)}});
  }
  return pending;
}

std::string strike_off_sql(const Job& job, const Twin& twin, const Pending& pending) {
  return fmt::format("{} DELETE FROM {} WHERE number = {}", claim_sql(job), steps_table(twin),
                     pending.number);
}

// The claim is checked last, so that a long step keeps no successor from taking it.
void run_step(Job& job, const Twin& twin, const Pending& pending) {
  shard::alter_gently(job.control(Side::source), pending.step.relation,
                      fmt::format("{} {}; {} {}", shard::usual_path_sql, pending.step.statement,
                                  shard::pinned_path_sql, strike_off_sql(job, twin, pending)),
                      job.wait_limit());
  job.note_progress();
}

}  // namespace

void open_workshop(Job& job, const Twin& twin) {
  pg::Connection& connection = job.control(Side::source);
  if (!exists(connection, twin)) {
    pg::Transaction transaction(
        connection, fmt::format("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s';"
                                "{} LOCK TABLE {} IN ACCESS SHARE MODE",
                                claim_sql(job), twin.table.sql()));
    const std::vector<Step> steps = shard::structure_steps(connection, twin);
    connection.execute(
        shard::open_workshop_sql(twin) +
        shard::statements_of(steps, {Step::Kind::table, Step::Kind::lookup}) +
        fmt::format("{} COMMENT ON SCHEMA {} IS {};"
                    "CREATE TABLE {} (number integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,"
                    " is_index boolean, object text, schema text, relation text, statement text);",
                    shard::pinned_path_sql, sql::identifier(twin.schema),
                    sql::literal(blueprint(steps)), steps_table(twin)) +
        defer_steps_sql(twin, steps));
    transaction.commit();
    os::fault_point("twin-created");
  }
  shard::install_fence(connection, job.tables(Side::target));
}

void require_same_structure(Job& job, pg::Connection& connection, const Twin& twin) {
  const pg::Result made = connection.query(
      "SELECT obj_description(to_regnamespace($1), 'pg_namespace')", {twin.schema});
  if (made[0].view(0) == blueprint(shard::structure_steps(connection, twin))) return;
  throw catalog::Abandon(
      {ErrorKind::refused,
       fmt::format(R"(table "{}" on shard "{}" was altered while it was being rebuilt)",
                   twin.table.display(), job.move().from),
       "Its columns, constraints, indexes, partitions, storage or owner changed.",
       "Finish that change, then run the command again."});
}

void build_indexes(Rounds& rounds, const Twin& twin) {
  Job& job = rounds.job();
  const std::vector<Pending> steps = pending_steps(job.control(Side::source), twin);
  if (steps.empty()) return;
  require_same_structure(job, job.control(Side::source), twin);
  pg::Connection builder = job.connect(Side::source);
  // A concurrent build waits for older snapshots, but nobody waits for it.
  builder.execute("RESET search_path; SET default_tablespace = ''; SET lock_timeout = 0");
  auto next_round = Clock::now();
  const auto keep_up = [&] {
    job.check();
    if (Clock::now() < next_round) return;
    rounds.run();
    next_round = after(Seconds(0.5));
  };
  for (const Pending& pending : steps) {
    rounds.wait_while_held();
    keep_up();
    job.set_waiting("building " + pending.step.object);
    if (pending.step.kind != Step::Kind::index) {
      run_step(job, twin, pending);
      continue;
    }
    // A build that was cut short has left an invalid index.
    builder.execute("DROP INDEX IF EXISTS " + pending.step.relation.sql());
    std::string create = pending.step.statement;
    create.insert(create.find("INDEX ") + std::string_view("INDEX ").size(), "CONCURRENTLY ");
    pg::execute_watched(builder, create, keep_up);
    os::fault_point("index-built");
    job.control(Side::source).execute(strike_off_sql(job, twin, pending));
    job.note_progress();
  }
  job.set_waiting("");
}

std::string defer_steps_sql(const Twin& twin, const std::vector<Step>& steps) {
  std::vector<std::string> rows;
  for (const Step& step : steps) {
    if (step.kind != Step::Kind::index && step.kind != Step::Kind::rest) continue;
    rows.push_back(fmt::format("(DEFAULT, {}, {}, {}, {}, {})", step.kind == Step::Kind::index,
                               sql::literal(step.object), sql::literal(step.relation.schema),
                               sql::literal(step.relation.name), sql::literal(step.statement)));
  }
  return rows.empty()
             ? ""
             : fmt::format("INSERT INTO {} VALUES {};", steps_table(twin), join(rows, ", "));
}

void finish_steps(Job& job, const Twin& twin) {
  if (!exists(job.control(Side::source), twin)) return;
  for (const Pending& pending : pending_steps(job.control(Side::source), twin)) {
    job.set_waiting("checking " + pending.step.object);
    try {
      run_step(job, twin, pending);
    } catch (const Error& error) {
      // The application has dropped or replaced what the step was about.
      static const std::set<std::string> moot{"42P01", "42704", "42710"};
      if (!moot.contains(error.sqlstate())) throw;
      job.control(Side::source).execute(strike_off_sql(job, twin, pending));
    }
    os::fault_point("key-validated");
  }
  job.set_waiting("");
}

void close_workshop(Job& job, const Twin& twin, bool swapped) {
  pg::Connection& connection = job.control(Side::source);
  if (!exists(connection, twin)) return;
  const std::string drop =
      fmt::format("{} DROP SCHEMA {} CASCADE", claim_sql(job), sql::identifier(twin.schema));
  if (swapped) {
    shard::alter_gently(connection, twin.table, drop, job.wait_limit());
  } else {
    connection.execute(drop);
  }
}

}  // namespace ballast::move
