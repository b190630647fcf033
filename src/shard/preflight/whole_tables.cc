#include "core/whole_tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/sql_text.h"
#include "core/text.h"
#include "shard/preflight/checks.h"

namespace ballast::shard::checks {
namespace {

// What a migration can give a table besides columns, a line each, and the functions of its schema.
// ballast's role may have another name on each shard, and older servers have no MAINTAIN.
constexpr const char* definitions_sql = R"(
  , grantee(oid, name) AS (
    SELECT oid, CASE rolname WHEN current_user THEN 'CURRENT_USER' ELSE quote_ident(rolname) END FROM pg_roles
    UNION ALL SELECT 0, 'PUBLIC')
  SELECT n, line FROM part, LATERAL (
    SELECT CASE WHEN indisunique THEN 'unique index ' ELSE 'index ' END
             || substring(pg_get_indexdef(indexrelid) FROM ' (USING .*)')
    FROM pg_index WHERE indrelid = relid AND indisvalid
    UNION ALL SELECT pg_get_constraintdef(oid) FROM pg_constraint
    WHERE conrelid = relid AND contype IN ('c', 'f', 'x') AND conparentid = 0
    UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger
    WHERE tgrelid = relid AND NOT tgisinternal AND tgname !~* '^ballast_'
    UNION ALL SELECT concat('policy ', quote_ident(polname), CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END,
      ' FOR ' || nullif(polcmd::text, '*'),
      (SELECT ' TO ' || string_agg(name, ', ' ORDER BY name) FROM grantee WHERE oid = ANY (polroles)),
      ' USING ' || pg_get_expr(polqual, relid), ' WITH CHECK ' || pg_get_expr(polwithcheck, relid))
    FROM pg_policy WHERE polrelid = relid
    UNION ALL SELECT 'row security' FROM pg_class WHERE oid = relid AND relrowsecurity
    UNION ALL SELECT 'forced row security' FROM pg_class WHERE oid = relid AND relforcerowsecurity
    UNION ALL SELECT concat('GRANT ', a.privilege_type, ' (' || attname || ')', ' TO ', g.name)
    FROM pg_class c, LATERAL (SELECT c.relacl, NULL UNION ALL SELECT attacl, quote_ident(attname)
                              FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped) l(acl, attname),
      aclexplode(acl) a JOIN grantee g ON g.oid = a.grantee
    WHERE c.oid = relid AND a.grantee <> c.relowner AND g.name <> 'CURRENT_USER' AND a.privilege_type <> 'MAINTAIN'
    UNION ALL SELECT format('%I NOT NULL', attname) FROM pg_attribute
    WHERE attrelid = relid AND attnum > 0 AND attnotnull
    UNION ALL SELECT format('%I DEFAULT %s', attname, pg_get_expr(adbin, adrelid))
    FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = relid
    UNION ALL SELECT format('function %s with body %s', p.oid::regprocedure, left(md5(prosrc), 8))
    FROM pg_class c JOIN pg_depend d ON d.refclassid = 'pg_namespace'::regclass
      AND d.refobjid = c.relnamespace AND d.classid = 'pg_proc'::regclass
    JOIN pg_proc p ON p.oid = d.objid WHERE c.oid = relid AND n = ANY ($1)
  ) lines(line) WHERE relid = root)";

std::map<std::size_t, std::set<std::string>> definitions(Site& site) {
  std::vector<std::string> in_own_schema;
  for (std::size_t n = 0; n < site.tables.size(); ++n) {
    if (has_own_schema(site.tables[n])) in_own_schema.push_back(std::to_string(n));
  }
  std::map<std::size_t, std::set<std::string>> lines;
  for (const pg::Row row :
       site.connection.query(site.with_parts + definitions_sql, {sql::array(in_own_schema)})) {
    lines[row.integer(0)].insert(row.text(1));
  }
  return lines;
}

}  // namespace

void whole_tables_present(const Site& owner, Findings& findings) {
  std::vector<std::string> missing;
  for (const Table& table : owner.tables) {
    if (table.position && table.oid == 0) missing.push_back(table.name.display());
  }
  if (missing.empty()) return;
  findings.push_back({true,
                      fmt::format("{} lacks tables of the buckets that it owns: {}", owner.label,
                                  join_some(missing, 3)),
                      "Create them there, or correct their pattern or the shard's ranges."});
}

// Migrations run on a bucket's owner, and so pass by a copy that is left elsewhere.
void same_whole_tables(Site& source, Site& target, Findings& findings) {
  const auto on_both = [&](std::size_t n) {
    return source.tables[n].position && source.tables[n].oid != 0 && target.tables[n].oid != 0;
  };
  if (std::ranges::none_of(target.tables, [](auto& it) { return it.position && it.oid != 0; }))
    return;
  auto wanted = definitions(source);
  auto found = definitions(target);
  for (std::size_t n = 0; n < source.tables.size(); ++n) {
    if (!on_both(n)) continue;
    std::vector<std::string> differing;
    std::ranges::set_symmetric_difference(wanted[n], found[n], std::back_inserter(differing));
    if (differing.empty()) continue;
    const Table& table = target.tables[n];
    findings.push_back(
        {true,
         fmt::format("{} differs from that on {} in: {}", target.name_of(table), source.label,
                     join_some(differing, 3)),
         fmt::format("Apply the same migrations to it. Or, once it is cleaned up, drop {} there, "
                     "and the move creates it anew.",
                     has_own_schema(table) ? "its schema" : "it")});
  }
}

}  // namespace ballast::shard::checks
