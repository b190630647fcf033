#include "move/publication.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/text.h"
#include "os/interrupt.h"
#include "shard/sessions.h"

namespace ballast::move {
namespace {

// Each leaf is named, since a plan that prunes every partition checks none of them.
std::string probe_sql(const shard::Table& table) {
  std::string statements;
  for (const shard::Leaf& leaf : table.leaves) {
    statements += fmt::format("UPDATE ONLY {0} SET {1} = DEFAULT WHERE false;", leaf.name,
                              sql::identifier(table.columns.front().name));
  }
  return statements;
}

}  // namespace

void create_publication(pg::Connection& connection, const std::string& name,
                        const std::vector<shard::Table>& tables) {
  std::vector<std::string> names;
  std::string probes;
  for (const shard::Table& table : tables) {
    names.push_back("ONLY " + table.name.sql());
    probes += probe_sql(table);
  }
  pg::Transaction transaction(connection);
  connection.execute(fmt::format(
      "DROP PUBLICATION IF EXISTS {0}; CREATE PUBLICATION {0} FOR TABLE {1} {2}",
      sql::identifier(name), join(names, ", "),
      connection.major_version() >= 18 ? "WITH (publish_generated_columns = stored)" : ""));
  try {
    // Rolled back, since even an update of no row fires statement triggers.
    connection.execute("SAVEPOINT probe; SET LOCAL session_replication_role = replica;" + probes +
                       "ROLLBACK TO probe");
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::database) throw;
    throw Error(
        ErrorKind::refused,
        fmt::format("a publication would break the application's updates: {}", error.what()),
        error.detail(), "Give the table a primary key that is not deferrable.");
  }
  transaction.commit();
}

void create_slot(pg::Connection& replication, const std::string& name, bool temporary,
                 Seconds limit) {
  replication.execute(
      fmt::format("SET lock_timeout = {}", std::max<std::int64_t>(1, whole_milliseconds(limit))));
  try {
    replication.execute(fmt::format("SELECT pg_create_logical_replication_slot({}, 'pgoutput', {})",
                                    sql::literal(name), temporary));
  } catch (const Error& error) {
    if (error.sqlstate() != "55P03") throw;
    throw Error(ErrorKind::timed_out,
                fmt::format("could not create a replication slot on {}: timed out after {}",
                            replication.label(), format_duration(limit)),
                shard::describe_writers(replication),
                "Wait for that transaction to end, or end it, then run the command again.");
  }
}

void drop_slot_and_publication(pg::Connection& connection, const std::string& name) {
  const auto deadline = after(Seconds(10));
  while (!connection
              .query(R"(
      SELECT CASE WHEN active_pid IS NOT NULL THEN pg_terminate_backend(active_pid)
                  WHEN NOT temporary THEN pg_drop_replication_slot(slot_name) IS NULL END
      FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database())",
                     {name})
              .empty()) {
    if (Clock::now() >= deadline) {
      throw Error(ErrorKind::connection_lost,
                  fmt::format("slot \"{}\" on {} is still in use", name, connection.label()));
    }
    os::sleep_for(Seconds(0.005));
  }
  connection.execute("DROP PUBLICATION IF EXISTS " + sql::identifier(name));
}

}  // namespace ballast::move
