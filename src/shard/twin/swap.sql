-- Follows parts.sql. The statements that put the twin in the table's place, and those that finish
-- the work afterwards. Gives a Step's kind, object, table and statement.
-- The definitions that the server prints name the table, and by the time they run that is the twin.
, attic AS (
  SELECT quote_ident(workshop || '_old') AS attic FROM given
), carried_trigger AS (
  SELECT g.*, t.name AS table_name, t.level FROM part p JOIN tree t ON t.oid = p.old
  JOIN pg_trigger g ON g.tgrelid = t.oid AND NOT g.tgisinternal
  WHERE g.tgname !~ '^ballast_(queue|gate)_'
    AND NOT EXISTS (SELECT FROM pg_trigger o WHERE o.tgrelid = to_regclass(p.twin) AND o.tgname = g.tgname)
), statistics AS (
  SELECT s.* FROM tree t JOIN pg_statistic_ext s ON s.stxrelid = t.oid
), key_holder AS (
  -- Where each foreign key is added without a scan. Before version 18, a partitioned table takes
  -- none that is NOT VALID, but adopts those of its leaves once they are valid.
  SELECT k.oid, k.conname, k.convalidated, holder.*
  FROM given, foreign_key k JOIN pg_class c ON c.oid = k.conrelid, LATERAL (
    SELECT c.oid = root AND new_key IS NOT NULL AS anew, k.convalidated
      AND current_setting('server_version_num')::int < 180000
      AND (c.relkind = 'p' OR c.oid = root AND new_key IS NOT NULL) AS by_leaf) how, LATERAL (
    SELECT nspname, relname, by_leaf FROM part WHERE by_leaf AND anew AND key IS NULL
    UNION ALL
    SELECT n.nspname, l.relname, by_leaf FROM pg_class l JOIN pg_namespace n ON n.oid = l.relnamespace
    WHERE l.oid = ANY (CASE WHEN NOT by_leaf THEN ARRAY[c.oid] WHEN NOT anew THEN
      ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid) WHERE isleaf) END)) holder
), granted AS (
  SELECT 'TABLE' AS kind, p.final AS name, p.relowner, t.relacl, acldefault('r', p.relowner) AS usual
  FROM part p LEFT JOIN tree t ON t.oid = p.old
  UNION ALL
  SELECT 'SEQUENCE', name, relowner, relacl, acldefault('s', relowner) FROM owned_sequence WHERE of_identity
), by_default AS (
  -- A new relation gives these roles what the old one may not have given them.
  SELECT string_agg(DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, ', ') AS roles
  FROM (SELECT defaclacl FROM pg_default_acl WHERE defaclobjtype IN ('r', 'S')
        UNION ALL SELECT c.relacl FROM part JOIN pg_class c ON c.oid = to_regclass(twin)) l(acl), aclexplode(acl) a
), privilege AS (
  SELECT kind, name, NULL AS attname, a.*
  FROM by_default, granted, aclexplode(coalesce(relacl, usual)) a
  WHERE relacl IS NOT NULL OR roles IS NOT NULL
  UNION ALL
  SELECT 'TABLE', t.name, quote_ident(c.attname), a.*
  FROM tree t JOIN pg_attribute c ON c.attrelid = t.oid AND NOT c.attisdropped, aclexplode(c.attacl) a
  WHERE t.kept
), commented(classoid, objoid) AS (
  SELECT 'pg_class'::regclass, oid FROM tree WHERE kept
  UNION SELECT 'pg_class'::regclass, indexrelid FROM part_index
  UNION SELECT 'pg_class'::regclass, oid FROM owned_sequence WHERE of_identity
  UNION SELECT 'pg_constraint'::regclass, k.oid FROM part JOIN pg_constraint k ON k.conrelid = old
    WHERE k.contype NOT IN ('f', 't')
  UNION SELECT 'pg_trigger'::regclass, oid FROM carried_trigger
  UNION SELECT 'pg_policy'::regclass, oid FROM policy
  UNION SELECT 'pg_statistic_ext'::regclass, oid FROM statistics
), step(place, level, statement) AS (
  SELECT 1, 0, format('ALTER SEQUENCE %s OWNED BY NONE', name) FROM owned_sequence WHERE NOT of_identity
  UNION ALL
  SELECT 1, 0, format('DROP POLICY %I ON %s', polname, polrelid::regclass) FROM policy
  UNION ALL
  SELECT 1, 0, format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) FROM foreign_key
  UNION ALL
  SELECT 2, 0, format('CREATE SCHEMA %s', attic) FROM attic
  UNION ALL
  SELECT 3, 0, format('GRANT USAGE ON SCHEMA %s TO %s', attic, relowner::regrole) FROM attic, part WHERE level = 0
  UNION ALL
  SELECT 3, level, format('ALTER TABLE %s SET SCHEMA %s', name, attic) FROM attic, tree
  UNION ALL
  SELECT 4, level, format('ALTER TABLE %s SET SCHEMA %I', twin, nspname) FROM part
  UNION ALL
  SELECT 5, 0, format('ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s'
    ' START %s INCREMENT %s MINVALUE %s MAXVALUE %s CACHE %s %s);'
    ' SELECT setval(%4$L, last_value, is_called) FROM %11$s.%12$I',
    table_name, attname, CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, name,
    seqstart, seqincrement, seqmin, seqmax, seqcache, CASE WHEN seqcycle THEN 'CYCLE' END, attic, relname)
  FROM attic, owned_sequence s JOIN pg_sequence ON seqrelid = s.oid WHERE of_identity
  UNION ALL
  SELECT 5, 0, format('ALTER SEQUENCE %s OWNED BY %s.%I', name, table_name, attname)
  FROM owned_sequence WHERE NOT of_identity
  UNION ALL
  SELECT 6, 0, format('CREATE OR REPLACE VIEW %s%s AS %s', oid::regclass,
    ' WITH (' || array_to_string(reloptions, ', ') || ')', rtrim(pg_get_viewdef(oid), ';'))
  FROM reading_view
  UNION ALL
  -- Without CASCADE: whatever still depends on the old table stops the swap.
  SELECT 7, 0, format('DROP TABLE %1$s.%2$I; DROP SCHEMA %1$s', attic, relname) FROM attic, part WHERE level = 0
  UNION ALL
  SELECT 8, level, format('ALTER TABLE %s ADD CONSTRAINT %I %s', final, k.conname, pg_get_constraintdef(k.oid))
  FROM part JOIN pg_constraint k ON k.conrelid = old AND k.contype = 'c' AND NOT k.convalidated
  WHERE level = 0 OR k.coninhcount = 0
  UNION ALL
  SELECT 9, 0, format('ALTER TABLE %s ATTACH PARTITION %s %s; ALTER TABLE %2$s DROP CONSTRAINT "ballast bounds"',
    h.inhparent::regclass, final, bound)
  FROM part JOIN pg_inherits h ON h.inhrelid = old WHERE level = 0
  UNION ALL
  SELECT 10, level, format('ALTER TABLE %s REPLICA IDENTITY %s', final, CASE m.relreplident
    WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' ELSE format('USING INDEX %I', x.name) END)
  FROM part p JOIN pg_class m ON m.oid = p.model LEFT JOIN LATERAL (
    SELECT x.name FROM part_index x JOIN pg_index i ON i.indrelid = m.oid AND i.indisreplident
    WHERE x.twin = p.twin AND x.indexrelid IN (i.indexrelid, pg_partition_root(i.indexrelid))) x ON true
  WHERE m.relreplident IN ('f', 'n') OR x.name IS NOT NULL
  UNION ALL
  SELECT 11, level, pg_get_triggerdef(oid) FROM carried_trigger WHERE tgparentid = 0
  UNION ALL
  SELECT 12, level, format('ALTER TABLE %s %s TRIGGER %I', table_name, CASE tgenabled
    WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE' END, tgname)
  FROM carried_trigger g
  WHERE tgenabled <> coalesce((SELECT up.tgenabled FROM pg_trigger up WHERE up.oid = g.tgparentid), 'O')
  UNION ALL
  -- The actions of foreign keys run in the order of their creation.
  SELECT 13, oid::bigint, format('ALTER TABLE %I.%I ADD CONSTRAINT %I %s%s', nspname, relname, conname,
    pg_get_constraintdef(oid), CASE WHEN convalidated THEN ' NOT VALID' END)
  FROM key_holder
  UNION ALL
  SELECT 14, 0, format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, polrelid::regclass,
    CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
    CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
    (SELECT string_agg(CASE r WHEN 0 THEN 'PUBLIC' ELSE r::regrole::text END, ', ') FROM unnest(polroles) r),
    ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
  FROM policy
  UNION ALL
  -- A twin that an earlier release began has row security whatever its table has.
  SELECT 14, level, format('ALTER TABLE %s %s ROW LEVEL SECURITY', name, action)
  FROM tree, unnest(ARRAY[CASE WHEN relrowsecurity THEN 'ENABLE' WHEN level = 0 THEN 'DISABLE' END,
                          CASE WHEN relforcerowsecurity THEN 'FORCE' END]) action
  WHERE kept AND action IS NOT NULL
  UNION ALL
  SELECT 15, level, format('ALTER PUBLICATION %I ADD TABLE ONLY %s%s%s', p.pubname, t.name,
    (SELECT ' (' || string_agg(quote_ident(attname), ', ') || ')' FROM pg_attribute
     WHERE attrelid = t.oid AND attnum = ANY (r.prattrs)), ' WHERE (' || pg_get_expr(r.prqual, t.oid) || ')')
  FROM tree t JOIN pg_publication_rel r ON r.prrelid = t.oid JOIN pg_publication p ON p.oid = r.prpubid
  WHERE p.pubname !~ '^ballast_[0-9a-f]{8}_'
  UNION ALL
  SELECT 16, 0, format('%s; ALTER STATISTICS %s.%I OWNER TO %s; ALTER STATISTICS %2$s.%3$I SET STATISTICS %5$s',
    pg_get_statisticsobjdef(oid), stxnamespace::regnamespace, stxname, stxowner::regrole, coalesce(stxstattarget, -1))
  FROM statistics
  UNION ALL
  SELECT 17, 0, format('COMMENT ON %s %s IS %L', CASE WHEN d.objsubid > 0 THEN 'COLUMN'
    ELSE replace(replace(o.type, 'table constraint', 'constraint'), ' object', '') END, o.identity, d.description)
  FROM commented JOIN pg_description d USING (classoid, objoid), pg_identify_object(classoid, objoid, d.objsubid) o
  UNION ALL
  SELECT 18, 0, format('REVOKE ALL ON %s %s FROM %s', kind, name, concat_ws(', ', relowner::regrole, roles))
  FROM by_default, granted WHERE relacl IS NOT NULL OR roles IS NOT NULL
  UNION ALL
  SELECT 19, 0, format('GRANT %s ON %s %s TO %s%s', string_agg(concat(privilege_type, ' (' || attname || ')'), ', '),
    kind, name, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
  FROM privilege GROUP BY kind, name, grantee, is_grantable
), later(place, rank, object, nspname, relname, statement) AS (
  SELECT 20, 0, format('foreign key "%s"', conname), nspname, relname,
    format('ALTER TABLE %I.%I VALIDATE CONSTRAINT %I', nspname, relname, conname)
  FROM key_holder WHERE convalidated
  UNION ALL
  SELECT place, k.oid::bigint, format('foreign key "%s"', k.conname), n.nspname, c.relname, statement
  FROM foreign_key k JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (
    SELECT 21, format('ALTER TABLE %s ADD CONSTRAINT %I %s', c.oid::regclass, k.conname, pg_get_constraintdef(k.oid))
    WHERE NOT EXISTS (SELECT FROM key_holder h WHERE h.oid = k.oid AND NOT h.by_leaf)
    UNION ALL
    SELECT 22, format('COMMENT ON CONSTRAINT %I ON %s IS %L', k.conname, c.oid::regclass, text)
    FROM obj_description(k.oid, 'pg_constraint') text WHERE text IS NOT NULL) s(place, statement)
  UNION ALL
  SELECT 23, 0, 'its extended statistics', nspname, relname, format('ANALYZE %s', final)
  FROM part WHERE level = 0 AND EXISTS (SELECT FROM statistics)
)
SELECT kind, object, nspname, relname, statement FROM (
  SELECT place, level, 'swap' AS kind, '' AS object, '' AS nspname, '' AS relname, statement FROM step
  UNION ALL SELECT place, rank, 'rest', object, nspname, relname, statement FROM later) steps
ORDER BY place, level, statement COLLATE "C"
