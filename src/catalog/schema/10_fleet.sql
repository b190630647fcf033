-- The catalog. It may share its database, and so this schema, with a shard.
-- {{key}} stands for the key's type.

CREATE TABLE ballast.fleet (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  format   integer NOT NULL,
  id       text    NOT NULL,
  key_type text    NOT NULL,
  key_hash text    NOT NULL,
  buckets  bigint  NOT NULL,
  shift    integer NOT NULL,
  key_sql  text    NOT NULL,
  -- The types of a composite key's columns.
  key_parts text[] NOT NULL,
  -- The one pointer: the map in force.
  version  bigint  NOT NULL DEFAULT 0,
  -- Raised whenever a slice starts to move, so that routers learn to guard it.
  notice   bigint  NOT NULL DEFAULT 0
);

CREATE TABLE ballast.member (
  name     text PRIMARY KEY,
  joined   bigint GENERATED ALWAYS AS IDENTITY,
  url      text    NOT NULL,
  weight   float8  NOT NULL,
  capacity bigint  NOT NULL,
  standbys integer NOT NULL,
  cordoned boolean NOT NULL,
  draining boolean NOT NULL
);

CREATE TABLE ballast.listed_table (
  schema_name text,
  table_name  text,
  role        text NOT NULL CHECK (role IN ('sharded', 'reference', 'ignored')),
  key_columns text[] NOT NULL,
  -- For a whole table: its bucket, a key of that bucket, and its name in the config.
  bucket      bigint,
  stand_in    text   NOT NULL,
  pattern     text   NOT NULL,
  PRIMARY KEY (schema_name, table_name)
);

CREATE TABLE ballast.setting (
  name  text PRIMARY KEY,
  value text NOT NULL
);
