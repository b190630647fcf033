-- What the catalog makes of the key function. A rekey replaces these, so they must not rest on
-- position_of(), which a shard in the same database needs for its own fence.
CREATE OR REPLACE FUNCTION ballast.map_position(key {{key}}) RETURNS bigint
IMMUTABLE PARALLEL SAFE RETURN {{position}};

-- For a salted key, `salt` is the row's value in the second column.
CREATE OR REPLACE FUNCTION ballast.locate(key {{key}}, salt text DEFAULT NULL) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' SET timezone = 'UTC' AS $$
  SELECT coalesce(
    (SELECT x.owners[ballast.way_of(cardinality(x.owners), $2) + 1]
     FROM ballast.map_salt x JOIN ballast.fleet USING (version) WHERE x.key = $1::text COLLATE "C"),
    (SELECT p.shard FROM ballast.map_pin p WHERE p.key = $1::text COLLATE "C" AND p.until IS NULL),
    (SELECT s.shard FROM ballast.map_span s
     WHERE s.first <= ballast.map_position($1) AND s.until IS NULL ORDER BY s.first DESC LIMIT 1))
$$;
GRANT EXECUTE ON FUNCTION ballast.locate, ballast.map_position TO PUBLIC;
