"""What `check` lists and a move refuses: schemas and data."""

import re

import pytest

from harness import rows
from harness.lab import STANDARD_TABLE
from tests.integration.adopt.common import (MOVE, OWNS, assert_lists, assert_move_refused,
                                            assert_refused, obstacles)


def adopt(fleet, schema, *tables, **top):
    fleet.everywhere(schema)
    fleet.init({table: "k" for table in ("t", *tables)}, OWNS, **top)


def test_a_sound_fleet_has_only_notes(lab):
    fleet = lab.standard_fleet(slots="temporary")
    report = fleet.json("check")
    assert report["ok"]
    notes = str(report["notes"])
    assert "max_slot_wal_keep_size" in notes and "ballast.owns(k)" in notes


def test_b07_every_table_without_a_usable_identity_is_named(bare):
    adopt(bare, """
        CREATE TABLE keyless (k bigint);
        CREATE TABLE mute (k bigint PRIMARY KEY); ALTER TABLE mute REPLICA IDENTITY NOTHING;
        CREATE TABLE deferred (k bigint PRIMARY KEY DEFERRABLE);
        CREATE TABLE whole (k bigint, j json); ALTER TABLE whole REPLICA IDENTITY FULL""",
          "keyless", "mute", "deferred", "whole")
    printed = assert_refused(bare, *([f'"{table}"', "replica identity"]
                                     for table in ("keyless", "mute", "deferred")))
    assert "REPLICA IDENTITY FULL" in printed and '"whole" on shard "a" has no key' in printed
    bare["a"].sql("UPDATE keyless SET k = 1; DELETE FROM mute")


def test_b10_virtual_columns_are_refused_only_with_full_identity_or_as_the_key(lab):
    fleet = lab.fleet("a", "b", version=18)
    fleet.everywhere("""CREATE TABLE t (k bigint, id bigint PRIMARY KEY,
                                        g bigint GENERATED ALWAYS AS (id * 2) VIRTUAL)""")
    fleet.configure({"t": "g"}, OWNS)
    assert 'shard column "g"' in fleet.fails("init")
    fleet.init({"t": "k"}, OWNS)
    assert not obstacles(fleet)
    fleet["a"].sql("ALTER TABLE t REPLICA IDENTITY FULL")
    assert_refused(fleet, ['"t" on shard "a"', 'virtual generated column "g"'])


def test_b10_a_generated_column_in_the_only_key_is_named(bare):
    adopt(bare, """CREATE TABLE g (id bigint, k bigint GENERATED ALWAYS AS (id / 10) STORED,
                                   PRIMARY KEY (k, id))""", "g")
    assert_refused(bare, ['table "g"', 'column "k" is generated'])
    bare.everywhere("CREATE UNIQUE INDEX by_id ON g (id);"
                    "ALTER TABLE g REPLICA IDENTITY USING INDEX by_id")
    assert not obstacles(bare)


def test_b13_types_must_hold_the_same_values(bare):
    adopt(bare, """
        CREATE TYPE mood AS ENUM ('calm'); CREATE TYPE pair AS (m mood[], n int);
        CREATE DOMAIN pairs AS pair[]; ALTER TABLE t ADD p pairs""")
    bare["a"].sql("ALTER TYPE mood ADD VALUE 'it''s new'")
    bare["b"].sql("ALTER TYPE pair ADD ATTRIBUTE extra text")
    assert_refused(bare, ["enum public.mood", 'shard "b"', "it's new"],
                   ["type public.pair", "extra"])
    bare["b"].sql("ALTER TYPE pair DROP ATTRIBUTE extra")
    bare["b"].sql(obstacles(bare)[0]["remedy"])
    assert not obstacles(bare)


@pytest.mark.parametrize("source, target", [("UTF8", "LATIN1"), ("SQL_ASCII", "UTF8"),
                                            ("EUC_JP", "EUC_JP")])
def test_b17_encodings_that_could_change_text_are_refused(lab, source, target):
    fleet = lab.fleet(a=lab.database(options=f"ENCODING {source} LOCALE 'C'"),
                      b=lab.database(options=f"ENCODING {target} LOCALE 'C'"))
    adopt(fleet, STANDARD_TABLE)
    assert_refused(fleet, ["encoding", source, target])


