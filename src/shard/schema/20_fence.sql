-- The fence (I1). It rests on three functions that ballast rewrites as moves come and go, because
-- a function's body, unlike a row, is current even for an old snapshot:
--   unsettled(key)   false if the key is owned here and in no move
--   departures(key)  the fenced moves that take the key away from here
--   destination(id)  the target of such a move
-- Each such move has a sequence, departure_ID. It is 0 until the slice is given up, and then the
-- number of the map version that gives it away.

-- Whether this shard owned the key as of the caller's snapshot, and so whether the rows that the
-- snapshot shows for it are the real ones.
CREATE FUNCTION ballast.owns(key {{key}}) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  -- A row without a key never moves, so it belongs where it is.
  RETURN (SELECT coalesce((SELECT p.owner = s.name FROM ballast.pin p WHERE p.key = $1),
                          ballast.position_of($1) <@ s.owned, true)
          FROM ballast.shard s);
END $$;

CREATE FUNCTION ballast.refuse(key {{key}}, owner text, version bigint) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
  s ballast.shard;
BEGIN
  SELECT * INTO s FROM ballast.shard;
  owner := coalesce(owner,
    (SELECT p.owner FROM ballast.pin p WHERE p.key = $1),
    (SELECT p.name FROM ballast.peer p WHERE ballast.position_of($1) <@ p.owned LIMIT 1));
  RAISE EXCEPTION 'shard "%" does not own key %', s.name, $1 USING ERRCODE = 'BA001',
    DETAIL = CASE WHEN owner NOT IN ('', s.name)
      THEN format('Shard "%s" owns it in map version %s.', owner, coalesce(version, s.version))
      ELSE format('Its owner changed after this transaction''s snapshot or map version %s.',
                  s.version) END,
    HINT = 'Reload the map, and run the transaction again on the owner.';
END $$;

-- Raises BA001 unless this shard owns the key, and keeps it so until the transaction ends.
-- STABLE, so that it judges the snapshot of the statement that calls it.
CREATE FUNCTION ballast.guard(key {{key}}) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  -- First, since its lock on ballast.shard makes a new move wait for this transaction.
  owned boolean := ballast.owns(key);
  departure bigint;
  left_at bigint;
  seen boolean;
BEGIN
  FOREACH departure IN ARRAY ballast.departures(key) LOOP
    PERFORM pg_advisory_xact_lock_shared(1650551916, departure::integer);
    left_at := pg_sequence_last_value(('ballast.departure_' || departure)::regclass);
    seen := EXISTS (SELECT FROM ballast.transfer t WHERE t.move = departure AND t.switched);
    IF left_at = 0 THEN
      -- Seen switched, yet open: the cutover was undone while this statement waited.
      owned := owned OR seen;
    ELSIF NOT (seen AND owned) THEN
      -- Seen and owned means that a later move brought the key back.
      PERFORM ballast.refuse(key, ballast.destination(departure), left_at);
    END IF;
  END LOOP;
  IF NOT owned THEN PERFORM ballast.refuse(key, NULL, NULL); END IF;
  RETURN true;
END $$;

-- For a statement that names no key: raises BA001 unless, as of the caller's snapshot, this shard
-- owns just what the map with this stamp gives it.
CREATE FUNCTION ballast.guard_map(stamp bigint) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM ballast.shard s WHERE s.stamp = $1) THEN
    RAISE EXCEPTION 'this shard and the caller follow different maps' USING ERRCODE = 'BA001',
      HINT = 'Reload the map, and run the transaction again.';
  END IF;
  RETURN true;
END $$;

-- Takes a move's lock before any row lock. Armed only when hot rows starve a cutover.
CREATE FUNCTION ballast.enter_gate() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_catalog.pg_advisory_xact_lock_shared(1650551916, TG_ARGV[0]::integer);
  RETURN NULL;
END $$;

CREATE FUNCTION ballast.refuse_truncate() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  running bigint := (SELECT min(move) FROM ballast.transfer WHERE fenced AND NOT switched);
BEGIN
  IF running IS NOT NULL THEN
    RAISE EXCEPTION 'cannot truncate "%" while move % copies its rows', TG_TABLE_NAME, running
      USING ERRCODE = 'object_in_use', HINT = 'Wait for the move to switch, or abort it.';
  END IF;
  RETURN NULL;
END $$;

GRANT EXECUTE ON FUNCTION ballast.owns, ballast.guard, ballast.guard_map TO PUBLIC;
