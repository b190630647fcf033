-- The start of every statement about a twin. Meant for search_path = pg_catalog, under which all
-- that the server prints is qualified.
-- $1: the table. $2: the twin's schema. $3: its partition key, or empty to keep the layout.
-- $4, $5: its partitions' names and bounds. $6: the columns that identify a row.
WITH given AS (
  SELECT $1::regclass::oid AS root, $2::text AS workshop, nullif($3::text, '') AS new_key,
    $4::text[] AS names, $5::text[] AS bounds, $6::text[] AS identity
), tree AS (
  -- The relations that are replaced. One that is `kept` gets a successor of the same name.
  SELECT c.*, t.level, t.parent, n.nspname, c.oid::regclass::text AS name,
    t.level = 0 OR new_key IS NULL AS kept
  FROM given, LATERAL (
    SELECT root AS relid, NULL::oid AS parent, 0 AS level
    UNION ALL SELECT relid, parentrelid, level FROM pg_partition_tree(root) WHERE level > 0) t
  JOIN pg_class c ON c.oid = t.relid JOIN pg_namespace n ON n.oid = c.relnamespace
), unnamed_part AS (
  SELECT t.oid AS old, t.oid AS model, t.level, t.relname::text, t.nspname, t.relowner,
    (SELECT p.relname FROM pg_class p WHERE p.oid = t.parent) AS parent,
    pg_get_expr(t.relpartbound, t.oid) AS bound, coalesce(new_key, pg_get_partkeydef(t.oid)) AS key
  FROM given, tree t WHERE t.kept
  UNION ALL
  SELECT NULL, coalesce((SELECT min(oid) FROM tree WHERE relkind = 'r'), root), 1, u.name,
    t.nspname, t.relowner, t.relname, u.bound, NULL
  FROM given, tree t, unnest(names, bounds) u(name, bound) WHERE t.level = 0
), part AS (
  -- The relations of the twin. Each is stored like its `model`. Only a leaf has no `key`.
  SELECT p.*, format('%I.%I', workshop, relname) AS twin, format('%I.%I', nspname, relname) AS final
  FROM given, unnamed_part p
), part_index AS (
  SELECT p.*, i.*, x.reltablespace, x.relname AS model_name, k.oid AS backs, k.contype,
    CASE WHEN p.old IS NOT NULL THEN x.relname::text
         WHEN octet_length(derived) <= 63 THEN derived
         ELSE left(derived, 11) || '_' || left(md5(derived), 16) END AS name,
    CASE WHEN p.old IS NULL THEN x.relname WHEN p.level > 0 THEN (
      SELECT c.relname FROM pg_inherits h JOIN pg_class c ON c.oid = h.inhparent
      WHERE h.inhrelid = x.oid) END AS parent_index
  FROM given, part p JOIN pg_index i ON true JOIN pg_class x ON x.oid = i.indexrelid
  LEFT JOIN pg_constraint k ON (k.conrelid, k.conindid) = (i.indrelid, i.indexrelid)
    AND k.contype IN ('p', 'u', 'x'),
  LATERAL (SELECT p.relname || CASE WHEN starts_with(x.relname, p.parent || '_')
    THEN substr(x.relname, length(p.parent) + 1) ELSE '_' || x.relname END AS derived) d
  WHERE i.indrelid = coalesce(p.old, root)
), owned_sequence AS (
  SELECT s.*, s.oid::regclass::text AS name, t.name AS table_name, a.attname, a.attidentity,
    d.deptype = 'i' AS of_identity
  FROM tree t JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, t.oid)
    AND d.classid = 'pg_class'::regclass AND d.deptype IN ('a', 'i')
  JOIN pg_class s ON s.oid = d.objid AND s.relkind = 'S'
  JOIN pg_attribute a ON (a.attrelid, a.attnum) = (t.oid, d.refobjsubid) WHERE t.kept
), dependent AS (
  SELECT DISTINCT d.classid, d.objid FROM tree t
  JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, t.oid) WHERE t.kept
), reading_view AS (
  SELECT v.*, r.oid AS rule
  FROM dependent d JOIN pg_rewrite r ON (d.classid, d.objid) = ('pg_rewrite'::regclass, r.oid)
  JOIN pg_class v ON v.oid = r.ev_class
  WHERE r.rulename = '_RETURN' AND v.relkind = 'v' AND v.relpersistence <> 't'
), policy AS (
  -- The table's own, and those of other tables that read it.
  SELECT p.* FROM dependent d JOIN pg_policy p ON (d.classid, d.objid) = ('pg_policy'::regclass, p.oid)
), foreign_key AS (
  SELECT k.*
  FROM dependent d JOIN pg_constraint k ON (d.classid, d.objid) = ('pg_constraint'::regclass, k.oid)
  WHERE k.contype = 'f' AND k.conparentid = 0
)
