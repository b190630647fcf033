
-- What each router has seen of late, as counts that fade with age. The arrays of a group run in
-- parallel. The row without a name holds the last sample of the shards' change streams.
CREATE UNLOGGED TABLE ballast.heat (
  reporter        text PRIMARY KEY,
  reported_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
  seconds         float8   NOT NULL,
  rising          float8   NOT NULL,
  -- Bytes, since a client may send a key in any encoding.
  keys            bytea[]  NOT NULL,
  key_positions   bigint[] NOT NULL,
  key_reads       float4[] NOT NULL,
  key_writes      float4[] NOT NULL,
  positions       bigint[] NOT NULL,
  position_reads  float4[] NOT NULL,
  position_writes float4[] NOT NULL,
  shards          text[]   NOT NULL,
  shard_reads     float4[] NOT NULL,
  shard_writes    float4[] NOT NULL
);

-- One router's requests to one shard since its last report. Kept for ten minutes.
CREATE UNLOGGED TABLE ballast.traffic (
  reporter    text   NOT NULL,
  reported_at timestamptz NOT NULL DEFAULT now(),
  shard       text   NOT NULL,
  seconds     float8 NOT NULL,
  requests    bigint NOT NULL,
  bytes       bigint NOT NULL,
  p50_ms      float8 NOT NULL,
  p99_ms      float8 NOT NULL
);
CREATE INDEX ON ballast.traffic (reported_at);
