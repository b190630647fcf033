"""TOAST, replica identities and generated columns."""

import pytest

from harness import rows
from tests.integration.move.support import (
    MOVE, NOISE, adopt, assert_refused, frozen_at, held, intact)

GENERATED_KEY = "k bigint GENERATED ALWAYS AS (id / 10) STORED"
MEGABYTE = NOISE.format(seed="k", n=32768)


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_b06_an_untouched_toast_value_arrives_whole(lab, identity):
    fleet = adopt(lab.fleet("a", "b"), f"""
        CREATE TABLE t (k bigint, id bigint, v text, big text, PRIMARY KEY (k, id));
        ALTER TABLE t REPLICA IDENTITY {identity}, ALTER big SET STORAGE EXTERNAL""", f"""
        INSERT INTO t SELECT k, id, 'v', CASE WHEN id = 1 AND k IN (50, 100, 101, 199)
          THEN {MEGABYTE} ELSE repeat('x', 200) END FROM keys, generate_series(1, 10) id""")
    fleet.set(chunk_size="32kB", lanes=1)
    with intact(fleet):
        with frozen_at(fleet, "chunk-committed") as worker:
            assert not rows(fleet["b"], "t", "k = 199")
            fleet["a"].sql("UPDATE t SET v = 'new' WHERE k IN (100, 199)")
            fleet["a"].sql("UPDATE t SET id = 77 WHERE k = 101 AND id = 1")
            fleet["a"].sql("UPDATE t SET k = 102, id = 78 WHERE k = 50 AND id = 1")
        worker.wait()
    assert fleet["b"].value("SELECT count(*) FROM t WHERE length(big) = 1048576") == 4


def test_trap_a_toasted_key_is_read_from_the_old_key(lab):
    long_id = NOISE.format(seed="k", n=70)
    fleet = adopt(lab.fleet("a", "b"), """
        CREATE TABLE t (k bigint, id text, v text, PRIMARY KEY (k, id));
        ALTER TABLE t ALTER id SET STORAGE EXTERNAL""",
                  f"INSERT INTO t SELECT k, {long_id}, 'v' FROM keys")
    assert fleet["a"].value("SELECT pg_relation_size(reltoastrelid) FROM pg_class "
                            "WHERE relname = 't'") > 0
    with held(fleet):
        fleet["a"].sql("UPDATE t SET v = 'new' WHERE k IN (50, 150); DELETE FROM t WHERE k = 151;"
                       "UPDATE t SET k = 152 WHERE k = 51; UPDATE t SET k = 52 WHERE k = 153")


@pytest.mark.parametrize("definition, identity", [
    ("k bigint, id bigint", "DEFAULT"),
    ("k bigint, id bigint, PRIMARY KEY (k, id)", "NOTHING"),
    ("k bigint, id bigint, PRIMARY KEY (k, id) DEFERRABLE", "DEFAULT"),
])
def test_b07_a_table_that_lost_its_identity_never_breaks_the_application(lab, definition, identity):
    fleet = adopt(lab.fleet("a", "b"),
                  f"CREATE TABLE t ({definition}); ALTER TABLE t REPLICA IDENTITY FULL",
                  "INSERT INTO t SELECT k, 1 FROM keys")
    fleet.everywhere(f"ALTER TABLE t REPLICA IDENTITY {identity}")
    assert "REPLICA IDENTITY" in fleet.fails(*MOVE)
    assert_refused(fleet)
    assert fleet["a"].sql("UPDATE t SET id = 2 WHERE k = 150; "
                          "DELETE FROM t WHERE k = 150 RETURNING id") == [(2,)]


def test_b08_full_identity_with_nulls_and_twins(lab):
    fleet = adopt(lab.fleet("a", "b"),
                  "CREATE TABLE e (k bigint, n int, j json); ALTER TABLE e REPLICA IDENTITY FULL",
                  """INSERT INTO e SELECT k, n, j::json FROM keys,
                     (VALUES (NULL, NULL), (1, '{"a":  1}'), (1, '{"a":  1}')) v(n, j);
                     INSERT INTO e VALUES (NULL, 5, NULL)""", ["e"])
    with held(fleet, ["e"]):
        fleet["a"].sql("""
            UPDATE e SET j = '[]' WHERE k = 150 AND n IS NULL;
            UPDATE e SET k = 152 WHERE k IS NULL; UPDATE e SET k = NULL WHERE k = 153;
            DELETE FROM e WHERE ctid = (SELECT min(ctid) FROM e WHERE k = 151 AND n = 1)""")
    assert fleet["b"].value("SELECT count(*) FROM e WHERE k = 151 AND n = 1") == 1


def test_b09_a_shard_key_outside_the_identity(lab):
    fleet = adopt(lab.fleet("a", "b"), "CREATE TABLE o (id bigint PRIMARY KEY, k bigint)",
                  "INSERT INTO o SELECT k * 10 + n, k FROM keys, generate_series(1, 3) n", ["o"])
    with held(fleet, ["o"]):
        # Id 2501 is also that of one of b's own rows, which must survive.
        fleet["a"].sql("""DELETE FROM o WHERE k IN (50, 150); INSERT INTO o VALUES (2501, 60);
                          DELETE FROM o WHERE id = 2501; UPDATE o SET k = 151 WHERE k = 51;
                          UPDATE o SET k = 52 WHERE k = 152; UPDATE o SET id = -id WHERE k = 153""")


