#include "control/furnish.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/text.h"
#include "core/whole_tables.h"
#include "os/log.h"
#include "pg/copy.h"
#include "shard/feeds.h"
#include "shard/fence_state.h"

namespace ballast::control {
namespace {

// Who owns, or has been granted, each of the application's objects in a scope.
constexpr std::string_view role_uses_sql = R"(
  pg_shdepend d JOIN pg_roles r ON r.oid = d.refobjid,
  pg_identify_object(d.classid, d.objid, 0) o
  WHERE d.dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND d.refclassid = 'pg_authid'::regclass AND coalesce(o.schema, o.identity) <> 'ballast'
    AND coalesce(o.schema, o.identity) !~ '^(pg_|ballast_twin_)'
    AND (d.classid::text || ' ' || d.objid::text = ANY ($1::text[])) = $2
    AND NOT EXISTS (SELECT FROM pg_depend e
                    WHERE (e.classid, e.objid) = (d.classid, d.objid) AND e.deptype = 'e'))";

// What ballast's role owns on one shard, its role on the other owns, whatever their names.
void require_roles(pg::Connection& model, pg::Connection& fresh, const DumpScope& scope) {
  const std::vector<std::string> used =
      model
          .query(fmt::format("SELECT DISTINCT r.rolname FROM {} AND r.rolname <> current_user"
                             " AND o.type NOT IN ('publication', 'subscription', 'large object')",
                             role_uses_sql),
                 {sql::array(scope.objects), scope.only})
          .column(0);
  const std::vector<std::string> missing =
      fresh
          .query(
              "SELECT quote_ident(name) FROM unnest($1::name[]) name"
              " WHERE name NOT IN (SELECT rolname FROM pg_roles) ORDER BY 1",
              {sql::array(used)})
          .column(0);
  if (missing.empty()) return;
  throw Error(
      ErrorKind::refused,
      fmt::format("the server of {} lacks roles that the application's tables name", fresh.label()),
      fmt::format("It has no role {}.", join(missing, ", ")),
      "Create them there first; \"pg_dumpall --roles-only\" prints the statements.");
}

std::vector<std::string> ownership_statements(pg::Connection& model, const DumpScope& scope) {
  return model
      .query(fmt::format(R"(
        SELECT format('ALTER %s %s OWNER TO %I', replace(replace(o.type, 'composite ', ''), ' object', ''),
                      o.identity, r.rolname)
        FROM {} AND d.deptype = 'o' AND r.rolname <> current_user
          AND o.type IN ('schema', 'table', 'view', 'materialized view', 'foreign table', 'sequence',
                         'function', 'procedure', 'aggregate', 'type', 'collation', 'statistics object')
        ORDER BY o.type <> 'schema', o.type = 'sequence')",
                         role_uses_sql),
             {sql::array(scope.objects), scope.only})
      .column(0);
}

