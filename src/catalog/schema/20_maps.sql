-- A span or pin belongs to the versions from `since` up to, not including, `until`. A new version
-- only adds rows and ends rows, so each older version reads the same for ever.

CREATE TABLE ballast.map_version (
  version    bigint PRIMARY KEY,
  created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  who        text     NOT NULL,
  why        text     NOT NULL,
  shards     text[]   NOT NULL,
  stamps     bigint[] NOT NULL
);

CREATE TABLE ballast.map_span (
  first bigint NOT NULL,
  last  bigint NOT NULL,
  shard text   NOT NULL,
  since bigint NOT NULL,
  until bigint,
  PRIMARY KEY (first, since)
);
CREATE UNIQUE INDEX ON ballast.map_span (first) WHERE until IS NULL;

CREATE TABLE ballast.map_pin (
  key   text COLLATE "C" NOT NULL,
  shard text   NOT NULL,
  since bigint NOT NULL,
  until bigint,
  PRIMARY KEY (key, since)
);

-- Few keys are salted, so each version lists them all.
CREATE TABLE ballast.map_salt (
  version     bigint REFERENCES ballast.map_version,
  key         text COLLATE "C",
  column_name text   NOT NULL,
  owners      text[] NOT NULL,
  PRIMARY KEY (version, key)
);

CREATE FUNCTION ballast.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE EXCEPTION 'map versions are immutable' USING HINT = 'Change the map with ballast.';
END $$;
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON ballast.map_version
  EXECUTE FUNCTION ballast.refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON ballast.map_salt
  EXECUTE FUNCTION ballast.refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OF first, last, shard, since OR DELETE OR TRUNCATE
  ON ballast.map_span EXECUTE FUNCTION ballast.refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OF key, shard, since OR DELETE OR TRUNCATE
  ON ballast.map_pin EXECUTE FUNCTION ballast.refuse_change();
