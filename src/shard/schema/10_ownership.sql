-- What a shard knows. {{key}} stands for the key's type.

CREATE TABLE ballast.shard (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  format   integer NOT NULL,
  fleet    text    NOT NULL,
  name     text    NOT NULL,
  owned    int8multirange NOT NULL,
  -- Equals this shard's stamp in the map when both know of the same moves.
  stamp    bigint  NOT NULL,
  -- The latest map version that it has heard of.
  version  bigint  NOT NULL
);

-- The pins that this shard owns, and those inside its ranges that others own.
CREATE TABLE ballast.pin (
  key   {{key}} PRIMARY KEY,
  owner text NOT NULL
);

-- The salted keys of which this shard owns, or has owned, some ways. It overrides a pin.
CREATE TABLE ballast.salt (
  key         {{key}} PRIMARY KEY,
  column_name text    NOT NULL,
  ways        integer NOT NULL,
  owned       integer[] NOT NULL
);

-- Who owned the other ranges when this shard last heard. Only for error messages.
CREATE TABLE ballast.peer (
  name  text PRIMARY KEY,
  owned int8multirange NOT NULL
);

-- This shard's side of a move.
CREATE TABLE ballast.transfer (
  move        bigint PRIMARY KEY,
  outbound    boolean NOT NULL,
  peer        text    NOT NULL,
  ranges      int8multirange NOT NULL,
  keys        text[]  NOT NULL,
  except_keys text[]  NOT NULL,
  -- In place of those, ways of a salted key: the key, its column, how many ways, and which move.
  ways        text[]  NOT NULL,
  claim       bigint  NOT NULL,
  -- Ownership has left, or arrived.
  switched    boolean NOT NULL DEFAULT false,
  switch_xid  xid8,
  -- The slice's rows are not settled: the move runs, or a snapshot from before its switch does.
  fenced      boolean NOT NULL DEFAULT false,
  -- The application writes the slice to both shards, so the fence lets it through.
  shared      boolean NOT NULL DEFAULT false,
  seal        text    NOT NULL DEFAULT '',
  -- Those of its keys that had no pin here before the switch.
  new_pins    text[]  NOT NULL DEFAULT '{}',
  -- On the source, the leaf tables that existed at the switch.
  leaves      oid[]   NOT NULL DEFAULT '{}'
);

