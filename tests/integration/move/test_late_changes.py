"""Changes that arrive between two steps of a move, and values that look alike but are not."""

import pytest

from tests.integration.move.support import (
    CLEANUP, MOVE, ROLLBACK, adopt, assert_aborted, frozen_at, held, intact, kill_at, writable)

PARTITIONED = """CREATE TABLE t (k bigint NOT NULL, id bigint NOT NULL, v text {key})
                 PARTITION BY RANGE (id);
                 CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);"""
HIGH = "CREATE TABLE high PARTITION OF t FOR VALUES FROM (100) TO (200);"
KEYED = PARTITIONED.format(key=", PRIMARY KEY (k, id)")
FILL = "INSERT INTO t SELECT k, 1, 'x' FROM keys"


def test_an_undone_move_of_a_key_leaves_no_second_writer(lab):
    fleet = lab.standard_fleet(names=("a", "b", "c"))
    kill_at(fleet, "released", ("move", "--key", 150, "--to", "b"))
    fleet.run("abort")
    assert writable(fleet) == ["a"]
    fleet.run("move", "100..200", "--to", "c")
    assert writable(fleet) == ["c"]


def test_a_partition_created_while_the_slot_starts_is_copied(lab):
    fleet = adopt(lab.fleet("a", "b"), KEYED, FILL, schema_b=KEYED + HIGH)
    with intact(fleet, repairs=True):
        with frozen_at(fleet, "slot-created") as worker:
            fleet["a"].sql(HIGH + "INSERT INTO t VALUES (150, 150, 'late')")
        worker.wait()


def test_a_partition_filled_before_it_joined_its_table_comes_back_in_a_rollback(lab):
    fleet = adopt(lab.fleet("a", "b"), KEYED + HIGH, FILL, schema_b=KEYED)
    fleet.run(*MOVE)
    fleet["b"].sql("DROP TABLE high")  # The move created it, empty.
    with frozen_at(fleet, "proved", ROLLBACK) as worker:
        fleet["b"].sql("""CREATE TABLE high (LIKE t INCLUDING ALL);
            INSERT INTO high VALUES (150, 150, 'late');
            ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (100) TO (200)""")
    worker.wait()
    fleet.run(*CLEANUP)
    assert fleet["a"].sql("TABLE high") == [(150, 150, "late")]


def test_a_new_partition_of_a_keyless_table_never_breaks_the_application(lab):
    keyless = PARTITIONED.format(key="") + "ALTER TABLE low REPLICA IDENTITY FULL"
    fleet = adopt(lab.fleet("a", "b"), keyless, FILL)
    fleet.run(*MOVE, "--hold")
    assert fleet["a"].sql(HIGH + "UPDATE t SET v = 'y' WHERE k = 5 RETURNING v") == [("y",)]


def test_a_new_way_to_identify_rows_aborts_the_move(lab):
    fleet = adopt(lab.fleet("a", "b"), "CREATE TABLE t (k bigint NOT NULL, id bigint NOT NULL);"
                  "ALTER TABLE t REPLICA IDENTITY FULL", "INSERT INTO t SELECT k, k FROM keys")
    fleet.run(*MOVE, "--hold")
    fleet["a"].sql("CREATE UNIQUE INDEX ON t (id)")
    assert "identifies its rows" in fleet.fails("cutover")
    assert_aborted(fleet)


def test_a_row_whose_identity_is_only_respelt_is_copied_once(lab):
    fleet = adopt(lab.fleet("a", "b"), "CREATE EXTENSION citext;"
                  "CREATE TABLE t (k bigint, id citext, PRIMARY KEY (id, k))",
                  "INSERT INTO t SELECT k, 'A' || g FROM keys, generate_series(1, 110) g"
                  " WHERE k BETWEEN 100 AND 200")
    with held(fleet):
        fleet["a"].sql("UPDATE t SET id = lower(id::text)")


@pytest.mark.parametrize("setup, column, value", [
    ("", "xml", """'<?xml version="1.0" encoding="UTF-8"?><a/>'"""),
    ("", "tsquery, as_text regclass", "'a & (b & c)'"),
    ("CREATE TYPE e AS ENUM ('x'); CREATE DOMAIN d AS e;", "d, UNIQUE (v, k)", "'x'::d"),
    ("""CREATE FUNCTION inner_one(text) RETURNS text IMMUTABLE RETURN lower($1);
        CREATE FUNCTION ok(text) RETURNS bool IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN inner_one($1) <> ''''; END';""", "text CHECK (ok(v))", "'x'"),
])
def test_awkward_columns_move(lab, setup, column, value):
    by_value = "UNIQUE" in column
    identity = "REPLICA IDENTITY USING INDEX t_v_k_key" if by_value else "ADD PRIMARY KEY (k)"
    fleet = adopt(lab.fleet("a", "b"),
                  f"{setup} CREATE TABLE t (k bigint NOT NULL, v {column});"
                  f"ALTER TABLE t ALTER v SET NOT NULL, {identity}",
                  f"INSERT INTO t SELECT k, {value} FROM keys")
    with held(fleet):
        fleet["a"].sql("UPDATE t SET v = v")


def test_a_move_back_waits_for_a_cleanup_that_was_cut_short(fleet):
    fleet.run(*MOVE)
    kill_at(fleet, "cleaning", CLEANUP)
    back = ("move", "100..200", "--to", "a")
    assert "cleanup" in fleet.fails(*back)
    fleet.run(*CLEANUP)
    fleet.run(*back)
    assert fleet["a"].value("SELECT count(*) FROM t WHERE k BETWEEN 100 AND 199") == 500
