"""I5: a proof that can fail, and what it blocks."""

import pytest

from harness import rows
from harness.proxy import Proxy
from tests.integration.move.support import (
    IN_RANGE, MOVE, ROLLBACK, adopt, assert_aborted, behind_the_fence, frozen_at, intact, recorded)

DAMAGE = {
    "shifted-boundary": "UPDATE t SET x = 'ab', y = 'c' WHERE k = 150 AND id = 1",
    "null-for-empty": "UPDATE t SET empty = NULL WHERE k = 150 AND id = 1",
    "swapped-between-rows": "UPDATE t SET n = 3 - n WHERE k = 150",
    "swapped-between-columns": "UPDATE t SET x = y, y = x WHERE k = 150 AND id = 1",
    "missing-row": "DELETE FROM t WHERE k = 150 AND id = 1",
    "row-past-the-last": "INSERT INTO t (k, id) VALUES (199, 999)",
    "row-before-the-first": "INSERT INTO t (k, id) VALUES (100, -1)",
    "sign": "UPDATE t SET amount = -amount WHERE k = 150 AND id = 1",
    "scale": "UPDATE t SET amount = 5.00 WHERE k = 150 AND id = 1",
    "last-bit-of-a-float": "UPDATE t SET f = 0.1::float8 + 0.2::float8 WHERE k = 150 AND id = 1",
    "both-halves-of-a-bigint": "UPDATE t SET big = big # 4294967297 WHERE k = 150 AND id = 1",
    "both-halves-of-a-time": "UPDATE t SET at = at + '4294.967297s' WHERE k = 150 AND id = 1",
    "null-for-zero": "UPDATE t SET big = NULL WHERE k = 150 AND id = 1",
    "two-columns-alike": "UPDATE t SET big = 7, twin = 7 WHERE k = 150 AND id = 1",
    "padding": "UPDATE t SET padded = 'p ' WHERE k = 150 AND id = 1",
    "case-of-citext": "UPDATE t SET name = 'NAME' WHERE k = 150 AND id = 1",
}


@pytest.fixture
def wide(lab):
    return adopt(lab.fleet("a", "b"), """
        CREATE EXTENSION citext;
        CREATE TABLE t (k bigint, id bigint, x text, y text, empty text, n int, amount numeric,
                        f float8, name citext, big bigint, twin bigint, at timestamp, padded bpchar,
                        PRIMARY KEY (k, id))""", """
        INSERT INTO t SELECT k, id, 'a', 'bc', '', id, 5.0, 0.3, 'Name', 0, 0, '2000-01-01', 'p'
        FROM keys, generate_series(1, 2) id""")


@pytest.mark.parametrize("damage", DAMAGE)
def test_b32_each_kind_of_damage_blocks_the_cutover(wide, damage):
    with frozen_at(wide, "verifying") as worker:
        behind_the_fence(wide["b"], DAMAGE[damage])
    result = worker.wait(check=False)
    assert result.returncode == 1 and '"t"' in result.stderr and "chunk" in result.stderr
    assert wide.owner(150) == "a"


def test_the_last_of_1600_columns_is_proved(lab):
    columns = ", ".join(f"c{n:04} {'int2' if n % 8 else 'bool'}" for n in range(1598))
    fleet = adopt(lab.fleet("a", "b"), f"CREATE TABLE t (k bigint PRIMARY KEY, {columns}, z int)",
                  "INSERT INTO t (k) SELECT k FROM keys")
    fleet.run(*MOVE, "--hold")
    behind_the_fence(fleet["b"], "UPDATE t SET z = 0 WHERE k = 150")
    assert "chunk" in fleet.fails("verify")


def test_b32_two_equal_extra_rows_do_not_cancel_out(lab):
    fleet = adopt(lab.fleet("a", "b"),
                  "CREATE TABLE t (k bigint, n int); ALTER TABLE t REPLICA IDENTITY FULL",
                  "INSERT INTO t SELECT k, 1 FROM keys, generate_series(1, 2)")
    with frozen_at(fleet, "verifying") as worker:
        behind_the_fence(fleet["b"], "UPDATE t SET n = 2 WHERE k = 150")
    assert worker.wait(check=False).returncode == 1 and '"t"' in worker.stderr
    assert fleet.owner(150) == "a"


@pytest.fixture
def damaged(fleet):
    """A held move whose latest proof has failed."""
    fleet.run(*MOVE, "--hold")
    behind_the_fence(fleet["b"], "UPDATE t SET v = 'damaged' WHERE k = 150 AND id < 3")
    assert "--repair" in fleet.fails("verify")
    return fleet


