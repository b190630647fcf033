#pragma once

#include <string_view>

// Keeps ballast's tables apart from the application's. The schema alone does not: by PostgreSQL's
// default search_path, a role named "ballast" looks there first, and creates its tables there.
namespace ballast::shard {

// Run in the transaction that created ballast's tables. Marks them, and has such a role's names
// mean what they did before, by putting a schema that does not exist in the place of "$user".
inline constexpr const char* mark_own_tables_sql = R"(DO $$
DECLARE
  own regclass;
  path text := (SELECT reset_val FROM pg_settings WHERE name = 'search_path');
BEGIN
  FOR own IN SELECT oid FROM pg_class WHERE relnamespace = 'ballast'::regnamespace
      AND relkind IN ('r', 'p') AND age(xmin) = 0 LOOP
    EXECUTE format('COMMENT ON TABLE %s IS ''Part of ballast''', own);
  END LOOP;
  IF current_user = 'ballast' AND strpos(path, '"$user"') > 0 THEN
    PERFORM set_config('search_path', replace(path, '"$user"', 'ballast_skipped'), true);
    EXECUTE format('ALTER ROLE ballast IN DATABASE %I SET search_path FROM CURRENT', current_database());
    SET LOCAL search_path = pg_catalog, pg_temp;
  END IF;
END $$)";

// Run in the transaction that drops the schema.
inline constexpr const char* restore_search_path_sql = R"(DO $$
DECLARE
  path text := (SELECT substr(entry, 13) FROM pg_db_role_setting s, pg_database d, unnest(s.setconfig) entry
                WHERE d.oid = s.setdatabase AND d.datname = current_database()
                  AND s.setrole = to_regrole('ballast') AND entry ~ '^search_path=.*ballast_skipped');
BEGIN
  IF current_user = 'ballast' AND path IS NOT NULL THEN
    path := replace(path, 'ballast_skipped', '"$user"');
    PERFORM set_config('search_path', path, true);
    EXECUTE format('ALTER ROLE ballast IN DATABASE %I %s', current_database(),
      CASE path WHEN '"$user", public' THEN 'RESET search_path' ELSE 'SET search_path FROM CURRENT' END);
    SET LOCAL search_path = pg_catalog, pg_temp;
  END IF;
END $$)";

// The application's tables without their partitions, as a relation (oid, nspname, relname).
inline constexpr std::string_view application_tables_sql = R"((
  SELECT c.oid, n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition
    AND n.nspname !~ '^(pg_|ballast_twin_|information_schema$)'
    AND CASE WHEN n.nspname <> 'ballast' THEN true ELSE c.relname !~ '^queue_[0-9]'
      AND obj_description(c.oid, 'pg_class') IS DISTINCT FROM 'Part of ballast' END
  ) application)";

}  // namespace ballast::shard
