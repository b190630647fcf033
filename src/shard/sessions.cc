#include "shard/sessions.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/table_arrays.h"
#include "core/text.h"
#include "os/interrupt.h"
#include "shard/fence_state.h"

namespace ballast::shard {
namespace {

constexpr std::string_view in_this_database =
    "l.database = (SELECT oid FROM pg_database WHERE datname = current_database())";

// Names the transactions that hold a lock `l` meeting the condition. A prepared transaction has
// no process, and is found through the lock on its own id.
std::string describe(pg::Connection& connection, const std::string& condition) {
  const pg::Result holders = connection.execute(fmt::format(R"(
    WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted),
    holders AS (SELECT DISTINCT l.pid, l.virtualtransaction FROM locks l
                WHERE l.pid IS DISTINCT FROM pg_backend_pid() AND {})
    SELECT h.pid, p.gid, extract(epoch FROM clock_timestamp() - coalesce(a.xact_start, p.prepared))
    FROM holders h LEFT JOIN pg_stat_activity a USING (pid)
    LEFT JOIN (locks x JOIN pg_prepared_xacts p ON p.transaction = x.transactionid)
      ON h.pid IS NULL AND x.virtualtransaction = h.virtualtransaction
    ORDER BY 3 DESC NULLS LAST LIMIT 3)",
                                                            condition));
  std::vector<std::string> sentences;
  for (const pg::Row row : holders) {
    const std::string age = format_duration(Seconds(row.real(2)));
    sentences.push_back(
        row.is_null(0)
            ? fmt::format("Prepared transaction \"{}\" has been open for {}.", row.view(1), age)
            : fmt::format("Process {} has had a transaction open for {}.", row.view(0), age));
  }
  return join(sentences, " ");
}

void poll_until_gone(pg::Connection& connection, const std::string& condition, Seconds limit) {
  const auto deadline = after(limit);
  const std::string any_left = "SELECT FROM pg_locks l WHERE l.granted AND " + condition;
  for (Seconds pause(0.001); !connection.execute(any_left).empty();
       pause = std::min(pause * 2, Seconds(0.1))) {
    if (Clock::now() >= deadline) {
      throw Error(ErrorKind::timed_out,
                  fmt::format("open transactions on {} did not end in {}", connection.label(),
                              format_duration(limit)),
                  describe(connection, condition),
                  "Wait for them to end, or end them, then run the command again.");
    }
    os::sleep_for(pause);
  }
}

}  // namespace

std::string describe_lockers(pg::Connection& connection, const TableName& table) {
  return describe(connection, fmt::format("{} AND l.relation = to_regclass({})", in_this_database,
                                          sql::literal(table.sql())));
}

std::string describe_slice_writers(pg::Connection& connection, std::int64_t move) {
  return describe(connection,
                  fmt::format("{} AND l.locktype = 'advisory' AND l.classid = {} AND l.objid = {}",
                              in_this_database, lock_class, move));
}

std::string describe_writers(pg::Connection& connection) {
  return describe(connection, "l.locktype = 'transactionid'");
}

void wait_for_lockers(pg::Connection& connection, const std::vector<ShardedTable>& tables,
                      Seconds limit) {
  const pg::Result lockers = connection.query(fmt::format(R"(
    SELECT DISTINCT l.virtualtransaction FROM pg_locks l
    WHERE {} AND l.pid IS DISTINCT FROM pg_backend_pid()
      AND (l.relation = 'ballast.shard'::regclass OR l.mode = 'RowExclusiveLock'
           AND coalesce(pg_partition_root(l.relation), l.relation) = ANY ($1::regclass[])))",
                                                          in_this_database),
                                              {names_array(tables)});
  if (lockers.empty()) return;
  poll_until_gone(
      connection,
      fmt::format("l.virtualtransaction = ANY ({})", sql::literal(sql::array(lockers.column(0)))),
      limit);
}

void wait_for_writers(pg::Connection& connection, Seconds limit) {
  // A transaction keeps the lock on its own id until after it has become visible.
  const pg::Result open = connection.execute(
      "SELECT transactionid FROM pg_locks WHERE locktype = 'transactionid' AND granted");
  if (open.empty()) return;
  poll_until_gone(connection,
                  fmt::format("l.mode = 'ExclusiveLock' AND l.transactionid = ANY ({}::xid[])",
                              sql::literal(sql::array(open.column(0)))),
                  limit);
}

}  // namespace ballast::shard
