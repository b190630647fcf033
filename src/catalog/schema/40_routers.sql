CREATE TABLE ballast.router (
  name        text,
  -- One process of that name. Empty for an application that only calls acknowledge().
  instance    text,
  version     bigint NOT NULL,
  notice      bigint NOT NULL DEFAULT 0,
  -- Until then it may return unguarded results. NULL where it never takes a lease.
  lease_until timestamptz,
  seen_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
  PRIMARY KEY (name, instance)
) WITH (fillfactor = 50);

-- Keys of moving slices that routers saw being read, waiting for a double read.
CREATE UNLOGGED TABLE ballast.sampled_key (
  move bigint,
  key  text COLLATE "C",
  PRIMARY KEY (move, key)
);

CREATE FUNCTION ballast.acknowledge(router text, version bigint) RETURNS void
LANGUAGE sql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  INSERT INTO ballast.router (name, instance, version) VALUES ($1, '', $2)
  ON CONFLICT (name, instance) DO UPDATE SET version = $2, seen_at = clock_timestamp()
$$;
GRANT EXECUTE ON FUNCTION ballast.acknowledge TO PUBLIC;
