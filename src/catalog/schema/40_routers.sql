CREATE TABLE ballast.router (
  name        text,
  -- One process of that name. Empty for an application that only calls acknowledge().
  instance    text,
  version     bigint NOT NULL,
  notice      bigint NOT NULL DEFAULT 0,
  -- Until then it may return unguarded results. NULL where it never takes a lease.
  lease_until timestamptz,
  seen_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
  -- Its application writes to both shards of a dual-write move.
  writes_both boolean NOT NULL DEFAULT false,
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

-- Records what a router has adopted, and extends its lease only if that is current. The row lock
-- orders this against a new notice: either the router learns of it, or the mover sees the lease.
CREATE FUNCTION ballast.renew_lease(router text, instance text, version bigint, notice bigint,
                                    seconds float8, writes_both boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
  current boolean := (SELECT f.version = $3 AND f.notice = $4 FROM ballast.fleet f FOR SHARE);
BEGIN
  INSERT INTO ballast.router AS r (name, instance, version, notice, writes_both, lease_until)
  VALUES ($1, $2, $3, $4, $6,
          CASE WHEN current THEN clock_timestamp() + make_interval(secs => $5) ELSE '-infinity' END)
  ON CONFLICT ON CONSTRAINT router_pkey DO UPDATE
  SET version = $3, notice = $4, seen_at = clock_timestamp(),
      lease_until = greatest(r.lease_until, excluded.lease_until);
  RETURN current;
END $$;