def test_b18_only_foreign_keys_that_could_cross_a_range_are_refused(bare):
    adopt(bare, """
        CREATE TABLE parent (k bigint, id bigint UNIQUE, boss bigint, PRIMARY KEY (k, id),
                             FOREIGN KEY (k, boss) REFERENCES parent);
        CREATE TABLE child (k bigint PRIMARY KEY, p bigint CONSTRAINT by_id REFERENCES parent (id),
                            CONSTRAINT swapped FOREIGN KEY (p, k) REFERENCES parent);
        CREATE TABLE audit (p bigint CONSTRAINT unmoved REFERENCES parent (id))""",
          "parent", "child")
    assert_refused(bare, ['"by_id"', "does not pair"], ['"swapped"', "does not pair"],
                   ['"unmoved"', "never move"])


def test_b13_domains_and_collations_must_agree(bare):
    adopt(bare, """CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2',
                                              deterministic = false)""")
    for name, base, collation in ("a", "timestamp", '"C"'), ("b", "timestamptz", "any_case"):
        bare[name].sql(f"CREATE DOMAIN moment AS {base};"
                       f"ALTER TABLE t ADD at moment, ADD name text COLLATE {collation}")
    assert_refused(bare, ["type public.moment", "with time zone"], ['"name"', "nondeterministic"])


def test_b18_an_unlisted_parent_must_mean_the_same_on_the_target(bare):
    adopt(bare, """CREATE TABLE addresses (id int PRIMARY KEY, street text);
                   INSERT INTO addresses VALUES (7, current_database());
                   ALTER TABLE t ADD address int REFERENCES addresses""")
    assert_refused(bare, ["public.addresses", "wrong one"])
    bare.set(shared_id_tables="addresses")
    bare.run(*MOVE)


def test_b18_a_vouched_foreign_key_is_probed(bare):
    adopt(bare, """CREATE TABLE node (id bigint PRIMARY KEY, k bigint,
                                      up bigint CONSTRAINT tree REFERENCES node)""", "node")
    bare.set(same_key_foreign_keys="tree")
    bare["a"].sql("INSERT INTO node VALUES (1, 150, NULL), (2, 150, 1), (3, 50, 1)")
    assert_refused(bare, ['"tree"', "key 50 to one of key 150"])
    bare["a"].sql("DELETE FROM node WHERE id = 3")
    bare.run(*MOVE, "--hold")
    bare["a"].sql("INSERT INTO node VALUES (3, 50, 1);"
                  "CREATE TABLE notes (node bigint CONSTRAINT late REFERENCES node)")
    refusal = bare.fails("cutover")
    assert "key 50 to one of key 150" in refusal and '"late"' in refusal
    bare["a"].sql("DELETE FROM node WHERE id = 3; DROP TABLE notes")
    bare.run("cutover")
    assert sorted(bare["b"].sql("TABLE node")) == [(1, 150, None), (2, 150, 1)]


def test_every_kind_of_flaw_is_listed_at_once(bare):
    adopt(bare, """
        CREATE TABLE base (k bigint PRIMARY KEY);
        CREATE UNLOGGED TABLE scratch (k bigint PRIMARY KEY);
        CREATE TABLE secret (k bigint PRIMARY KEY);
        CREATE TABLE files (k bigint PRIMARY KEY, body oid, kind oid);
        CREATE TABLE kept (k bigint); CREATE TABLE rates (code text, rate numeric);
        CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'""",
          "base", "scratch", "secret", "files", ignore=["kept", "heir"], reference=["rates"])
    bare["a"].sql("""
        CREATE TABLE heir () INHERITS (base);
        CREATE TABLE forgotten (k int);
        INSERT INTO files VALUES (150, lo_create(0), 25);
        INSERT INTO rates VALUES ('eur', 1.0);
        ALTER TABLE t ADD only_here int, ALTER v TYPE varchar(9)""")
    bare["b"].sql("""
        INSERT INTO rates VALUES ('eur', 1.1);
        ALTER TABLE secret ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE TRIGGER eager AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION audit();
        CREATE TRIGGER harmless AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION audit();
        CREATE RULE soft AS ON DELETE TO t DO INSTEAD NOTHING;
        ALTER TABLE t ENABLE ALWAYS TRIGGER eager, ENABLE ALWAYS TRIGGER harmless,
                      ENABLE REPLICA RULE soft""")
    assert_refused(
        bare, ['"base"', "public.heir", "inheritance"], ['"scratch"', "unlogged"],
        ['"secret"', "row security"], ['"body"', "large objects"], ['"forgotten"', "not listed"],
        ['"rates"', "different rows"], ['"only_here"', 'missing on shard "b"'],
        ['"v"', "character varying(9)", "text"], ["trigger eager"], ["rule soft"])


