-- The fence (I1). It rests on functions that ballast rewrites as moves come and go, because
-- a function's body, unlike a row, is current even for an old snapshot:
--   unsettled(key)   false if the key is owned here and in no move
--   update_unsettled(old_key, new_key)
--                    the same for both keys, and false in a mover's session
--   salted(key)      whether its rows have to be told apart by a second column
--   shared(key)      whether a dual-write move lets both of its shards take writes for it
--   departures(key)  the fenced moves that take the key, or one way of it, away from here
--   destination(id)  the target of such a move
-- Each such move has a sequence, departure_ID, which is read outside MVCC. It holds 0, or the id of
-- the transaction that gives the slice up, and counts unless that one rolled back. (Making the
-- sequence itself transactional would drop a file, and so scan all of shared_buffers, in the
-- pause.) departure_ID_version holds the map version, for the error message.

-- Whether this shard owned one way of the key, as of the caller's snapshot. Where the key is not
-- salted like that, the answer is for all of it, and NULL if that is only partly here.
CREATE FUNCTION ballast.holds(key {{key}}, column_name text, ways integer, way integer)
RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
  RETURN (
    SELECT CASE WHEN (x.column_name, x.ways) = ($2, $3) THEN $4 = ANY (x.owned)
      WHEN x.key IS NOT NULL THEN CASE cardinality(x.owned) WHEN 0 THEN false WHEN x.ways THEN true END
      -- A row without a key never moves, so it belongs where it is.
      ELSE coalesce((SELECT p.owner = s.name FROM ballast.pin p WHERE p.key = $1),
                    ballast.position_of($1) <@ s.owned, true) END
    FROM ballast.shard s LEFT JOIN ballast.salt x ON x.key = $1);
END $$;

-- Whether the rows that the caller's snapshot shows for the key are the real ones.
CREATE FUNCTION ballast.owns(key {{key}}) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  owned boolean := ballast.holds(key, NULL, NULL, NULL);
BEGIN
  IF owned IS NULL THEN
    RAISE EXCEPTION 'key % is salted, and this shard owns only some of its rows', key
      USING ERRCODE = 'feature_not_supported', HINT = 'Pass the row too: ballast.owns(t.key, t).';
  END IF;
  RETURN owned;
END $$;

-- The same for one row, which also serves a salted key.
CREATE FUNCTION ballast.owns(key {{key}}, "row" record) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  x ballast.salt;
BEGIN
  SELECT * INTO x FROM ballast.salt s WHERE s.key = $1;
  IF NOT FOUND THEN RETURN ballast.holds(key, NULL, NULL, NULL); END IF;
  RETURN ballast.way_of(x.ways, to_jsonb("row") ->> x.column_name) = ANY (x.owned);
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

-- Raises BA001 unless this shard owns the key, or the way of it that is named, and keeps it so
-- until the transaction ends.
-- STABLE, so that it judges the snapshot of the statement that calls it.
CREATE FUNCTION ballast.guard(key {{key}}, column_name text DEFAULT NULL,
                              ways integer DEFAULT NULL, way integer DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  -- First, since its lock on ballast.shard makes a new move wait for this transaction.
  owned boolean := ballast.holds(key, column_name, ways, way) IS TRUE;
  departure bigint;
  leaver bigint;
  seen boolean;
BEGIN
  IF ballast.shared(key) THEN RETURN true; END IF;
  FOREACH departure IN ARRAY ballast.departures(key, column_name, ways, way) LOOP
    PERFORM pg_advisory_xact_lock_shared(1650551916, departure::integer);
    leaver := pg_sequence_last_value(('ballast.departure_' || departure)::regclass);
    seen := EXISTS (SELECT FROM ballast.transfer t WHERE t.move = departure AND t.switched);
    IF leaver = 0 OR pg_xact_status(nullif(leaver, 0)::text::xid8) = 'aborted' THEN
      -- Seen switched, yet open: the cutover was undone while this statement waited.
      owned := owned OR seen;
    ELSIF NOT (seen AND owned) THEN
      -- Seen and owned means that a later move brought the key back.
      PERFORM ballast.refuse(key, ballast.destination(departure),
        pg_sequence_last_value(format('ballast.departure_%s_version', departure)::regclass));
    END IF;
  END LOOP;
  IF NOT owned THEN PERFORM ballast.refuse(key, NULL, NULL); END IF;
  RETURN true;
END $$;

-- What the fence calls for a row of a salted key.
CREATE FUNCTION ballast.guard_row(key {{key}}, "row" record) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  x ballast.salt;
BEGIN
  SELECT * INTO x FROM ballast.salt s WHERE s.key = $1;
  RETURN ballast.guard(key, x.column_name, x.ways,
                       ballast.way_of(x.ways, to_jsonb("row") ->> x.column_name));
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
  IF running IS NOT NULL AND current_setting('ballast.mover', true) IS DISTINCT FROM 'on' THEN
    RAISE EXCEPTION 'cannot truncate "%" while move % copies its rows', TG_TABLE_NAME, running
      USING ERRCODE = 'object_in_use', HINT = 'Wait for the move to switch, or abort it.';
  END IF;
  RETURN NULL;
END $$;

GRANT EXECUTE ON FUNCTION ballast.owns({{key}}), ballast.owns({{key}}, record), ballast.guard,
  ballast.guard_row, ballast.guard_map TO PUBLIC;