-- On a target: how far it has followed the source. Written with the rows that it describes.
CREATE TABLE ballast.follower (
  move          bigint PRIMARY KEY REFERENCES ballast.transfer,
  -- Names one unbroken stretch of capture.
  capture       text    NOT NULL DEFAULT '',
  -- The changes before this position in the source's WAL are here.
  applied       pg_lsn  NOT NULL DEFAULT '0/0',
  -- Each side's tables, files and timeline as last seen.
  source_layout text    NOT NULL,
  target_layout text    NOT NULL,
  -- The columns that name and order each table's rows. Bounds and queues depend on them.
  identities    text    NOT NULL,
  -- The tables that may differ from the source until they are reconciled.
  unsure        text[]  NOT NULL DEFAULT '{}',
  rows_repaired bigint  NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

-- On a target: how far the copy has come. Chunks commit in order, each with this row.
CREATE TABLE ballast.copied (
  move       bigint REFERENCES ballast.follower ON DELETE CASCADE,
  table_name text,
  -- One leaf table of the source, copied by pages; or 0, for a table copied by row identity.
  leaf       oid,
  -- The first page not yet copied, or the last identity that was. Empty once all is copied.
  bound      text[] NOT NULL,
  rows       bigint NOT NULL,
  bytes      bigint NOT NULL,
  PRIMARY KEY (move, table_name, leaf)
) WITH (fillfactor = 50);

-- Every transaction of a move starts here (I4). A new claim waits for the row lock.
-- With `switched` NULL, either state will do.
CREATE FUNCTION ballast.check_claim(move bigint, claim bigint, switched boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  held ballast.transfer;
BEGIN
  SELECT * INTO held FROM ballast.transfer t WHERE t.move = $1 FOR SHARE;
  IF held.claim IS DISTINCT FROM $2 THEN
    RAISE EXCEPTION 'another worker has taken over move %', $1 USING ERRCODE = 'BA002';
  ELSIF held.switched <> $3 THEN
    RAISE EXCEPTION 'move % has % here', $1,
      CASE WHEN $3 THEN 'not switched' ELSE 'already switched' END USING ERRCODE = 'BA003';
  END IF;
END $$;

-- The same, for a transaction that changes a user's rows: none of the slice may be owned here.
CREATE FUNCTION ballast.check_unowned(ranges int8multirange, keys {{key}}[], except_keys {{key}}[],
                                      ways text[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM ballast.shard s WHERE s.owned && $1)
     OR EXISTS (SELECT FROM unnest($2) key WHERE ballast.owns(key))
     OR EXISTS (SELECT FROM unnest($4[4:]::integer[]) way
                WHERE ballast.holds($4[1]::{{key}}, $4[2], $4[3]::integer, way) IS NOT FALSE)
     OR (NOT isempty($1) AND EXISTS (
           SELECT p.key FROM ballast.pin p, ballast.shard s
           WHERE p.owner = s.name AND ballast.position_of(p.key) <@ $1
           EXCEPT SELECT unnest($3))) THEN
    RAISE EXCEPTION 'it owns rows that a move was about to change' USING ERRCODE = 'BA003';
  END IF;
END $$;

-- Chunks commit without waiting for the disk, so a crash may have lost the one before this.
CREATE FUNCTION ballast.check_copied(move bigint, table_name text, leaf oid, bound text[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM ballast.copied c
                 WHERE (c.move, c.table_name, c.leaf, c.bound) = ($1, $2, $3, $4)) THEN
    RAISE EXCEPTION 'it has lost a chunk of move %', $1 USING ERRCODE = 'serialization_failure';
  END IF;
END $$;

-- Gives up or takes a move's slice, or undoes giving it up. Safe to call again.
CREATE FUNCTION ballast.switch(move bigint, switched boolean, stamp bigint, version bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  t ballast.transfer;
  me text;
  gaining boolean;
BEGIN
  UPDATE ballast.transfer x SET switched = $2, switch_xid = pg_current_xact_id(), fenced = true
  WHERE x.move = $1 AND x.switched <> $2 RETURNING * INTO t;
  IF NOT FOUND THEN RETURN; END IF;
  gaining := t.outbound <> $2;
  UPDATE ballast.shard s
  SET owned = CASE WHEN gaining THEN s.owned + t.ranges ELSE s.owned - t.ranges END,
      stamp = s.stamp # $3, version = greatest(s.version, CASE WHEN NOT t.outbound THEN $4 END)
  RETURNING s.name INTO me;
  IF cardinality(t.ways) > 0 THEN
    UPDATE ballast.salt x SET owned = ARRAY(
      SELECT way FROM generate_series(0, x.ways - 1) way
      WHERE CASE WHEN way = ANY (t.ways[4:]::integer[]) THEN gaining ELSE way = ANY (x.owned) END)
    WHERE x.key = t.ways[1]::{{key}};
  END IF;
  IF cardinality(t.keys) > 0 THEN
    DELETE FROM ballast.salt x WHERE x.key = ANY (t.keys::{{key}}[]);
    UPDATE ballast.transfer x SET new_pins = ARRAY(
      SELECT k FROM unnest(t.keys) k
      WHERE NOT EXISTS (SELECT FROM ballast.pin p WHERE p.key = k::{{key}}))
    WHERE x.move = $1;
    INSERT INTO ballast.pin
    SELECT unnest(t.keys)::{{key}}, CASE WHEN gaining THEN me ELSE t.peer END
    ON CONFLICT (key) DO UPDATE SET owner = excluded.owner;
    -- A pin that the map never got would outlast a later move of its range.
    DELETE FROM ballast.pin p WHERE NOT $2 AND p.key = ANY (t.new_pins::{{key}}[]);
  END IF;
  -- A key that the map pins inside the ranges stays as it is, whether or not it has a pin here yet.
  IF $2 AND cardinality(t.except_keys) > 0 THEN
    INSERT INTO ballast.pin
    SELECT unnest(t.except_keys)::{{key}}, CASE WHEN gaining THEN '' ELSE me END
    ON CONFLICT DO NOTHING;
  END IF;
END $$;
