-- Follows parts.sql. Each relation that the swap changes, in the order in which the application's
-- statements reach them: true and a table, or false and a statement that does nothing but lock.
-- LOCK TABLE on a view would lock all that it reads, and it cannot lock a sequence.
SELECT is_table, what FROM (
  SELECT 1, false, format('ALTER VIEW %s OWNER TO %s', oid::regclass, relowner::regrole) FROM reading_view
  UNION SELECT 2, true, polrelid::regclass::text FROM given, policy WHERE polrelid <> root
  UNION SELECT 2, true, conrelid::regclass::text FROM given, foreign_key WHERE conrelid <> root
  UNION SELECT 3, true, 'ONLY ' || inhparent::regclass FROM given JOIN pg_inherits ON inhrelid = root
  UNION SELECT 4, true, final FROM part WHERE level = 0
  UNION SELECT 5, true, confrelid::regclass::text FROM foreign_key
  UNION SELECT 6, false, format('ALTER SEQUENCE %s OWNER TO %s', name, relowner::regrole) FROM owned_sequence
) locks(place, is_table, what) ORDER BY place, what