def test_a_difference_is_never_repaired_quietly(damaged):
    for command in ("cutover",), MOVE, ("resume",), ("verify",):
        damaged.fails(*command)
    assert damaged.owner(150) == "a" and rows(damaged["b"], "t", "v = 'damaged'").total() == 2
    damaged.run("abort")
    assert_aborted(damaged)


def test_a_difference_is_repaired_on_request_and_counted(damaged):
    damaged.run("verify", "--repair")
    assert recorded(damaged, "rows_repaired") == 2
    damaged.run("cutover")
    assert rows(damaged["b"], "t", IN_RANGE) == rows(damaged["a"], "t", IN_RANGE)


def test_a_cutover_reads_the_recorded_proof_and_not_the_stage(fleet):
    fleet.run(*MOVE, "--hold")
    behind_the_fence(fleet["b"], "UPDATE t SET v = 'damaged' WHERE k = 150")
    fleet.catalog.sql("DELETE FROM ballast.proof_chunk")
    fleet.fails("cutover")
    assert fleet.owner(150) == "a"


def test_a_bad_batch_shows_during_the_copy(lab):
    fleet = lab.standard_fleet(rows_per_key=100)
    fleet.set(chunk_size="16kB", lanes=1)
    fleet["a"].sql("DELETE FROM t WHERE k < 100")
    fleet["a"].sql("VACUUM FULL t")
    with frozen_at(fleet, "chunk-committed") as worker:
        behind_the_fence(fleet["b"], f"UPDATE t SET v = 'damaged' WHERE {IN_RANGE}")
    assert worker.wait(check=False).returncode == 1 and '"t"' in worker.stderr
    assert recorded(fleet, "stage") == "copying"
    assert rows(fleet["b"], "t", IN_RANGE).total() < 10000


@pytest.mark.parametrize("meddling", [
    """CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN NEW.v := 'meddled'; RETURN NEW; END $$;
       CREATE TRIGGER meddle BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION meddle();
       ALTER TABLE t ENABLE ALWAYS TRIGGER meddle""",
    "CREATE RULE keep AS ON DELETE TO t DO INSTEAD NOTHING; ALTER TABLE t ENABLE ALWAYS RULE keep",
], ids=["trigger", "rule"])
def test_what_would_alter_the_rounds_after_the_proof_is_noticed(fleet, meddling):
    with frozen_at(fleet, "switching") as worker:
        fleet["b"].sql(meddling)
        fleet["a"].sql("INSERT INTO t VALUES (150, 9, 'new'); DELETE FROM t WHERE k = 151")
    worker.wait(check=False)
    assert rows(fleet[fleet.owner(150)], "t", IN_RANGE) == rows(fleet["a"], "t", IN_RANGE)


def test_double_reads_are_counted_before_each_cutover(fleet):
    with intact(fleet):
        fleet.run(*MOVE)
        fleet.run(*ROLLBACK)
        fleet.run(*MOVE)
        assert fleet.catalog.sql("SELECT move FROM ballast.proof WHERE double_reads > 0 "
                                 "GROUP BY 1 ORDER BY 1") == [(1,), (2,), (3,)]


def test_one_double_read_that_differs_blocks_the_cutover(fleet):
    with frozen_at(fleet, "proved") as worker:
        behind_the_fence(fleet["b"], f"UPDATE t SET v = 'damaged' WHERE {IN_RANGE} AND id = 1")
    assert worker.wait(check=False).returncode == 1 and "double read" in worker.stderr
    fleet.fails("cutover")
    assert fleet.owner(150) == "a"


@pytest.mark.parametrize("damaged", [False, True])
def test_double_reads_follow_the_keys_that_a_live_router_sees(fleet, damaged):
    def read_until(condition):
        worker.wait_until(lambda: client.execute("SELECT v FROM t WHERE k = 150") and condition(),
                          "the end of the double reads")

    fleet.set(double_read_window="10m" if damaged else "1s")
    with Proxy(fleet).connect() as client:
        worker = fleet.spawn(*MOVE)
        if damaged:
            read_until(lambda: "double reads" in (recorded(fleet, "waiting") or ""))
            behind_the_fence(fleet["b"], "UPDATE t SET v = 'damaged' WHERE k = 150 AND id = 1")
        read_until(lambda: not worker.running)
    assert fleet.owner(150) == ("a" if damaged else "b")
    assert not damaged or "double read" in worker.stderr and "150" in worker.stderr
    assert fleet.catalog.value("SELECT max(double_reads) FROM ballast.proof") > 0
