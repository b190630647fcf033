-- Follows parts.sql. The statements that make the twin, in order: what it must have before the swap
-- because it costs time to add. Gives a Step's kind, object, table and statement.
, stored AS (
  SELECT p.*, concat(
    (SELECT format(' USING %I', amname) FROM pg_am WHERE oid = m.relam AND p.key IS NULL),
    (SELECT ' WITH (' || string_agg(format('%s = %L', option_name, option_value), ', ') || ')'
     FROM pg_options_to_table(m.reloptions || ARRAY(
       SELECT 'toast.' || unnest(reloptions) FROM pg_class WHERE oid = m.reltoastrelid))
     WHERE p.key IS NULL),
    (SELECT format(' TABLESPACE %I', spcname) FROM pg_tablespace WHERE oid = m.reltablespace)
  ) AS storage,
    -- A new partition that is read by name would escape its table's policies.
    CASE WHEN p.old IS NULL THEN (SELECT bool_or(relrowsecurity) FROM tree) ELSE m.relrowsecurity END AS secured,
    CASE WHEN p.old IS NULL THEN (SELECT bool_or(relforcerowsecurity) FROM tree) ELSE m.relforcerowsecurity END AS forced
  FROM part p JOIN pg_class m ON m.oid = p.model
), built AS (
  SELECT x.*, format('index "%s"', x.model_name) AS object,
    -- The rest of the definition, from USING on, and its last clause.
    substr(pg_get_indexdef(x.indexrelid), 1 + length(format('CREATE %sINDEX %I ON %s%s ',
      CASE WHEN x.indisunique THEN 'UNIQUE ' END, x.model_name,
      CASE WHEN t.relkind = 'p' THEN 'ONLY ' END, t.name))) AS method,
    coalesce(' WHERE ' || pg_get_expr(x.indpred, x.indrelid), '') AS predicate,
    (SELECT format(' TABLESPACE %I', spcname) FROM pg_tablespace WHERE oid = x.reltablespace) AS space,
    -- A constraint can adopt only a leaf's unique B-tree.
    x.backs IS NOT NULL AND (x.key IS NOT NULL OR x.indisexclusion) AS by_constraint,
    -- Rounds need these to find rows, and an exclusion constraint cannot be added beside them.
    x.key IS NULL AND (x.indisprimary OR x.indisexclusion OR 1 = row_number() OVER (
      PARTITION BY x.twin ORDER BY lookup DESC, x.indisreplident DESC, x.indisprimary DESC,
        x.indisunique DESC, x.name) AND lookup) AS early
  FROM given, part_index x JOIN tree t ON t.oid = x.indrelid, LATERAL (
    SELECT x.indpred IS NULL AND EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = x.indrelid
      AND a.attnum = x.indkey[0] AND a.attname = identity[1]) AS lookup) l
), step(place, level, kind, object, relname, statement) AS (
  SELECT DISTINCT 1, 0, 'table', 'its owner', '',
    format('GRANT USAGE, CREATE ON SCHEMA %I TO %s', workshop, relowner::regrole)
  FROM given, part
  UNION ALL
  SELECT 2, level, 'table', format('%s "%s"', CASE level WHEN 0 THEN 'table' ELSE 'partition' END, relname),
    relname, CASE WHEN old IS NULL
      THEN format('CREATE TABLE %s PARTITION OF %I.%I %s%s', twin, workshop, parent, bound, storage)
      ELSE format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING GENERATED INCLUDING STORAGE'
                  ' INCLUDING COMPRESSION)%s%s', twin, final, ' PARTITION BY ' || key, storage) END
      || format('; ALTER TABLE %s OWNER TO %s', twin, relowner::regrole)
      || CASE WHEN secured THEN format('; ALTER TABLE %s ENABLE ROW LEVEL SECURITY', twin) ELSE '' END
      || CASE WHEN forced THEN format('; ALTER TABLE %s FORCE ROW LEVEL SECURITY', twin) ELSE '' END
      -- A digest of what LIKE copies, so that a later change shows in these statements.
      || (SELECT format(' /* %s */', md5(string_agg(concat_ws(' ', a.attname, a.atttypid, a.atttypmod,
            a.attcollation, a.attnotnull, a.attstorage, a.attcompression, a.attgenerated,
            pg_get_expr(d.adbin, d.adrelid)), ', ' ORDER BY a.attnum)))
          FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
          WHERE a.attrelid = old AND a.attnum > 0 AND NOT a.attisdropped)
  FROM given, stored
  UNION ALL
  SELECT 3, level, 'table', format('constraint "%s"', k.conname), relname,
    format('ALTER TABLE %s ADD CONSTRAINT %I %s', twin, k.conname, pg_get_constraintdef(k.oid))
  FROM part JOIN pg_constraint k ON k.conrelid = old AND k.contype = 'c' AND k.convalidated
  UNION ALL
  SELECT 4, -level, 'table', format('partition "%s"', relname), relname,
    format('ALTER TABLE %I.%I ATTACH PARTITION %s %s', workshop, parent, twin, bound)
  FROM given, part WHERE old IS NOT NULL AND level > 0
  UNION ALL
  -- With this, the twin of a partition is attached without a scan.
  SELECT 4, 0, 'table', 'its bounds', relname, format('ALTER TABLE %s ADD CONSTRAINT "ballast bounds" CHECK (%s)',
    twin, coalesce(pg_get_partition_constraintdef(old), 'true'))
  FROM part WHERE level = 0 AND bound IS NOT NULL
  UNION ALL
  SELECT 5, level, 'table', format('column "%s"', a.attname), relname,
    format('ALTER TABLE ONLY %s ALTER COLUMN %I SET %s', twin, a.attname, setting)
  FROM part JOIN pg_attribute a ON a.attrelid = model AND a.attnum > 0 AND NOT a.attisdropped,
    unnest(ARRAY['STATISTICS ' || nullif(a.attstattarget, -1),
                 '(' || array_to_string(a.attoptions, ', ') || ')']) setting
  WHERE setting IS NOT NULL
  UNION ALL
  SELECT CASE WHEN early THEN 6 ELSE 8 END, level,
    CASE WHEN early THEN 'lookup' WHEN key IS NULL THEN 'index' ELSE 'rest' END, object,
    CASE WHEN early OR key IS NOT NULL THEN relname ELSE name END,
    CASE WHEN by_constraint
      THEN format('ALTER TABLE ONLY %s ADD CONSTRAINT %I %s', twin, name, pg_get_constraintdef(backs))
           || coalesce(format('; ALTER INDEX %I.%I SET', workshop, name) || space, '')
      ELSE format('CREATE %sINDEX %I ON ONLY %s %s%s%s', CASE WHEN indisunique THEN 'UNIQUE ' END,
                  name, twin, left(method, length(method) - length(predicate)), space, predicate) END
  FROM given, built
  UNION ALL
  SELECT CASE WHEN early THEN 7 ELSE 9 END, level, CASE WHEN early THEN 'lookup' ELSE 'rest' END,
    object, relname, format('ALTER TABLE %s ADD CONSTRAINT %I %s USING INDEX %2$I%4$s%5$s', twin, name,
      CASE WHEN indisprimary THEN 'PRIMARY KEY' ELSE 'UNIQUE' END,
      CASE WHEN k.condeferrable THEN ' DEFERRABLE' END,
      CASE WHEN k.condeferred THEN ' INITIALLY DEFERRED' END)
  FROM built JOIN pg_constraint k ON k.oid = backs WHERE NOT by_constraint
  UNION ALL
  SELECT 10, -level, 'rest', object, relname,
    format('ALTER INDEX %I.%I ATTACH PARTITION %1$I.%3$I', workshop, parent_index, name)
  FROM given, built WHERE parent_index IS NOT NULL
  UNION ALL
  SELECT 11, level, 'rest', object, relname, format('ALTER TABLE %s CLUSTER ON %I', twin, name)
  FROM built WHERE indisclustered AND key IS NULL
  UNION ALL
  SELECT 11, level, 'rest', object, relname, format('ALTER INDEX %I.%I ALTER COLUMN %s SET STATISTICS %s',
    workshop, name, a.attnum, a.attstattarget)
  FROM given, built JOIN pg_attribute a ON a.attrelid = indexrelid AND a.attstattarget >= 0
  UNION ALL
  SELECT 12, 0, 'rest', 'statistics of its expressions', relname, format('ANALYZE %s', twin)
  FROM part WHERE level = 0 AND EXISTS (SELECT FROM built WHERE indexprs IS NOT NULL)
)
SELECT kind, object, workshop, relname, statement FROM given, step
ORDER BY place, level, statement COLLATE "C"
