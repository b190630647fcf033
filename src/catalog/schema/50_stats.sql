CREATE TABLE ballast.measurement (
  id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  taken_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  version  bigint NOT NULL
);

CREATE TABLE ballast.shard_stats (
  measurement   bigint NOT NULL REFERENCES ballast.measurement ON DELETE CASCADE,
  place         integer NOT NULL,
  shard         text   NOT NULL,
  bytes         float8 NOT NULL,
  rows          float8 NOT NULL,
  writes        float8 NOT NULL,
  reads         float8 NOT NULL,
  foreign_bytes float8 NOT NULL,
  foreign_rows  float8 NOT NULL,
  error_bytes   float8 NOT NULL,
  exact         boolean NOT NULL,
  table_bytes   bigint NOT NULL,
  disk_bytes    bigint NOT NULL,
  changes       bigint NOT NULL,
  PRIMARY KEY (measurement, place)
);

-- The latest measurement's ranges and keys.
CREATE TABLE ballast.range_stats (
  first  bigint NOT NULL,
  last   bigint NOT NULL,
  shard  text   NOT NULL,
  bytes  float8 NOT NULL,
  rows   float8 NOT NULL,
  writes float8 NOT NULL,
  reads  float8 NOT NULL
);

CREATE TABLE ballast.key_stats (
  key      text    NOT NULL,
  position bigint  NOT NULL,
  shard    text    NOT NULL,
  pinned   boolean NOT NULL,
  bytes    float8  NOT NULL,
  rows     float8  NOT NULL,
  writes   float8  NOT NULL,
  reads    float8  NOT NULL
);

-- Every measurement's ranges, coarsely.
CREATE TABLE ballast.range_history (
  LIKE ballast.range_stats,
  measurement bigint NOT NULL REFERENCES ballast.measurement ON DELETE CASCADE
);
CREATE INDEX ON ballast.range_history (measurement);

-- The plans that `apply` has begun, as their files hold them.
CREATE TABLE ballast.plan (
  id       text PRIMARY KEY,
  begun_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  document text NOT NULL
);
