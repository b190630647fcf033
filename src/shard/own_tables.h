#pragma once

#include <string_view>

// Tells ballast's tables from the application's. The schema alone does not: by PostgreSQL's
// default search_path, a role named "ballast" creates its own tables in the schema "ballast".
namespace ballast::shard {

// Run in the transaction that created ballast's tables.
inline constexpr const char* mark_own_tables_sql = R"(DO $$
DECLARE
  own regclass;
BEGIN
  FOR own IN SELECT oid FROM pg_class WHERE relnamespace = 'ballast'::regnamespace
      AND relkind IN ('r', 'p') AND age(xmin) = 0 LOOP
    EXECUTE format('COMMENT ON TABLE %s IS ''Part of ballast''', own);
  END LOOP;
END $$)";

// The application's tables without their partitions, as a relation (oid, nspname, relname).
inline constexpr std::string_view application_tables_sql = R"((
  SELECT c.oid, n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition
    AND n.nspname !~ '^(pg_|information_schema$)'
    AND CASE WHEN n.nspname <> 'ballast' THEN true ELSE c.relname !~ '^queue_[0-9]'
      AND obj_description(c.oid, 'pg_class') IS DISTINCT FROM 'Part of ballast' END
  ) application)";

}  // namespace ballast::shard
