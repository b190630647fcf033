"""Changes that arrive between two steps of a move, and values that look alike but are not."""

import re

import pytest

from harness import STANDARD_TABLE, rows, wait_until
from tests.integration.move.support import (
    CLEANUP, IN_RANGE, MOVE, OWNS, ROLLBACK, adopt, assert_aborted, behind_the_fence, frozen_at,
    held, intact, kill_at, recorded, writable)

PARTITIONED = """CREATE TABLE t (k bigint NOT NULL, id bigint NOT NULL, v text {key})
                 PARTITION BY RANGE (id);
                 CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);"""
HIGH = "CREATE TABLE high PARTITION OF t FOR VALUES FROM (100) TO (200);"
KEYED = PARTITIONED.format(key=", PRIMARY KEY (k, id)")
FILL = "INSERT INTO t SELECT k, 1, 'x' FROM keys"
WIDE_FILL = "INSERT INTO t SELECT k, id, repeat('v', 200) FROM keys, generate_series(1, 20) id"
# Unlike HIGH, this does not wait for a round that a frozen worker has open.
ATTACH_HIGH = """CREATE TABLE high (LIKE t INCLUDING ALL);
                 ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (100) TO (200)"""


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


def thaw_into_a_pause(fleet, target, worker):
    """A pause ends the round, so the next one comes in the middle of the comparison."""
    fleet.catalog.sql("UPDATE ballast.move SET paused = stage = 'copying'")
    with target.connect() as blocker, blocker.transaction():  # Until it has heard of the pause.
        blocker.execute("SELECT FROM ballast.transfer FOR UPDATE")
        worker.thaw()
        for _ in range(2):
            lease = recorded(fleet, "lease_until")
            wait_until(lambda lease=lease: recorded(fleet, "lease_until") > lease)


def test_a_partition_without_an_identity_ends_a_comparison_at_once(lab):
    fleet = adopt(lab.fleet("a", "b"), KEYED, WIDE_FILL)
    fleet.set(chunk_size="16kB", lanes=1, proof_order="keys")
    fleet.run(*MOVE)
    fleet["b"].sql("DELETE FROM t WHERE k = 190")
    worker = fleet.spawn("rollback", fault="reconcile-chunk:stop:2")
    worker.wait_frozen()
    fleet["b"].sql(ATTACH_HIGH + "; ALTER TABLE high REPLICA IDENTITY NOTHING")
    thaw_into_a_pause(fleet, fleet["a"], worker)
    assert "no replica identity" in worker.wait(check=False).stderr


def test_a_rollback_keeps_the_rows_of_a_partition_that_came_while_another_table_was_compared(lab):
    fleet = adopt(lab.fleet("a", "b"),
                  KEYED + "; CREATE TABLE u (k bigint PRIMARY KEY, code int UNIQUE, v text)",
                  WIDE_FILL + "; INSERT INTO u SELECT k, k, repeat('v', 1000) FROM keys",
                  ("t", "u"))
    fleet.set(chunk_size="16kB", lanes=1, proof_order="keys")
    fleet.run(*MOVE)
    worker = fleet.spawn("rollback", fault="reconcile-chunk:stop:2")
    worker.wait_frozen()
    fleet.everywhere(ATTACH_HIGH)
    thaw_into_a_pause(fleet, fleet["a"], worker)
    wait_until(lambda: "high" in fleet["a"].value("SELECT source_layout FROM ballast.follower"))
    fleet["b"].sql("INSERT INTO t VALUES (150, 150, 'new')")
    written = fleet["b"].value("SELECT pg_current_wal_insert_lsn()")
    wait_until(lambda: fleet["a"].value("SELECT applied > %s FROM ballast.follower", written))
    fleet.catalog.sql("UPDATE ballast.move SET paused = false")
    worker.wait()
    assert fleet.owner(150) == "a" and rows(fleet["a"], "high").total() == 1


