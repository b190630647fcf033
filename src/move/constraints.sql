-- The constraints of a move's tables that replica mode does not check: foreign keys, and deferrable
-- unique and exclusion constraints. Gives the table's place in the list, the constraint's name and
-- definition, whether it only relates rows of one key, and a condition that a row `t` violates it.
-- $1: the tables. $2: their shard columns.
WITH listed AS (
  SELECT n - 1 AS n, to_regclass(name)::oid AS root, key
  FROM unnest($1::text[], $2::text[]) WITH ORDINALITY u(name, key, n)
), found AS (
  SELECT n, key, c.*, CASE WHEN c.conrelid <> root THEN format(
    't.tableoid IN (SELECT relid FROM pg_partition_tree(%s)) AND ', c.conrelid) END AS scope
  FROM listed JOIN pg_constraint c ON c.conparentid = 0 AND c.convalidated
    AND c.conrelid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(root)) || root)
)
SELECT c.n, c.conname, pg_get_constraintdef(c.oid),
  coalesce(bool_or(a.attname = c.key AND b.attname = parent.key), false),
  concat(c.scope, format('(%s) IS NOT NULL AND NOT EXISTS (SELECT FROM %s o WHERE %s)',
    string_agg(format('t.%I', a.attname), ', '), c.confrelid::regclass,
    string_agg(format('o.%I OPERATOR(%s.%s) t.%I', b.attname, p.oprnamespace::regnamespace,
                      p.oprname, a.attname), ' AND ')))
FROM found c CROSS JOIN unnest(c.conkey, c.confkey, c.conpfeqop) k(own, other, op)
JOIN pg_attribute a ON a.attrelid = c.conrelid AND a.attnum = k.own
JOIN pg_attribute b ON b.attrelid = c.confrelid AND b.attnum = k.other
JOIN pg_operator p ON p.oid = k.op
LEFT JOIN listed parent ON parent.root = c.confrelid
WHERE c.contype = 'f'
GROUP BY c.n, c.oid, c.conname, c.scope, c.confrelid
UNION ALL
-- Index expressions name their columns bare, so each side is worked out in a scope of its own.
SELECT c.n, c.conname, pg_get_constraintdef(c.oid),
  bool_or(k.expression = quote_ident(c.key) AND k.op = 'OPERATOR(pg_catalog.=)'),
  concat(c.scope, format(
    '%1$s AND EXISTS (SELECT FROM (SELECT %2$s) own, LATERAL (SELECT FROM %3$s o WHERE %1$s AND %4$s'
    ' AND (o.tableoid, o.ctid) <> (t.tableoid, t.ctid)) other)',
    coalesce(min(pg_get_expr(i.indpred, i.indrelid)), 'true'),
    string_agg(format('%s AS "own %s"', k.expression, k.place), ', '), c.conrelid::regclass,
    string_agg(format(CASE WHEN i.indnullsnotdistinct
                      THEN '((%1$s) %2$s "own %3$s" OR (%1$s) IS NULL AND "own %3$s" IS NULL)'
                      ELSE '(%1$s) %2$s "own %3$s"' END, k.expression, k.op, k.place), ' AND ')))
FROM found c JOIN pg_index i ON i.indexrelid = c.conindid, LATERAL (
  SELECT place, pg_get_indexdef(i.indexrelid, place, false) AS expression,
    coalesce((SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
              FROM pg_operator WHERE oid = coalesce(c.conexclop[place], (
                SELECT m.amopopr FROM pg_opclass l JOIN pg_amop m ON m.amopfamily = l.opcfamily
                WHERE l.oid = i.indclass[place - 1] AND m.amopstrategy = 3
                  AND m.amoplefttype = l.opcintype AND m.amoprighttype = l.opcintype))), '=') AS op
  FROM generate_series(1, i.indnkeyatts) place) k
WHERE c.contype IN ('u', 'p', 'x') AND c.condeferrable
GROUP BY c.n, c.oid, c.conname, c.scope, c.conrelid
