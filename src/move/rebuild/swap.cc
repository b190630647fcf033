#include "move/rebuild/swap.h"

#include <fmt/core.h>

#include "core/sql_text.h"
#include "move/cutover.h"
#include "move/rebuild/workshop.h"
#include "move/settings.h"
#include "os/fault.h"
#include "os/interrupt.h"
#include "os/random.h"
#include "shard/sessions.h"

namespace ballast::move {
namespace {

using shard::Twin;

// A snapshot from before the swap sees the twin as it was then, a round behind the table. This
// keeps a transaction that still has one from writing on that basis.
std::string guard_sql(const Twin& twin, const std::string& swap_xid) {
  // A partition does not inherit a statement trigger, and may be written by name.
  const std::string on_each_part =
      fmt::format(R"(DECLARE part regclass; BEGIN
    FOR part IN SELECT {1}::regclass UNION SELECT relid FROM pg_partition_tree({1}) LOOP
      EXECUTE format($$CREATE TRIGGER ballast_gate_rebuilt BEFORE INSERT OR UPDATE OR DELETE ON %s
        WHEN (current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
              AND NOT pg_visible_in_snapshot('{2}', pg_current_snapshot()))
        EXECUTE FUNCTION {0}.refuse_old_snapshot()$$, part);
    END LOOP; END)",
                  twin.schema, sql::literal(twin.table.sql()), swap_xid);
  return fmt::format(R"(
    CREATE FUNCTION {}.refuse_old_snapshot() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      RAISE EXCEPTION 'could not serialize access: table "%" was rebuilt after this transaction began',
        TG_TABLE_NAME USING ERRCODE = 'serialization_failure', HINT = 'Run the transaction again.';
    END $$; DO {};)",
                     twin.schema, sql::literal(on_each_part));
}

// Gives the steps, as the table is now.
std::vector<shard::Step> inspect(Job& job, pg::Connection& connection, const Twin& twin) {
  require_same_structure(job, connection, twin);
  shard::refuse_if_blocked("swap", shard::swap_obstacles(connection, twin));
  return shard::swap_steps(connection, twin);
}

void swap_and_commit(Job& job, pg::Connection& source, const Twin& twin, Seconds limit) {
  os::fault_point("sealed");
  source.set_deadline(after(limit * 2));
  const std::string xid =
      source
          .execute("RESET enable_seqscan; RESET enable_hashjoin; RESET enable_mergejoin;" +
                   shard::check_claim_sql(job.transfer(Side::source), "false") +
                   "SELECT pg_current_xact_id()")[0]
          .text(0);
  const std::vector<shard::Step> steps = inspect(job, source, twin);
  source.execute(shard::within_sql(
      limit, shard::statements_of(steps, {shard::Step::Kind::swap}) + guard_sql(twin, xid) +
                 defer_steps_sql(twin, steps) +
                 fmt::format("UPDATE ballast.transfer SET switched = true, switch_xid = '{}'"
                             " WHERE move = {}",
                             xid, job.move().id)));
  os::fault_point("swapping");
  source.set_deadline(std::nullopt);
  source.execute("COMMIT");
}

bool got_locks(pg::Connection& connection, const std::string& statements) {
  try {
    connection.execute(statements);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::timed_out || !connection.is_open()) throw;
    if (connection.in_transaction()) connection.execute("ROLLBACK");
    return false;
  }
}

// Gives how long the table was locked, or nothing if the locks were not to be had.
std::optional<Seconds> try_swap(Rounds& rounds, const Twin& twin, int attempt) {
  Job& job = rounds.job();
  const Seconds limit = job.settings().duration(setting::pause_limit);
  const shard::SwapLocks locks(job.control(Side::source), twin);
  if (!got_locks(job.control(Side::source), locks.displace_autovacuum_sql())) return std::nullopt;
  rounds.rehearse_last(rounds.legs());
  // Under the lock, this session then has its plans and catalogs loaded.
  pg::Connection& source = rounds.main_lane().source();
  inspect(job, source, twin);
  close_the_gap(rounds);

  const os::Uninterruptible to_the_end;
  const auto start = Clock::now();
  if (!got_locks(source, "BEGIN;" + locks.take_sql(attempt, limit))) return std::nullopt;
  os::fault_point("locked");
  try {
    rounds.run_last({rounds.legs(), os::random_token(), after(limit)},
                    [&] { swap_and_commit(job, source, twin, limit); });
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::timed_out || dynamic_cast<const Restart*>(&error) != nullptr)
      throw;
    throw Error(ErrorKind::connection_lost,
                fmt::format("the swap ran past pause_limit: {}", error.what()), error.detail(),
                "If this keeps happening, raise pause_limit. A swap takes longer with many "
                "partitions, or with standbys that lag.");
  }
  return Clock::now() - start;
}

}  // namespace

Seconds swap_in(Rounds& rounds, const Twin& twin) {
  Job& job = rounds.job();
  const auto deadline = after(job.wait_limit());
  for (int attempt = 1;; ++attempt) {
    if (const auto pause = try_swap(rounds, twin, attempt)) return *pause;
    const std::string lockers = shard::describe_lockers(job.control(Side::source), twin.table);
    if (Clock::now() >= deadline) {
      job.enter(Stage::ready);
      throw Error(
          ErrorKind::timed_out,
          fmt::format(R"(could not lock table "{}" on shard "{}": timed out after {})",
                      twin.table.display(), job.move().from, format_duration(job.wait_limit())),
          lockers.empty() ? "A table or view that is tied to it stayed in use." : lockers,
          "Wait for that transaction to end, then run the command again.");
    }
    job.set_waiting("the table's lock. " + lockers);
    // The application gets several times as long as it was held up.
    os::sleep_for(
        shard::SwapLocks::patience(attempt, job.settings().duration(setting::pause_limit)) * 4);
  }
}

void outlast_snapshots(Job& job, const std::function<void()>& meanwhile) {
  pg::Connection& connection = job.control(Side::source);
  const std::string now = connection.execute("SELECT clock_timestamp()")[0].text(0);
  const auto deadline = after(job.wait_limit());
  for (Seconds pause(0.005);; pause = std::min(pause * 2, Seconds(0.5))) {
    const pg::Result oldest = connection.query(R"(
      SELECT pid, extract(epoch FROM clock_timestamp() - xact_start) FROM pg_stat_activity
      WHERE datname = current_database() AND backend_type = 'client backend'
        AND backend_xmin IS NOT NULL AND xact_start < $1 AND pid <> pg_backend_pid()
      ORDER BY xact_start LIMIT 1)",
                                               {now});
    if (oldest.empty()) break;
    const std::string holder =
        fmt::format("Process {} has had a transaction open for {}.", oldest[0].view(0),
                    format_duration(Seconds(oldest[0].real(1))));
    if (Clock::now() >= deadline) {
      throw Error(ErrorKind::timed_out,
                  fmt::format("old snapshots on {} did not end in {}", connection.label(),
                              format_duration(job.wait_limit())),
                  holder, "Wait for that transaction to end, then run the command again.");
    }
    job.set_waiting("old snapshots. " + holder);
    meanwhile();
    os::sleep_for(pause);
  }
  job.set_waiting("");
}

}  // namespace ballast::move
