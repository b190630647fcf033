-- Follows parts.sql. All that the swap would lose or break: a problem and its remedy.
, doomed(classid, objid) AS (
  SELECT 'pg_class'::regclass, oid FROM tree
  UNION ALL SELECT 'pg_type'::regclass, unnest(ARRAY[y.oid, y.typarray]) FROM tree t JOIN pg_type y ON y.oid = t.reltype
  UNION ALL SELECT 'pg_class'::regclass, i.indexrelid FROM tree t JOIN pg_index i ON i.indrelid = t.oid
  UNION ALL SELECT 'pg_constraint'::regclass, k.oid FROM tree t JOIN pg_constraint k ON k.conrelid = t.oid
  UNION ALL SELECT 'pg_class'::regclass, oid FROM owned_sequence WHERE of_identity
), carried(classid, objid) AS (
  SELECT 'pg_class'::regclass, oid FROM tree
  UNION ALL SELECT 'pg_class'::regclass, oid FROM owned_sequence
  UNION ALL SELECT 'pg_class'::regclass, x.oid FROM tree t JOIN pg_index i ON i.indrelid = t.oid
    JOIN pg_class x ON x.oid = i.indexrelid WHERE t.kept OR x.relispartition
  UNION ALL SELECT 'pg_constraint'::regclass, k.oid FROM tree t JOIN pg_constraint k ON k.conrelid = t.oid
    WHERE t.kept OR k.coninhcount > 0 OR k.conparentid <> 0 OR k.contype = 't'
  UNION ALL SELECT 'pg_constraint'::regclass, oid FROM foreign_key
  UNION ALL SELECT 'pg_attrdef'::regclass, d.oid FROM tree t JOIN pg_attrdef d ON d.adrelid = t.oid
  UNION ALL SELECT 'pg_trigger'::regclass, g.oid FROM tree t JOIN pg_trigger g ON g.tgrelid = t.oid
    WHERE t.kept OR g.tgparentid <> 0 OR g.tgname = 'Ballast_truncate'
  UNION ALL SELECT 'pg_rewrite'::regclass, rule FROM reading_view
  UNION ALL SELECT classid, objid FROM dependent
    WHERE classid IN ('pg_policy'::regclass, 'pg_statistic_ext'::regclass, 'pg_publication_rel'::regclass)
), publication AS (
  SELECT p.* FROM pg_publication p WHERE p.pubname !~ '^ballast_[0-9a-f]{8}_' AND EXISTS (
    SELECT FROM pg_get_publication_tables(p.pubname::text) l JOIN tree t ON t.oid = l.relid)
), altered(classid, objid, owner) AS (
  SELECT 'pg_class'::regclass, c.oid, c.relowner FROM pg_class c WHERE c.oid = ANY (ARRAY(
    SELECT oid FROM tree UNION ALL SELECT oid FROM reading_view UNION ALL SELECT polrelid FROM policy
    UNION ALL SELECT unnest(ARRAY[conrelid, confrelid]) FROM foreign_key))
  UNION SELECT 'pg_publication'::regclass, p.oid, p.pubowner FROM tree t
    JOIN pg_publication_rel r ON r.prrelid = t.oid JOIN pg_publication p ON p.oid = r.prpubid
  UNION SELECT 'pg_statistic_ext'::regclass, s.oid, s.stxowner FROM tree t JOIN pg_statistic_ext s ON s.stxrelid = t.oid
), obstacle(problem, remedy) AS (
  SELECT format('%s depends on it, and cannot be carried over',
    regexp_replace(pg_describe_object(d.classid, d.objid, d.objsubid), '^rule _RETURN on ', '')),
    'Drop that first, and create it again afterwards.'
  FROM doomed o JOIN pg_depend d ON (d.refclassid, d.refobjid) = (o.classid, o.objid)
  WHERE d.deptype IN ('n', 'a', 'x')
    AND ((d.classid, d.objid) NOT IN (SELECT * FROM carried)
      OR d.classid IN ('pg_rewrite'::regclass, 'pg_policy'::regclass) AND d.refobjid IN (SELECT oid FROM tree WHERE NOT kept))
    -- These come and go with a foreign key.
    AND NOT EXISTS (SELECT FROM pg_constraint k WHERE (d.classid, d.objid) = ('pg_constraint'::regclass, k.oid) AND k.conparentid <> 0)
    AND NOT EXISTS (SELECT FROM pg_trigger g WHERE (d.classid, d.objid) = ('pg_trigger'::regclass, g.oid) AND g.tgisinternal)
  UNION
  SELECT format('it is part of %s', pg_describe_object(d.refclassid, d.refobjid, 0)), 'Take it out of that first.'
  FROM tree t JOIN pg_depend d ON (d.classid, d.objid) = ('pg_class'::regclass, t.oid)
  WHERE d.deptype = 'e' OR d.refclassid = 'pg_type'::regclass AND d.refobjid = t.reloftype
  UNION
  SELECT format('subscription "%s" writes to it', s.subname), 'Take the table out of that subscription first.'
  FROM tree t JOIN pg_subscription_rel r ON r.srrelid = t.oid JOIN pg_subscription s ON s.oid = r.srsubid
  UNION
  SELECT format('%s has a security label of "%s"', t.name, l.provider), 'Remove the label, and set it again afterwards.'
  FROM tree t JOIN pg_seclabel l ON (l.classoid, l.objoid) = ('pg_class'::regclass, t.oid)
  UNION
  SELECT format('publication "%s" is FOR ALL TABLES, so it would send the new copy''s rows as well', pubname),
    'Publish by schema or by table instead.'
  FROM publication WHERE puballtables
  UNION
  SELECT format('publication "%s" would send its rows under the names of the new partitions', pubname),
    format('ALTER PUBLICATION %I SET (publish_via_partition_root = true);', pubname)
  FROM given, publication WHERE new_key IS NOT NULL AND NOT pubviaroot AND NOT puballtables
  UNION
  SELECT format('role %s does not own %s, which must be changed too', current_user, pg_describe_object(classid, objid, 0)),
    format('Give it an owner of which role %s is a member, or drop it for now.', current_user)
  FROM altered WHERE NOT pg_has_role(owner, 'USAGE')
  UNION
  SELECT format('role %s may not create tables in schema "%s"', current_user, nspname),
    format('GRANT CREATE ON SCHEMA %I TO %I;', nspname, current_user)
  FROM part WHERE NOT has_schema_privilege(nspname::text, 'CREATE')
  UNION
  SELECT format('role %s has passed on a privilege on %s, which only that role could grant again', a.grantor::regrole, t.name),
    'Grant it as the table''s owner instead.'
  FROM tree t, LATERAL (SELECT t.relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = t.oid) l(acl),
    aclexplode(acl) a
  WHERE t.kept AND a.grantor <> t.relowner
  UNION
  -- A move leaves a row without a key where it is, but a twin must get every row.
  SELECT format('column "%s" identifies its rows and may be NULL, so changes of such a row could not be followed', a.attname),
    'Make the column NOT NULL, or give the table a primary key.'
  FROM given JOIN pg_attribute a ON a.attrelid = root AND a.attname = ANY (identity) AND NOT a.attnotnull
  UNION
  SELECT format('partition %s differs from its table in %s, which the new partitions would not', t.name, difference),
    'Make the two alike first.'
  FROM given, tree t, LATERAL (
    SELECT format('whether trigger "%s" is enabled', g.tgname) FROM pg_trigger g JOIN pg_trigger up ON up.oid = g.tgparentid
    WHERE g.tgrelid = t.oid AND g.tgenabled <> up.tgenabled AND g.tgname !~* '^ballast_'
    UNION ALL
    SELECT format('whether column "%s" may be NULL', a.attname) FROM pg_attribute a JOIN pg_attribute up USING (attname)
    WHERE a.attrelid = t.oid AND up.attrelid = root AND a.attnotnull AND NOT up.attnotnull) d(difference)
  WHERE NOT t.kept
  UNION
  SELECT format('index "%s" is not valid', model_name), 'Finish it, or drop it.' FROM part_index WHERE NOT indisvalid
  UNION
  SELECT format('constraint "%s" is NOT VALID, and cannot be carried over like that', k.conname),
    format('ALTER TABLE %s VALIDATE CONSTRAINT %I;', t.name, k.conname)
  FROM given, tree t JOIN pg_constraint k ON k.conrelid = t.oid AND NOT k.convalidated AND k.conparentid = 0
  WHERE k.contype = 'n' OR k.contype = 'c' AND k.connoinherit AND new_key IS NOT NULL
    OR k.contype = 'f' AND new_key IS NOT NULL AND current_setting('server_version_num')::int < 180000
  UNION
  -- Until it is validated, each leaf holds such a key alone, and its action stays within that leaf.
  SELECT format('the action of foreign key "%s" can move a row of %s to another partition, which would fail just after the swap', k.conname, k.conrelid::regclass),
    'Use NO ACTION for that key meanwhile, or PostgreSQL 18.'
  FROM given, foreign_key k JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey)
  WHERE current_setting('server_version_num')::int < 180000
    AND (k.confupdtype IN ('c', 'n', 'd') OR k.confdeltype IN ('n', 'd'))
    AND CASE WHEN k.conrelid = root AND new_key IS NOT NULL
      THEN substr(new_key, strpos(new_key, '(')) = '("' || replace(a.attname, '"', '""') || '")'
      ELSE EXISTS (
        SELECT FROM pg_partition_tree(k.conrelid) JOIN pg_partitioned_table p ON p.partrelid = relid
        JOIN pg_attribute b ON (b.attrelid, b.attname) = (p.partrelid, a.attname)
        WHERE b.attnum = ANY (p.partattrs) OR p.partexprs IS NOT NULL) END
  UNION
  SELECT format('row trigger "%s" has a transition table, which a partitioned table cannot have', g.tgname),
    'Make it a statement trigger.'
  FROM given JOIN pg_trigger g ON g.tgrelid = root
  WHERE new_key IS NOT NULL AND g.tgtype & 1 = 1 AND coalesce(g.tgoldtable, g.tgnewtable) IS NOT NULL
  UNION
  -- 7: for each row, before, insert.
  SELECT format('trigger "%s" sets the partition column "%s" of a new row, which would make the insert fail', g.tgname, a.attname),
    'Use a default instead, or partition by another column.'
  FROM given JOIN pg_trigger g ON g.tgrelid = root AND g.tgtype & 7 = 7 JOIN pg_proc f ON f.oid = g.tgfoid
  JOIN pg_attribute a ON a.attrelid = root,
    regexp_matches(f.prosrc, '(?:(?:;|\n|\m(?:begin|then|else|loop))\s*new\.("[^"]+"|\w+)\s*:?=|\minto\s+new\.("[^"]+"|\w+))', 'gi') assigned
  WHERE substr(new_key, strpos(new_key, '(')) = '("' || replace(a.attname, '"', '""') || '")'
    AND lower(trim('"' FROM coalesce(assigned[1], assigned[2]))) = lower(a.attname)
  UNION
  SELECT format('the name "%s" is taken by %s', c.relname, pg_describe_object('pg_class'::regclass, c.oid, 0)), 'Rename that first.'
  FROM (SELECT nspname, relname FROM part WHERE old IS NULL
        UNION ALL SELECT nspname, name FROM part_index WHERE old IS NULL) wanted(nspname, name)
  JOIN pg_namespace n USING (nspname) JOIN pg_class c ON (c.relname, c.relnamespace) = (wanted.name::name, n.oid)
  WHERE ('pg_class'::regclass, c.oid) NOT IN (SELECT * FROM doomed)
)
SELECT problem, remedy FROM obstacle ORDER BY 1