def test_column_order_partition_bounds_and_the_owners_row_security_may_differ(lab):
    fleet = lab.fleet("a", "b")
    fleet["a"].sql(f"{STANDARD_TABLE}; ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    fleet["b"].sql("""
        CREATE TABLE t (v text, id bigint, k bigint, PRIMARY KEY (k, id)) PARTITION BY RANGE (id);
        CREATE TABLE t_all PARTITION OF t DEFAULT""")
    fleet.init({"t": "k"}, OWNS)
    assert not obstacles(fleet)


def test_a_foreign_partition_is_refused(bare):
    adopt(bare, "CREATE TABLE p (k bigint) PARTITION BY RANGE (k)", "p")
    bare["a"].superuser.sql("""
        CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
        CREATE FOREIGN TABLE far PARTITION OF p DEFAULT SERVER nowhere;
        ALTER TABLE far OWNER TO ballast""")
    assert "foreign table public.far" in bare.fails(*MOVE)


def test_rows_of_the_slice_on_the_target_are_never_overwritten(bare):
    bare["b"].sql("INSERT INTO t VALUES (150, 1, 'mine')")
    bare.init({"t": "k"}, OWNS)
    assert_refused(bare, ['"t" on shard "b"', "key 150"])
    assert bare["b"].sql("TABLE t") == [(150, 1, "mine")]


def test_values_that_clash_are_listed_before_the_copy(bare):
    adopt(bare, """
        CREATE EXTENSION citext;
        CREATE TABLE u (id int PRIMARY KEY, k bigint, mail citext UNIQUE, name text, live boolean,
                        x int, y text, UNIQUE NULLS NOT DISTINCT (x, y));
        CREATE UNIQUE INDEX by_name ON u (lower(name)) WHERE live""", "u")
    bare["a"].sql("""
        INSERT INTO u SELECT n, 150, n, n, true, n, n FROM generate_series(1, 12000) n;
        INSERT INTO u VALUES (-1, 150, 'Al@x', 'Bo "b"', true, 0, NULL),
                             (-2, 150, NULL, 'gone', true, -1, 'a')""")
    bare["b"].sql("""
        INSERT INTO u VALUES (11999, 250, 'al@X', 'BO "B"', true, 0, NULL),
                             (-7, 250, NULL, 'gone', false, -1, 'b')""")
    assert_refused(bare, ["u_pkey", "(id) = (11999)"], ["u_mail_key", "(Al@x)"],
                   ["by_name", '= (bo "b")'], ["u_x_y_key", "(x, y) = (0, NULL)"])
    before = rows(bare["b"], "u")
    bare["a"].sql("UPDATE u SET k = 50 WHERE id IN (-1, 11999)")
    bare.run(*MOVE)
    assert len(rows(bare["b"], "u")) == len(before) + 12000


def test_a_long_list_of_clashes_is_cut_short(bare):
    adopt(bare, "CREATE TABLE u (id int PRIMARY KEY, k bigint)", "u")
    for shard, key in ("a", 150), ("b", 250):
        bare[shard].sql("INSERT INTO u SELECT generate_series(1, 9000), %s", key)
    assert_refused(bare, ["u_pkey", "(10) and more"])


def test_b41_a_target_without_room_is_refused(fleet):
    fleet.run("shard", "set", "b", "--capacity", "1MB")
    assert_move_refused(fleet, ['shard "b" needs', "0 B free", "capacity of 1"])
    fleet.run("shard", "set", "b", "--capacity", "1GB", "--standbys", "1")
    assert_refused(fleet, ['shard "b" has 0 of its 1 required standbys'])


def with_a_small_lock_table(lab, partitions):
    server = lab.server(settings={"max_locks_per_transaction": 10, "max_connections": 30})
    fleet = lab.fleet(a=lab.database(server), b=lab.database())
    adopt(fleet, f"""
        CREATE TABLE t (k bigint, id int, PRIMARY KEY (k, id)) PARTITION BY LIST (id);
        DO $$ BEGIN FOR n IN 1..{partitions} LOOP
          EXECUTE format('CREATE TABLE t%s PARTITION OF t FOR VALUES IN (%1$s)', n);
        END LOOP; END $$""")
    return server, fleet


def test_too_many_partitions_for_the_lock_table_are_refused_and_the_remedy_works(lab):
    server, fleet = with_a_small_lock_table(lab, 230)
    printed = assert_refused(fleet, ['shard "a" has too many partitions'])
    server.configure({"max_locks_per_transaction": re.search(r"_transaction to (\d+)", printed)[1]})
    server.restart()
    fleet.run(*MOVE)


def test_a_move_takes_no_more_lanes_than_the_lock_table_holds(lab):
    server, fleet = with_a_small_lock_table(lab, 180)
    # So much that the copy goes by pages, with a chunk for each partition.
    fleet["a"].sql("INSERT INTO t SELECT k, id FROM generate_series(0, 199) k,"
                   " generate_series(1, 180) id; ANALYZE t")
    fleet.set(lanes=8)
    server.configure({"log_statement": "all"})
    fleet.run(*MOVE, "--max-rate", "unlimited")
    assert len(set(re.findall(r"\[(\d+)\].*COPY \(SELECT", server.log))) == 1


def test_each_missing_privilege_is_named_and_its_remedy_works(lab):
    server = lab.server(settings={"max_replication_slots": 1})
    fleet = lab.fleet(a=lab.database(server), b=lab.database(server))
    adopt(fleet, STANDARD_TABLE)
    fleet["a"].superuser.sql("""
        ALTER ROLE ballast NOREPLICATION; REVOKE pg_monitor FROM ballast;
        REVOKE SET ON PARAMETER session_replication_role FROM ballast;
        REVOKE EXECUTE ON FUNCTION pg_terminate_backend FROM PUBLIC;
        REVOKE DELETE ON t FROM ballast""")
    server.admin.sql("SELECT pg_create_physical_replication_slot('backup')")
    assert_refused(fleet, ["replication connection"], ["pg_monitor"], ["session_replication_role"],
                   ["pg_terminate_backend"], ["DELETE ON public.t"], ["no free replication slot"])
    for obstacle in obstacles(fleet):
        if obstacle["remedy"].startswith("GRANT"):
            fleet["a"].superuser.sql(obstacle["remedy"])
    server.admin.sql("SELECT pg_drop_replication_slot('backup'); ALTER ROLE ballast REPLICATION")
    assert not obstacles(fleet)


def test_check_finds_drift_and_goes_on_past_a_dead_shard(lab):
    fleet = lab.fleet("a", "b", "c")
    fleet.everywhere(STANDARD_TABLE)
    fleet.init({"t": "k"}, OWNS, shards="abc")
    slot = f"ballast_{fleet.catalog.value('SELECT id FROM ballast.fleet')}_9"
    fleet["a"].sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", slot)
    fleet["a"].sql("ALTER TABLE t DISABLE TRIGGER USER")
    fleet["b"].sql("UPDATE ballast.shard SET owned = '{[150,)}'")
    fleet["c"].server.admin.sql(f"ALTER DATABASE {fleet['c'].name} ALLOW_CONNECTIONS false")
    assert_lists([obstacle["problem"] for obstacle in obstacles(fleet)],
                 [slot], ['"t" on shard "a" lacks triggers'], ['shard "b" disagrees', "150.."],
                 ['could not connect to shard "c"'])
