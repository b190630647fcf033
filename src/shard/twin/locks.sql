-- Follows parts.sql. A statement that locks each relation that the swap changes, in the order in
-- which the application's statements reach them; and for a table, one that only displaces autovacuum.
-- LOCK TABLE on a view would lock all that it reads, and cannot lock a sequence.
SELECT statement, gently FROM (
  SELECT 1 AS place, format('ALTER VIEW %s OWNER TO %s', oid::regclass, relowner::regrole) AS statement,
    NULL AS gently
  FROM reading_view
  UNION ALL
  SELECT min(place), format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', name),
    format('LOCK TABLE %s IN SHARE UPDATE EXCLUSIVE MODE', name)
  FROM (
    SELECT 2, polrelid::regclass::text FROM given, policy WHERE polrelid <> root
    UNION SELECT 2, conrelid::regclass::text FROM given, foreign_key WHERE conrelid <> root
    UNION SELECT 3, 'ONLY ' || inhparent::regclass FROM given JOIN pg_inherits ON inhrelid = root
    UNION SELECT 4, final FROM part WHERE level = 0
    UNION SELECT 5, confrelid::regclass::text FROM foreign_key
    UNION SELECT 6, twin FROM part WHERE level = 0) tables(place, name)
  GROUP BY name
  UNION ALL
  SELECT 7, format('ALTER SEQUENCE %s OWNER TO %s', name, relowner::regrole), NULL FROM owned_sequence
) locks ORDER BY place, statement
