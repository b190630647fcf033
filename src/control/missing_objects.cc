#include "control/missing_objects.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/sql_text.h"
#include "core/table_arrays.h"

namespace ballast::control {
namespace {

// Follows a definition of found(classid, objid). An index counts as part of its table, nameless.
constexpr const char* describe_sql = R"(
  SELECT DISTINCT classid::text || ' ' || objid::text, classid::regclass,
    CASE WHEN o.type !~ 'index$' THEN o.identity ELSE '' END
  FROM found, pg_identify_object(classid, objid, 0) o
  WHERE objid >= 16384 AND o.schema IS DISTINCT FROM 'pg_toast')";

constexpr const char* seeds_sql = R"(
  WITH schemas AS (SELECT tableoid, oid FROM unnest($2::text[]) name, pg_namespace
                   WHERE oid = to_regnamespace(name)),
  found(classid, objid) AS (
    SELECT tableoid, oid FROM unnest($1::text[]) name, pg_class WHERE oid = to_regclass(name)
    UNION ALL SELECT * FROM schemas
    UNION ALL SELECT classid, objid FROM schemas s
    JOIN pg_depend d ON (d.refclassid, d.refobjid) = (s.tableoid, s.oid)
    WHERE classid = ANY ('{pg_class,pg_proc,pg_type,pg_collation}'::regclass[])
      AND NOT EXISTS (SELECT FROM pg_class c
                      WHERE (c.tableoid, c.oid) = (classid, objid) AND c.relispartition)))";

constexpr const char* neighbours_sql = R"(
  WITH known AS (SELECT split_part(id, ' ', 1)::oid AS catalog, split_part(id, ' ', 2)::oid AS oid
                 FROM unnest($1::text[]) id),
  found(classid, objid) AS (
    SELECT classid, objid FROM known JOIN pg_depend ON (refclassid, refobjid) = (catalog, oid)
    WHERE deptype IN ('a', 'i')
    UNION ALL SELECT refclassid, refobjid FROM known JOIN pg_depend ON (classid, objid) = (catalog, oid)
    WHERE refclassid = ANY ('{pg_class,pg_proc,pg_type,pg_collation,pg_namespace,pg_extension}'::regclass[])
      AND NOT EXISTS (SELECT FROM pg_class c WHERE (c.tableoid, c.oid) = (refclassid, refobjid)
                      AND c.relkind IN ('r', 'p', 'i', 'I'))))";

// A function is compared as text, since looking it up fails if an argument's type is missing.
constexpr const char* absent_sql = R"(
  SELECT id FROM unnest($1::text[], $2::text[], $3::text[]) u(id, catalog, name)
  WHERE name = '' OR CASE catalog
    WHEN 'pg_class' THEN to_regclass(name) IS NULL
    WHEN 'pg_type' THEN to_regtype(name) IS NULL
    WHEN 'pg_collation' THEN to_regcollation(name) IS NULL
    WHEN 'pg_namespace' THEN to_regnamespace(name) IS NULL
    WHEN 'pg_extension' THEN name NOT IN (SELECT quote_ident(extname) FROM pg_extension)
    WHEN 'pg_proc' THEN name NOT IN (
      SELECT (pg_identify_object(tableoid, oid, 0)).identity FROM pg_proc WHERE oid >= 16384)
    ELSE true END)";

bool overlaps(pg::Connection& target, const std::string& parent, const std::string& bound) {
  try {
    // The server compares the bounds before it finds that the columns are missing.
    const pg::Transaction trial(target);
    target.execute(
        fmt::format("CREATE TABLE ballast.trial_partition ();"
                    "ALTER TABLE {} ATTACH PARTITION ballast.trial_partition {}",
                    parent, bound));
    return false;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::database) throw;
    return error.sqlstate() == "42P17";
  }
}

}  // namespace

std::set<std::string> missing_objects(pg::Connection& source, pg::Connection& target,
                                      const std::vector<std::string>& relations,
                                      const std::set<std::string>& schemas) {
  std::set<std::string> missing;
  pg::Result found = source.query(std::string(seeds_sql) + describe_sql,
                                  {sql::array(relations), sql::array(schemas)});
  while (true) {
    std::vector<std::string> absent =
        target
            .query(absent_sql, {sql::array(found.column(0)), sql::array(found.column(1)),
                                sql::array(found.column(2))})
            .column(0);
    std::erase_if(absent, [&missing](const std::string& id) { return !missing.insert(id).second; });
    if (absent.empty()) return missing;
    found = source.query(std::string(neighbours_sql) + describe_sql, {sql::array(absent)});
  }
}

std::vector<std::string> missing_partitions(pg::Connection& source, pg::Connection& target,
                                            const std::vector<ShardedTable>& tables) {
  const pg::Result partitions = source.query(
      "SELECT relid, parentrelid, pg_get_partkeydef(parentrelid), pg_get_expr(c.relpartbound, "
      "c.oid)"
      " FROM unnest($1::text[]) name, pg_partition_tree(to_regclass(name))"
      " JOIN pg_class c ON c.oid = relid WHERE level > 0",
      {names_array(tables)});
  std::vector<std::string> missing;
  if (partitions.empty()) return missing;
  for (const pg::Row row : target.query(
           "SELECT n - 1 FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY"
           " u(name, parent, key, n) JOIN pg_partitioned_table ON partrelid = to_regclass(parent)"
           " WHERE to_regclass(name) IS NULL AND partdefid = 0 AND pg_get_partkeydef(partrelid) = "
           "key",
           {sql::array(partitions.column(0)), sql::array(partitions.column(1)),
            sql::array(partitions.column(2))})) {
    const pg::Row partition = partitions[static_cast<int>(row.integer(0))];
    if (!overlaps(target, partition.text(1), partition.text(3)))
      missing.push_back(partition.text(0));
  }
  return missing;
}

}  // namespace ballast::control
