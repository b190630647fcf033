-- Table t with one of everything that a rebuild carries over. Writers use only k, id and v.
CREATE SCHEMA "odd ""schema";
CREATE TABLE currency (code text PRIMARY KEY);
INSERT INTO currency VALUES ('EUR'), ('USD');
CREATE FUNCTION shout(text) RETURNS text IMMUTABLE LANGUAGE sql RETURN upper($1);
-- It finds shout() only on the role's usual search path.
CREATE FUNCTION loud(text) RETURNS text IMMUTABLE LANGUAGE plpgsql SET search_path = public
  AS 'BEGIN RETURN shout($1); END';

CREATE TABLE t (
  k bigint NOT NULL,
  id bigint NOT NULL,
  gone int,
  v text COMPRESSION pglz,
  serial_no bigserial,
  ticket int GENERATED ALWAYS AS IDENTITY (START 100 INCREMENT 3 CACHE 2),
  "odd ""column" text COLLATE "C" DEFAULT E'it''s \\ 100%',
  size int GENERATED ALWAYS AS (length(v)) STORED,
  code text DEFAULT 'EUR' CONSTRAINT t_code REFERENCES currency ON UPDATE CASCADE,
  parent_id bigint,
  touched int NOT NULL DEFAULT 0,
  CONSTRAINT t_key PRIMARY KEY (k, id),
  CONSTRAINT t_serial UNIQUE (k, serial_no) DEFERRABLE INITIALLY DEFERRED,
  CONSTRAINT t_parent FOREIGN KEY (k, parent_id) REFERENCES t (k, id) DEFERRABLE,
  CONSTRAINT t_positive CHECK (id > 0)
) WITH (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.01, toast.autovacuum_enabled = false);
ALTER TABLE t DROP COLUMN gone, ALTER v SET STORAGE EXTERNAL, ALTER v SET STATISTICS 50,
  ALTER k SET (n_distinct = 200);
CREATE UNIQUE INDEX t_ticket ON t (k, ticket) INCLUDE (v) WITH (fillfactor = 70);
CREATE INDEX "odd ""index" ON t (loud(v) DESC NULLS LAST, v text_pattern_ops) WHERE id > 2;
CREATE INDEX t_brin ON t USING brin (id);
ALTER INDEX "odd ""index" ALTER COLUMN 1 SET STATISTICS 20;
CREATE STATISTICS "odd ""schema".t_stats (ndistinct) ON k, id FROM t;

CREATE TABLE child (
  k bigint, id bigint, PRIMARY KEY (k, id),
  CONSTRAINT child_t FOREIGN KEY (k, id) REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE split_child (
  k bigint, id bigint, line int DEFAULT 0, PRIMARY KEY (k, id, line),
  CONSTRAINT split_child_t FOREIGN KEY (k, id) REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE
) PARTITION BY HASH (line);
CREATE TABLE split_child_0 PARTITION OF split_child FOR VALUES WITH (modulus 2, remainder 0);
CREATE TABLE split_child_1 PARTITION OF split_child FOR VALUES WITH (modulus 2, remainder 1);

INSERT INTO t (k, id, v) SELECT k, id, md5(k || ' ' || id) FROM keys, generate_series(1, 5) id;
INSERT INTO child SELECT k, id FROM t WHERE id = 1;
INSERT INTO split_child SELECT k, id, k % 7 FROM t WHERE id < 3;
SET CONSTRAINTS ALL IMMEDIATE;
-- Some rows break it.
ALTER TABLE t ADD CONSTRAINT t_unchecked CHECK (touched > 0 OR id > 5) NOT VALID;

CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql
  AS 'BEGIN NEW.touched := NEW.touched + 1; RETURN NEW; END';
CREATE FUNCTION idle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER touch BEFORE UPDATE OF v ON t FOR EACH ROW WHEN (NEW.k >= 0) EXECUTE FUNCTION touch();
CREATE TRIGGER off BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION idle('x');
CREATE TRIGGER whole AFTER UPDATE ON t REFERENCING NEW TABLE AS fresh EXECUTE FUNCTION idle();
CREATE CONSTRAINT TRIGGER late AFTER DELETE ON t DEFERRABLE FOR EACH ROW EXECUTE FUNCTION idle();
ALTER TABLE t DISABLE TRIGGER off, ENABLE ROW LEVEL SECURITY, REPLICA IDENTITY FULL;
CREATE POLICY low ON t FOR SELECT TO app USING (k < 10);
CREATE POLICY even ON t AS RESTRICTIVE USING (id % 2 = 0) WITH CHECK (id > 0);
CREATE POLICY known ON child USING (EXISTS (SELECT FROM t WHERE t.k = child.k));

CREATE VIEW "odd ""schema".firsts WITH (security_barrier) AS
  SELECT k, id, v FROM t WHERE id = 1 WITH CHECK OPTION;
CREATE VIEW grouped AS SELECT k, id, v FROM t GROUP BY k, id;
CREATE VIEW above AS SELECT count(*) FROM grouped;
CREATE PUBLICATION feed FOR TABLE t (k, id, v) WHERE (k > 5)
  WITH (publish = 'insert', publish_via_partition_root = true);

GRANT SELECT ON t, grouped TO app;
GRANT INSERT ON t TO app WITH GRANT OPTION;
GRANT UPDATE (v, "odd ""column") ON t TO PUBLIC;
GRANT USAGE ON t_ticket_seq, t_serial_no_seq TO app;
REVOKE TRUNCATE ON t FROM ballast;
-- Nothing that is there yet has this.
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app;

COMMENT ON TABLE t IS E'the table''s \\ comment';
COMMENT ON COLUMN t."odd ""column" IS 'a column';
COMMENT ON INDEX "odd ""index" IS 'an index';
COMMENT ON CONSTRAINT t_key ON t IS 'a key';
COMMENT ON CONSTRAINT t_unchecked ON t IS 'a check';
COMMENT ON CONSTRAINT t_code ON t IS 'a key out';
COMMENT ON CONSTRAINT split_child_t ON split_child IS 'a key in';
COMMENT ON TRIGGER touch ON t IS 'a trigger';
COMMENT ON TRIGGER late ON t IS 'a constraint trigger';
COMMENT ON POLICY low ON t IS 'a policy';
COMMENT ON SEQUENCE t_ticket_seq IS 'a sequence';
COMMENT ON STATISTICS "odd ""schema".t_stats IS 'statistics';
