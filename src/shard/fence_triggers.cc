#include "shard/fence_triggers.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/table_arrays.h"
#include "os/interrupt.h"
#include "shard/sessions.h"

namespace ballast::shard {
namespace {

// The table named by the SQL value `name`, and all partitions below it, as a column "relid".
std::string tree_sql(const std::string& name) {
  return fmt::format("(SELECT {0} AS relid UNION SELECT relid FROM pg_partition_tree({0})) tree",
                     fmt::format("to_regclass({})", name));
}

std::string trigger_function(pg::Connection& connection, const std::string& key_column) {
  const std::string name =
      "ballast.fence_" + connection.query("SELECT left(md5($1), 12)", {key_column})[0].text(0);
  // STABLE, so that the guard judges the snapshot that the statement itself read from.
  const std::string body = fmt::format(R"(BEGIN
  IF TG_OP = 'INSERT' THEN NULL;
  ELSIF ballast.salted(OLD.{0}) THEN PERFORM ballast.guard_row(OLD.{0}, OLD);
  ELSE PERFORM ballast.guard(OLD.{0}); END IF;
  IF TG_OP = 'DELETE' THEN NULL;
  ELSIF ballast.salted(NEW.{0}) THEN PERFORM ballast.guard_row(NEW.{0}, NEW);
  ELSIF (NEW.{0} = OLD.{0}) IS NOT TRUE THEN PERFORM ballast.guard(NEW.{0}); END IF;
  RETURN NULL;
END)",
                                       sql::identifier(key_column));
  connection.execute(
      fmt::format("CREATE OR REPLACE FUNCTION {}() RETURNS trigger LANGUAGE plpgsql STABLE AS {}",
                  name, sql::literal(body)));
  return name;
}

std::string always(const std::string& table, const std::string& name, const std::string& event,
                   const std::string& action) {
  return fmt::format(
      "CREATE OR REPLACE TRIGGER {1} {2} ON {0} {3}; ALTER TABLE {0} ENABLE ALWAYS TRIGGER {1};",
      table, name, event, action);
}

std::string fence_statements(pg::Connection& connection, const ShardedTable& table) {
  const std::string function = trigger_function(connection, table.sole_column());
  const std::string key = sql::identifier(table.sole_column());
  const auto row_trigger = [&](const char* name, const char* event, const std::string& when) {
    return always(table.name.sql(), name, event,
                  fmt::format("FOR EACH ROW WHEN (current_setting('ballast.mover', true)"
                              " IS DISTINCT FROM 'on' AND ({})) EXECUTE FUNCTION {}()",
                              when, function));
  };
  // Triggers fire in order of name. These come before those of foreign keys ("RI_..."), so that
  // a write to the wrong shard fails as such, and not as a missing parent.
  std::string statements =
      row_trigger(R"("Ballast_insert")", "AFTER INSERT",
                  fmt::format("ballast.unsettled(NEW.{})", key)) +
      row_trigger(R"("Ballast_update")", "AFTER UPDATE",
                  fmt::format("ballast.unsettled(OLD.{0}) OR (NEW.{0} IS DISTINCT FROM OLD.{0}"
                              " AND ballast.unsettled(NEW.{0}))",
                              key)) +
      row_trigger(R"("Ballast_delete")", "AFTER DELETE",
                  fmt::format("ballast.unsettled(OLD.{})", key));
  for (const pg::Row part :
       connection.query("SELECT relid FROM " + tree_sql("$1"), {table.name.sql()})) {
    statements += always(part.text(0), R"("Ballast_truncate")", "BEFORE TRUNCATE",
                         "EXECUTE FUNCTION ballast.refuse_truncate()");
  }
  return statements;
}

void drop_matching(pg::Connection& connection, const std::string& condition,
                   const std::string& value, Seconds limit) {
  for (const pg::Row row : connection.query(fmt::format(R"(
      SELECT n.nspname, c.relname,
        string_agg(format('DROP TRIGGER IF EXISTS %I ON %s;', t.tgname, c.oid::regclass), '')
      FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid
      JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_proc p ON p.oid = t.tgfoid
      WHERE p.pronamespace = to_regnamespace('ballast') AND t.tgparentid = 0 AND {}
      GROUP BY 1, 2)",
                                                        condition),
                                            {value})) {
    alter_gently(connection, {row.text(0), row.text(1)}, row.text(2), limit);
  }
}

}  // namespace

void alter_gently(pg::Connection& connection, const TableName& table, const std::string& statements,
                  Seconds limit) {
  const auto deadline = after(limit);
  for (Seconds pause(0.02);; pause = std::min(pause * 2, Seconds(1))) {
    try {
      // The first lock stops no writer, and may wait long enough for autovacuum to give way.
      pg::Transaction transaction(connection);
      connection.execute(fmt::format(
          "SET LOCAL lock_timeout = '3s'; SET LOCAL idle_in_transaction_session_timeout = '2s';"
          "LOCK TABLE {} IN SHARE UPDATE EXCLUSIVE MODE; SET LOCAL lock_timeout = '100ms'; {};"
          "COMMIT",
          table.sql(), statements));
      return;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::timed_out || !connection.is_open()) throw;
    }
    if (Clock::now() >= deadline) {
      throw Error(ErrorKind::timed_out,
                  fmt::format("could not lock table \"{}\" on {}: timed out after {}",
                              table.display(), connection.label(), format_duration(limit)),
                  describe_lockers(connection, table),
                  "Wait for that transaction to end, then run the command again.");
    }
    os::sleep_for(pause);
  }
}

std::vector<ShardedTable> unfenced(pg::Connection& connection,
                                   const std::vector<ShardedTable>& tables) {
  std::vector<ShardedTable> lacking;
  for (const pg::Row row : connection.query(fmt::format(R"(
      SELECT DISTINCT listed.n FROM unnest($1::text[]) WITH ORDINALITY listed(name, n), LATERAL {}
      WHERE 4 <> (SELECT count(*) FROM pg_trigger WHERE tgrelid = relid AND tgenabled = 'A'
        AND tgname IN ('Ballast_insert', 'Ballast_update', 'Ballast_delete', 'Ballast_truncate'))
      ORDER BY 1)",
                                                        tree_sql("listed.name")),
                                            {names_array(tables)})) {
    lacking.push_back(tables.at(row.integer(0) - 1));
  }
  return lacking;
}

void install_fence(pg::Connection& connection, const std::vector<ShardedTable>& tables) {
  for (const ShardedTable& table : unfenced(connection, tables)) {
    alter_gently(connection, table.name, fence_statements(connection, table));
  }
}

void remove_fence(pg::Connection& connection, const TableName& table) {
  drop_matching(connection, "c.oid IN (SELECT relid FROM " + tree_sql("$1") + ")", table.sql(),
                Seconds(20));
}

void drop_triggers(pg::Connection& connection, const std::string& name, Seconds limit) {
  drop_matching(connection, "t.tgname = $1", name, limit);
}

}  // namespace ballast::shard