def test_a_rollback_goes_on_past_a_partition_that_is_renamed(lab):
    fleet = adopt(lab.fleet("a", "b"), KEYED, WIDE_FILL)
    fleet.set(chunk_size="16kB", lanes=1)
    fleet.run(*MOVE)
    fleet["b"].sql("UPDATE t SET v = 'new' WHERE k = 150 AND id = 1")
    worker = fleet.spawn("rollback", fault="recent-copied:stop")
    worker.wait_frozen()
    thaw_into_a_pause(fleet, fleet["a"], worker)
    wait_until(lambda: recorded(fleet, "waiting") == "paused")
    fleet.everywhere("ALTER TABLE low RENAME TO early")
    fleet.catalog.sql("UPDATE ballast.move SET paused = false")
    worker.wait()
    assert rows(fleet["a"], "t", IN_RANGE) == rows(fleet["b"], "t", IN_RANGE)


@pytest.mark.parametrize("first", [ROLLBACK, MOVE], ids=["rollback", "lost-slot"])
def test_a_comparison_goes_on_past_a_new_partition_and_its_rows_arrive(lab, first):
    fleet = adopt(lab.fleet("a", "b", slots="temporary"), KEYED, WIDE_FILL)
    fleet.set(chunk_size="16kB", lanes=1, proof_order="keys")
    fleet.run(*MOVE, *([] if first is ROLLBACK else ["--hold"]))
    source, target = (fleet[name] for name in ("ba" if first is ROLLBACK else "ab"))
    source.superuser.sql(f"ALTER DATABASE {source.name} SET log_statement = 'all'")
    source.sql("DELETE FROM t WHERE k IN (100, 190)")
    logged = len(source.server.log)
    command = ("rollback",) if first is ROLLBACK else ("cutover",)
    worker = fleet.spawn(*command, fault="reconcile-chunk:stop:2,reconciled:stop")
    worker.wait_frozen()
    fleet.everywhere(ATTACH_HIGH)
    thaw_into_a_pause(fleet, target, worker)
    wait_until(lambda: "high" in target.value("SELECT source_layout FROM ballast.follower"))
    source.sql("INSERT INTO t VALUES (100, 150, 'behind'), (199, 150, 'ahead')")
    fleet.catalog.sql("UPDATE ballast.move SET paused = false")
    worker.wait_frozen()
    compared = re.findall(r"SAVEPOINT chunk;.*", source.server.log[logged:])
    assert len(compared) > 3 and sum(") > (" not in statement for statement in compared) == 1
    worker.thaw()
    worker.wait()
    assert rows(target, "t", IN_RANGE) == rows(source, "t", IN_RANGE)
    assert rows(target, "high").total() == 2


@pytest.mark.parametrize("stray", [False, True])
def test_a_target_too_large_for_a_glance_is_searched_in_chunks(lab, stray):
    fleet = lab.fleet("a", "b")
    fleet.everywhere(STANDARD_TABLE + """; CREATE FUNCTION public.slow(k bigint) RETURNS bigint
        IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
          IF current_setting('statement_timeout') = '500ms' THEN PERFORM pg_sleep(1); END IF;
          RETURN k; END $$""")
    fleet["b"].sql("INSERT INTO t SELECT 200 + g % 100, g, 'x' FROM generate_series(1, 3000) g")
    fleet.init({"t": "k"}, OWNS, key={"sql": "public.slow(key)"})
    fleet.set(chunk_size="16kB")
    if stray:
        behind_the_fence(fleet["b"], "INSERT INTO t VALUES (150, 1, 'only here')")
    kill_at(fleet, "chunk-searched", arrival=2)
    said = fleet.run(*MOVE, check=not stray).stderr
    assert ("such as key 150" in said) == stray and fleet.owner(150) == "ba"[stray]
    assert rows(fleet["b"], "t", IN_RANGE).total() == stray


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
