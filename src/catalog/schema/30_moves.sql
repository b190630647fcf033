CREATE TABLE ballast.move (
  id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  source         text NOT NULL,
  target         text NOT NULL,
  ranges         int8multirange NOT NULL,
  keys           text[] NOT NULL,
  -- The keys pinned inside the ranges, which stay behind. Fixed when the copy starts.
  except_keys    text[] NOT NULL DEFAULT '{}',
  -- In place of those, ways of a salted key: the key, its column, how many ways, and which move.
  ways           text[] NOT NULL,
  kind           text   NOT NULL DEFAULT 'slice',
  method         text   NOT NULL DEFAULT 'online',
  -- What only that kind or method needs to know.
  details        text   NOT NULL DEFAULT '',
  -- The moves of a convoy share one scan of their source, and one slot. It has the first one's id.
  joins          bigint REFERENCES ballast.move,
  convoy         bigint GENERATED ALWAYS AS (coalesce(joins, id)) STORED,
  plan           text   NOT NULL,
  undoes         bigint REFERENCES ballast.move,
  reason         text   NOT NULL,
  who            text   NOT NULL,
  estimated_bytes bigint NOT NULL,
  base_version   bigint NOT NULL,
  stage          text   NOT NULL DEFAULT 'planned',

  -- What the operator asked for. A running worker reads these at each heartbeat.
  paused         boolean NOT NULL DEFAULT false,
  deferred       boolean NOT NULL DEFAULT false,
  held           boolean NOT NULL DEFAULT false,
  max_rate       text    NOT NULL,

  -- The claim: only the worker that set this number may act on the move (I4).
  claim          bigint  NOT NULL DEFAULT 0,
  worker         text    NOT NULL DEFAULT '',
  -- The worker holds this session lock, so its claim is free as soon as its connection is gone.
  holder         bigint  NOT NULL DEFAULT 0,
  lease_until    timestamptz NOT NULL DEFAULT '-infinity',
  -- The worker is using its source's turn to copy out and its target's turn to copy in.
  has_turn       boolean NOT NULL DEFAULT false,

  rows_copied    bigint NOT NULL DEFAULT 0,
  bytes_copied   bigint NOT NULL DEFAULT 0,
  rows_repaired  bigint NOT NULL DEFAULT 0,
  fraction       float8 NOT NULL DEFAULT 0,
  rows_per_s     float8 NOT NULL DEFAULT 0,
  bytes_per_s    float8 NOT NULL DEFAULT 0,
  eta_s          float8,
  lag_bytes      bigint NOT NULL DEFAULT 0,
  waiting        text   NOT NULL DEFAULT '',
  error          text   NOT NULL DEFAULT '',

  notice         bigint NOT NULL DEFAULT 0,
  -- Names the last round. A target holds the same value only if it holds that round.
  seal           text   NOT NULL DEFAULT '',
  -- The map version that the move published.
  version        bigint,
  -- Both shards have durably recorded the switch.
  handed_over    boolean NOT NULL DEFAULT false,
  pause_ms       float8,

  created_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
  started_at     timestamptz,
  switched_at    timestamptz,
  finished_at    timestamptz
) WITH (fillfactor = 50);

-- The moves of one rekey have its id as their plan. They switch as one.
CREATE TABLE ballast.rekey (
  id     text PRIMARY KEY,
  -- The two fleets, and the map that the switch publishes, as JSON.
  before text NOT NULL,
  after  text NOT NULL,
  map    text NOT NULL,
  -- The settings that the switch changes, and what they were.
  settings        text NOT NULL,
  former_settings text NOT NULL
);

-- One pass over all of a move's tables. The latest pass decides (I5).
CREATE TABLE ballast.proof (
  id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  move         bigint NOT NULL REFERENCES ballast.move,
  -- The unbroken stretch of capture that the pass belongs to.
  capture      text   NOT NULL,
  tables       text[] NOT NULL,
  -- Where the pass goes on: in this table, after this row identity.
  next_table   integer NOT NULL DEFAULT 0,
  next_bound   text[] NOT NULL DEFAULT '{}',
  complete     boolean NOT NULL DEFAULT false,
  double_reads bigint NOT NULL DEFAULT 0,
  -- What a double read or a probe of a constraint found wrong.
  failure      text,
  seconds      float8 NOT NULL DEFAULT 0,
  started_at   timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON ballast.proof (move, id);

CREATE TABLE ballast.proof_chunk (
  id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  proof         bigint  NOT NULL REFERENCES ballast.proof ON DELETE CASCADE,
  table_name    text    NOT NULL,
  chunk         text    NOT NULL,
  source_rows   bigint  NOT NULL,
  target_rows   bigint  NOT NULL,
  source_digest numeric NOT NULL,
  target_digest numeric NOT NULL
);
CREATE INDEX ON ballast.proof_chunk (proof);

CREATE VIEW ballast.live_claim AS
SELECT m.id AS move FROM ballast.move m
JOIN pg_locks l ON l.locktype = 'advisory' AND l.granted AND l.objsubid = 1
  AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND (l.classid::bigint << 32 | l.objid::bigint) = m.holder
WHERE m.lease_until > clock_timestamp();
