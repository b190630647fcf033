#include "control/furnish.h"

#include <fmt/core.h>

#include <set>

#include "control/privileges.h"
#include "core/error.h"
#include "core/sql_text.h"
#include "core/whole_tables.h"
#include "os/log.h"
#include "pg/attempt.h"
#include "pg/copy.h"
#include "shard/feeds.h"
#include "shard/fence_state.h"

namespace ballast::control {
namespace {

// The values of list settings are stored quoted already.
void copy_settings(pg::Connection& model, pg::Connection& fresh) {
  for (const pg::Row row : model.query(R"sql(
    SELECT concat('ALTER ', 'ROLE ' || nullif(setrole, 0)::regrole || ' IN ', 'DATABASE ', quote_ident($1),
                  ' SET ', quote_ident(name)),
      CASE WHEN name ~ '^(search_path|temp_tablespaces|.*_preload_libraries)$' THEN (
        SELECT string_agg(quote_literal(coalesce(replace(part[1], '""', '"'), lower(part[2]))), ', ')
        FROM regexp_matches(value, '"((?:[^"]|"")*)"|([^,\s]+)', 'g') part)
      ELSE quote_literal(value) END
    FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase AND datname = current_database(),
      unnest(setconfig) setting, split_part(setting, '=', 1) name, substr(setting, length(name) + 2) value)sql",
                                       {fresh.execute("SELECT current_database()")[0].view(0)})) {
    // A value may be a secret.
    if (pg::attempt(fresh, row.text(0) + " TO " + row.text(1)))
      log::warning("have a superuser repeat this setting of {}: {} TO ...", model.label(),
                   row.view(0));
  }
}

void copy_table(const TableName& table, pg::Connection& model, pg::Connection& fresh) {
  const std::string columns =
      fresh
          .query(
              "SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute WHERE attrelid ="
              " $1::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''",
              {table.sql()})[0]
          .text(0);
  pg::pipe_copy(model, fmt::format("COPY (SELECT {} FROM {}) TO STDOUT", columns, table.sql()),
                fresh, fmt::format("COPY {} ({}) FROM STDIN", table.sql(), columns));
  // The same insert on each shard must give the same id.
  for (const pg::Row row :
       model.query("SELECT name, pg_sequence_last_value(name::regclass) FROM pg_attribute,"
                   " pg_get_serial_sequence($1::text, attname) name WHERE attrelid = $1::regclass"
                   " AND attnum > 0 AND NOT attisdropped AND name IS NOT NULL",
                   {table.sql()})) {
    if (!row.is_null(1))
      fresh.query("SELECT setval(to_regclass($1), $2)", {row.view(0), row.view(1)});
  }
}

}  // namespace

void copy_schema(pg::Connection& model, pg::Connection& fresh, const DumpScope& scope) {
  require_roles(model, fresh, scope);
  const SchemaDump dump = dump_schema(model, fresh, scope);
  try {
    fresh.execute(dump.essential);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::database) throw;
    throw Error(ErrorKind::refused, "could not create the tables on " + fresh.label(),
                fmt::format("{}. Nothing has changed.", error.what()),
                scope.only ? "Create what they need there, or the tables themselves."
                           : "Start from an empty database, with any extension that needs a "
                             "superuser in place. Or create the tables there yourself.");
  }
  repeat_privileges(model, fresh, scope, dump);
  fresh.execute("SET search_path = pg_catalog, pg_temp");
  if (scope.only) return;
  copy_settings(model, fresh);
  for (const pg::Row view : fresh.execute(
           "SELECT oid::regclass FROM pg_class WHERE relkind = 'm' AND NOT relispopulated")) {
    log::warning("materialized view {} on {} cannot be read until it is refreshed", view.view(0),
                 fresh.label());
  }
}

DumpScope without_whole_tables(const Fleet& fleet, pg::Connection& model) {
  std::set<std::string> relations = shard::bucket_sequences(model, fleet.tables);
  std::set<std::string> schemas;
  for (const ShardedTable& table : fleet.tables) {
    if (table.position) relations.insert(table.name.sql());
    if (has_own_schema(table)) schemas.insert(table.name.schema);
  }
  if (relations.empty()) return {};
  // A sequence that one table owns may feed other buckets too. A view is its rule's owner.
  const std::vector<std::string> objects = model
                                               .query(R"(
    WITH RECURSIVE gone(classid, objid) AS (
      SELECT tableoid, oid FROM unnest($1::text[]) name, pg_class WHERE oid = to_regclass(name)
      UNION SELECT tableoid, oid FROM pg_namespace WHERE nspname = ANY ($2)
      UNION SELECT further.* FROM gone g, LATERAL (
        SELECT d.classid, d.objid FROM pg_depend d
        WHERE (d.refclassid, d.refobjid) = (g.classid, g.objid) AND NOT (
          d.deptype = 'a' AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = d.objid))
        UNION ALL SELECT 'pg_class'::regclass::oid, r.ev_class FROM pg_rewrite r
        WHERE (r.tableoid, r.oid) = (g.classid, g.objid) AND r.rulename = '_RETURN') further)
    SELECT classid::text || ' ' || objid::text FROM gone)",
                                                      {sql::array(relations), sql::array(schemas)})
                                               .column(0);
  return {{objects.begin(), objects.end()}};
}

void copy_reference_tables(const Fleet& fleet, pg::Connection& model, pg::Connection& fresh) {
  const pg::Transaction snapshot(model, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
  for (const TableName& table : fleet.reference) {
    if (!fresh.execute("SELECT FROM " + table.sql() + " LIMIT 1").empty()) continue;
    fresh.execute(shard::mover_session_sql);
    copy_table(table, model, fresh);
    fresh.execute("ANALYZE " + table.sql());
  }
}

}  // namespace ballast::control
