"""Partitions, TRUNCATE, rewrites and DDL in the middle of a move."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import STANDARD_TABLE, Writers, rows, wait_until
from tests.integration.move.support import (
    CLEANUP, MOVE, adopt, assert_aborted, assert_tidy, frozen_at, held, intact, recorded)

PARENT = f"{STANDARD_TABLE} PARTITION BY RANGE (id);"
LATE_LEAF = "CREATE TABLE late (LIKE t); INSERT INTO late VALUES (150, 2000000001, 'v')"


@pytest.fixture
def partitioned(lab):
    return adopt(lab.fleet("a", "b"), PARENT + """
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (3);
        CREATE TABLE high (v text, id bigint NOT NULL, k bigint NOT NULL);
        ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (3) TO (2000000000)""",
                 "INSERT INTO t SELECT k, id, 'v' FROM keys, generate_series(1, 5) id",
                 schema_b=PARENT + """
        CREATE TABLE early PARTITION OF t FOR VALUES FROM (MINVALUE) TO (5) PARTITION BY HASH (k);
        CREATE TABLE even PARTITION OF early FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE odd PARTITION OF early FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE TABLE rest PARTITION OF t DEFAULT""")


@pytest.mark.parametrize("capture", ["auto", "triggers"])
def test_b24_partitions_with_other_bounds_and_column_orders(partitioned, capture):
    partitioned.set(chunk_size="16kB", lanes=1, capture=capture)
    with intact(partitioned):
        with frozen_at(partitioned, "chunk-committed") as worker:
            partitioned["a"].sql("""UPDATE t SET id = 7 WHERE id = 1; DELETE FROM high WHERE id = 3;
                                    UPDATE t SET id = 0 WHERE id = 5; UPDATE low SET v = 'new'""")
        worker.wait()


def test_b24_a_partitioned_table_under_load(partitioned):
    with Writers(partitioned, rate=300) as writers:
        partitioned.run(*MOVE)
        writers.wait_for(20)
    partitioned.run(*CLEANUP)
    assert_tidy(partitioned)


@pytest.mark.parametrize("change, leaf", [
    ("ALTER TABLE t DETACH PARTITION high", "high"),
    ("DROP TABLE low", "low"),
    ("ALTER TABLE t ATTACH PARTITION late DEFAULT", "late"),
], ids=["detach", "drop", "attach"])
def test_b24_changing_the_leaves_aborts_the_move_naming_the_leaf(partitioned, change, leaf):
    partitioned.run(*MOVE, "--hold")
    partitioned["a"].sql(LATE_LEAF)
    partitioned["a"].sql(change)
    assert leaf in partitioned.fails("cutover")
    assert_aborted(partitioned)


def test_trap_a_leaf_that_was_changed_while_detached_is_noticed(partitioned):
    partitioned.run(*MOVE, "--hold")
    partitioned["a"].sql("ALTER TABLE t DETACH PARTITION high")
    partitioned["a"].sql("UPDATE high SET v = 'unseen'")
    partitioned["a"].sql("ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (3) TO (2000000000)")
    result = partitioned.run("cutover", check=False)
    if result.returncode == 0:
        assert rows(partitioned["b"], "t", "k = 150") == rows(partitioned["a"], "t", "k = 150")
    else:
        assert "high" in result.stderr
        assert_aborted(partitioned)


@pytest.mark.parametrize("capture", ["auto", "triggers"])
@pytest.mark.parametrize("creation", [
    "CREATE TABLE late PARTITION OF t DEFAULT; INSERT INTO t VALUES (150, 2000000001, 'v')",
    f"{LATE_LEAF}; ALTER TABLE t ATTACH PARTITION late DEFAULT",
], ids=["empty", "filled-then-attached"])
def test_b24_a_partition_created_after_the_proof_loses_no_row(partitioned, creation, capture):
    partitioned.set(capture=capture)
    with frozen_at(partitioned, "switching") as worker:
        partitioned["a"].sql(creation)
    result = worker.wait(check=False)
    assert result.returncode == 0 or "ATTACH" in creation and "late" in result.stderr
    assert rows(partitioned[partitioned.owner(150)], "t", "id = 2000000001")


@pytest.mark.parametrize("mode", ["origin", "replica"])
@pytest.mark.parametrize("step", ["chunk-committed", None])
def test_b25_truncate_is_blocked_on_both_sides(partitioned, mode, step):
    def try_to_truncate():
        for shard, table in ("a", "t"), ("a", "high"), ("b", "t"), ("b", "odd"):
            with pytest.raises((psycopg.errors.ObjectInUse, psycopg.errors.LockNotAvailable)):
                partitioned[shard].sql(f"SET session_replication_role = {mode};"
                                       f"SET lock_timeout = '100ms'; TRUNCATE {table}")

    if step is None:
        with held(partitioned):
            try_to_truncate()
    else:
        with intact(partitioned):
            with frozen_at(partitioned, step) as worker:
                try_to_truncate()
            worker.wait()
    partitioned["a"].sql("TRUNCATE t")


@pytest.mark.parametrize("shard, change, named", [
    ("a", "ALTER TABLE t ADD COLUMN extra int DEFAULT 7", "extra"),
    ("a", "ALTER TABLE t ALTER v TYPE varchar(99)", "v"),
    ("a", "ALTER TABLE t RENAME v TO renamed", "v"),
    ("a", "ALTER TABLE t DROP v", "v"),
    ("a", "ALTER TABLE t RENAME TO other", "t"),
    ("a", "DROP TABLE t", "t"),
    ("b", "ALTER TABLE t ADD COLUMN extra int DEFAULT 7", "extra"),
    ("b", "ALTER TABLE t DROP v", "v"),
])
def test_b26_ddl_aborts_the_move_naming_table_and_change(fleet, shard, change, named):
    own_rows = fleet["b"].sql("SELECT k, id FROM t ORDER BY 1, 2")
    fleet.run(*MOVE, "--hold")
    fleet[shard].sql(change)
    message = fleet.fails("cutover")
    assert '"t"' in message and f'"{named}"' in message
    assert_aborted(fleet, tables=())
    assert fleet["b"].sql("SELECT k, id FROM t ORDER BY 1, 2") == own_rows


@pytest.mark.parametrize("change", [
    "ALTER TABLE t ADD COLUMN extra int DEFAULT 7",
    "ALTER TABLE t ALTER v TYPE text USING 'rewritten'",
    "ALTER TABLE t DROP v; ALTER TABLE t ADD v text DEFAULT 'another column'",
    'ALTER TABLE t DISABLE TRIGGER "Ballast_update"',
])
def test_b26_ddl_just_before_the_fence_is_not_missed(fleet, change):
    with frozen_at(fleet, "switching") as worker:
        fleet["a"].sql(f"SET lock_timeout = '20s'; {change}")
    if worker.wait(check=False).returncode != 0:
        assert '"t"' in worker.stderr and fleet.owner(150) == "a"
        return
    assert rows(fleet["b"], "t", "k = 150") == rows(fleet["a"], "t", "k = 150")
    with pytest.raises(psycopg.Error, match="does not own"):
        fleet["a"].sql("UPDATE t SET v = 'lost' WHERE k = 150")


@pytest.mark.one_in(2)
@pytest.mark.parametrize("shard, rewrite", [
    ("a", "VACUUM FULL t"), ("a", "CLUSTER t USING t_pkey"), ("b", "VACUUM FULL t"),
    ("a", "ALTER TABLE t ALTER v TYPE text USING v || ' rewritten'")])
def test_trap_a_rewrite_between_two_runs_voids_the_chunks(lab, shard, rewrite):
    fleet = lab.standard_fleet(rows_per_key=20)
    fleet.set(chunk_size="16kB", lanes=1)
    fleet["a"].sql("DELETE FROM t WHERE id < 4")
    with intact(fleet, repairs=True):
        assert fleet.run(*MOVE, fault="chunk-committed:kill:3", check=False).returncode == -9
        fleet[shard].sql(rewrite)
        fleet.run(*MOVE)


def test_trap_a_rewrite_after_the_proof_is_reconciled(fleet):
    with held(fleet, repairs=True):
        fleet["a"].sql("ALTER TABLE t ALTER v TYPE text USING v || ' rewritten'")
    assert recorded(fleet, "rows_repaired") >= 500


@pytest.mark.parametrize("sabotage", [
    "ALTER PUBLICATION {0} DROP TABLE t; {1}; ALTER PUBLICATION {0} ADD TABLE t",
    "ALTER PUBLICATION {0} SET (publish = 'insert'); {1}",
    "DROP PUBLICATION {0}; {1}",
], ids=["table-dropped-and-added", "inserts-only", "dropped"])
def test_a_publication_changed_after_the_proof_loses_no_write(fleet, sabotage):
    fleet.run(*MOVE, "--hold")
    name = fleet["a"].value("SELECT pubname FROM pg_publication")
    fleet["a"].sql(sabotage.format(name, "UPDATE t SET v = 'unsent' WHERE k = 150"))
    fleet.run("cutover", check=False)
    assert fleet[fleet.owner(150)].sql("SELECT DISTINCT v FROM t WHERE k = 150") == [("unsent",)]


@pytest.mark.parametrize("step", ["round-committed", "chunk-copied", "locked"])
def test_b26_ddl_that_queues_behind_a_round_is_no_deadlock(lab, step):
    fleet = lab.standard_fleet(rows_per_key=20)
    fleet.set(chunk_size="16kB")
    with ThreadPoolExecutor() as pool:
        with frozen_at(fleet, step) as worker:
            # A writer of the range waits at the fence with a lock that the DDL needs.
            pool.submit(fleet["a"].sql, "UPDATE t SET v = 'new' WHERE k = 150")
            ddl = pool.submit(fleet["a"].sql, "ALTER TABLE t ADD COLUMN extra int")
            wait_until(lambda: ddl.done() or fleet["a"].sql(
                "SELECT FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND NOT granted"))
        ddl.result()
    assert worker.wait(check=False).returncode == 1 and '"extra"' in worker.stderr
    assert_aborted(fleet)


def test_an_enum_label_renamed_on_the_source_mid_move(lab):
    fleet = adopt(lab.fleet("a", "b"), """CREATE TYPE mood AS ENUM ('sad', 'ok');
                  CREATE TABLE t (k bigint PRIMARY KEY, m mood)""",
                  "INSERT INTO t SELECT k, 'sad' FROM keys WHERE k < 200")
    with held(fleet, repairs=True):
        fleet["a"].sql("""ALTER TYPE mood RENAME VALUE 'sad' TO 'spare';
            ALTER TYPE mood RENAME VALUE 'ok' TO 'sad'; ALTER TYPE mood RENAME VALUE 'spare' TO 'ok'
            """)


def test_a_table_with_the_shard_column_created_mid_move_is_not_left_behind(fleet):
    fleet.run(*MOVE, "--hold")
    fleet.everywhere("CREATE TABLE public.notes (k bigint PRIMARY KEY)")
    fleet["a"].sql("INSERT INTO notes VALUES (150)")
    assert "notes" in fleet.fails("cutover")
    assert fleet.owner(150) == "a"
