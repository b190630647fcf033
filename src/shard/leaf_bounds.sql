-- For each partition of a table that is a leaf, a row for each level of partitioning above it,
-- from the leaf up: the key, the bound, and whether the key is just the shard column, compared and
-- hashed as the fleet's key function does it. $1: the table. $2: its shard column.
SELECT leaf.relid::oid, pg_get_partkeydef(p.partrelid), pg_get_expr(c.relpartbound, c.oid),
  p.partnatts = 1 AND EXISTS (
    SELECT FROM pg_attribute a, pg_opclass o
    WHERE (a.attrelid, a.attnum, a.attname) = (p.partrelid, p.partattrs[0], $2)
      AND a.atttypid = ANY ('{int2, int4, int8, text, varchar, uuid}'::regtype[])
      AND o.oid = p.partclass[0] AND o.opcdefault
      AND NOT EXISTS (SELECT FROM pg_collation WHERE oid = p.partcollation[0] AND NOT collisdeterministic))
FROM pg_partition_tree($1::regclass) leaf,
  pg_partition_ancestors(leaf.relid) WITH ORDINALITY up(relid, height)
JOIN pg_class c ON c.oid = up.relid JOIN pg_inherits i ON i.inhrelid = c.oid
JOIN pg_partitioned_table p ON p.partrelid = i.inhparent
WHERE leaf.isleaf ORDER BY 1, height