void try_each(pg::Connection& fresh, const std::vector<std::string>& statements) {
  for (const std::string& statement : statements) {
    try {
      fresh.execute("SAVEPOINT attempt;" + statement + "; RELEASE attempt");
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::database) throw;
      fresh.execute("ROLLBACK TO attempt; RELEASE attempt");
      log::warning("{}; if the application needs it, have a superuser run: {};", error.what(),
                   statement);
    }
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

// The clauses of ALTER SEQUENCE that set the feed's sequence apart, or nothing.
std::string placement(const shard::Feed& feed, bool fleet_wide,
                      const std::vector<shard::Sequence>& taken) {
  const shard::Sequence& own = feed.sequence;
  const auto apart = [&own](const shard::Sequence& other) {
    return interleaved(own, other) || windowed(own, other);
  };
  if (std::all_of(taken.begin(), taken.end(), apart)) return "";
  if (const auto value = shard::free_residue(taken)) {
    return fmt::format("INCREMENT BY {0} START WITH {1} RESTART WITH {1}", taken.front().increment,
                       *value);
  }
  if (feed.is_key) return "";
  const bool windows = taken.size() > 1 && windowed(taken[0], taken[1]);
  if (const auto value = shard::free_window(taken); value && feed.wide && (fleet_wide || windows)) {
    return fmt::format("NO MAXVALUE START WITH {0} RESTART WITH {0}", *value);
  }
  shard::Sequence ahead = own;
  for (const shard::Sequence& other : taken) {
    ahead.last_value = value_ahead(ahead, other).value_or(ahead.last_value);
  }
  return fleet_wide ? "" : fmt::format("RESTART WITH {}", ahead.last_value);
}

// Without those of one bucket alone, which a move carries over.
std::vector<shard::Feed> shared_feeds(const Fleet& fleet, pg::Connection& connection) {
  const std::set<std::string> carried = shard::bucket_sequences(connection, fleet.tables);
  std::vector<shard::Feed> feeds = shard::describe_feeds(connection, fleet);
  std::erase_if(feeds,
                [&](const shard::Feed& feed) { return carried.contains(feed.sequence.name); });
  return feeds;
}

// The new shard has the sequences that whole tables share, but none of those tables yet.
void add_feeds_to_come(std::vector<shard::Feed>& feeds,
                       const std::vector<std::vector<shard::Feed>>& others, pg::Connection& fresh) {
  std::map<std::string, shard::Feed> examples;
  std::set<std::string> names;
  for (const auto& shard : others) {
    for (const shard::Feed& feed : shard) {
      if (feed.owned && names.insert(feed.sequence.name).second)
        examples[feed.sequence.name] = feed;
    }
  }
  for (const shard::Sequence& sequence : shard::describe_sequences(fresh, names)) {
    feeds.emplace_back(examples.at(sequence.name)).sequence = sequence;
  }
}

}  // namespace

void copy_schema(pg::Connection& model, pg::Connection& fresh, const DumpScope& scope) {
  require_roles(model, fresh, scope);
  const SchemaDump dump = dump_schema(model, fresh, scope);
  const std::vector<std::string> ownership = ownership_statements(model, scope);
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
  // Grants first: a new owner needs CREATE on the schema, and takes the grants over.
  try_each(fresh, dump.optional);
  try_each(fresh, ownership);
  fresh.execute("SET search_path = pg_catalog, pg_temp");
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

void place_sequences(const Fleet& fleet, std::vector<pg::Connection>& shards,
                     pg::Connection& fresh) {
  std::vector<std::vector<shard::Feed>> others;
  others.reserve(shards.size());
  for (pg::Connection& shard : shards) others.push_back(shared_feeds(fleet, shard));
  std::vector<shard::Feed> feeds = shared_feeds(fleet, fresh);
  if (has_whole_tables(fleet)) add_feeds_to_come(feeds, others, fresh);
  std::set<std::string> seen;
  for (const shard::Feed& feed : feeds) {
    const std::string& name = feed.sequence.name;
    if (!feed.owned || feed.sequence.called || !seen.insert(name).second) continue;
    std::vector<shard::Sequence> taken;
    for (const auto& shard : others) {
      const auto same = std::find_if(shard.begin(), shard.end(), [&](const shard::Feed& other) {
        return other.owned && ((other.table == feed.table && other.column == feed.column) ||
                               other.sequence.name == name);
      });
      if (same != shard.end()) taken.push_back(same->sequence);
    }
    const bool fleet_wide = std::any_of(feeds.begin(), feeds.end(), [&](const shard::Feed& other) {
      return other.sequence.name == name && other.fleet_wide;
    });
    const std::string clauses = placement(feed, fleet_wide, taken);
    if (clauses.empty()) continue;
    fresh.execute(fmt::format("ALTER SEQUENCE {} {}", name, clauses));
    log::info("set sequence {} on {} apart from the others: {}", name, fresh.label(), clauses);
  }
}

}  // namespace ballast::control