def test_an_identity_index_that_is_not_the_primary_key(lab):
    fleet = adopt(lab.fleet("a", "b"), """
        CREATE TABLE t (k bigint, id bigint, code text NOT NULL, PRIMARY KEY (k, id));
        CREATE UNIQUE INDEX by_code ON t (code) INCLUDE (id);
        ALTER TABLE t REPLICA IDENTITY USING INDEX by_code""",
                  "INSERT INTO t SELECT k, id, k || '/' || id FROM keys, generate_series(1, 2) id")
    with held(fleet):
        fleet["a"].sql("""UPDATE t SET id = id + 5 WHERE k = 150; DELETE FROM t WHERE k = 151;
                          UPDATE t SET code = code || '"\\{,}''' WHERE k = 152""")


@pytest.mark.one_in(2)
@pytest.mark.parametrize("type_, value", [
    ("char(8)", "n::text"), ("numeric", "n / 4.0"), ("float8", "n / 3.0"),
    ("bytea", "int4send(n)"), ("uuid", "md5(n::text)::uuid"), ("int[]", "ARRAY[n, NULL]"),
    ("timestamptz", "timestamptz '2020-03-01' + n * interval '1.000001s'"),
    ("interval", "n * interval '-1 day 1s'"), ("bit(12)", "n::bit(12)"),
    ("jsonb", "jsonb_build_object('n', n)"), ("citext", "'Name' || n"),
    ("pair", "row(n, NULL)::pair"), ("money", "n::money"), ("int4range", "int4range(0, n)"),
])
def test_rows_are_found_again_by_a_key_of_any_type(lab, type_, value):
    fleet = adopt(lab.fleet("a", "b"), f"""
        CREATE EXTENSION citext; CREATE TYPE pair AS (x int, y text);
        CREATE TABLE t (k bigint, id {type_}, n int, PRIMARY KEY (k, id))""",
                  f"INSERT INTO t SELECT k, {value}, n FROM keys, generate_series(1, 3) n")
    with held(fleet):
        fleet["a"].sql(f"""DELETE FROM t WHERE n = 1; UPDATE t SET n = n + 10;
                           UPDATE t SET id = {value} WHERE n = 12""")


@pytest.mark.parametrize("version, kind, identity", [
    (15, "STORED", "DEFAULT"), (15, "STORED", "FULL"),
    (18, "STORED", "FULL"), (18, "VIRTUAL", "DEFAULT"),
])
def test_b10_generated_columns(lab, version, kind, identity):
    fleet = adopt(lab.fleet("a", "b", version=version), f"""
        CREATE TABLE t (k bigint, g bigint GENERATED ALWAYS AS (id * 2) {kind}, id bigint,
                        PRIMARY KEY (k, id));
        ALTER TABLE t REPLICA IDENTITY {identity}""", "INSERT INTO t (k, id) SELECT k, 1 FROM keys")
    with held(fleet):
        fleet["a"].sql("UPDATE t SET id = 4 WHERE k IN (50, 150); DELETE FROM t WHERE k = 151")
    assert fleet["b"].value("SELECT g FROM t WHERE k = 150") == 8


@pytest.mark.parametrize("version, columns, identity", [
    (18, "k bigint, id bigint PRIMARY KEY, g bigint GENERATED ALWAYS AS (id) VIRTUAL", "FULL"),
    (15, f"{GENERATED_KEY}, id bigint PRIMARY KEY", "DEFAULT"),
    (15, f"{GENERATED_KEY}, id bigint, PRIMARY KEY (k, id)", "DEFAULT"),
    (18, f"{GENERATED_KEY}, id bigint, PRIMARY KEY (k, id)", "DEFAULT"),
], ids=["virtual-full", "shard-key", "shard-key-in-identity-15", "shard-key-in-identity-18"])
def test_b10_awkward_generated_columns_move_or_are_named(lab, version, columns, identity):
    fleet = lab.fleet("a", "b", version=version)
    generated = "g" if "VIRTUAL" in columns else "k"
    fleet.everywhere(f"CREATE TABLE t ({columns}); ALTER TABLE t REPLICA IDENTITY {identity}")
    fleet["a"].sql(f"INSERT INTO t (k, id) VALUES ({150 if generated == 'g' else 'DEFAULT'}, 1500)")
    fleet.configure({"t": "k"}, {"a": ["..200"], "b": ["200.."]})
    result = fleet.run("init", check=False)
    if result.returncode == 0:
        result = fleet.run(*MOVE, "--hold", check=False)
    assert fleet["a"].sql("UPDATE t SET id = 1501 RETURNING k") == [(150,)]
    if result.returncode == 0:
        fleet.run("cutover")
        assert rows(fleet["b"]) == rows(fleet["a"])
    else:
        assert f'"{generated}"' in result.stderr + result.stdout


def test_identity_columns_and_defaults_keep_the_source_s_values(lab):
    fleet = adopt(lab.fleet("a", "b"), """
        CREATE TABLE t (k bigint, id bigint GENERATED ALWAYS AS IDENTITY, gone int,
          at timestamptz NOT NULL DEFAULT clock_timestamp(), u uuid DEFAULT gen_random_uuid(),
          PRIMARY KEY (k, id))""", "INSERT INTO t (k, u) SELECT k, NULL FROM keys")
    # Rows from before ADD COLUMN hold no value for it: it is read from the catalog.
    fleet["a"].sql("ALTER TABLE t DROP gone, ADD late int DEFAULT 7")
    fleet["b"].sql("ALTER TABLE t DROP gone, ADD late int DEFAULT 8")
    with held(fleet):
        fleet["a"].sql("INSERT INTO t (k) VALUES (150), (151)")
