"""A comparison that reads pages, and finds the rows that differ in a sketch."""

import re

import pytest

from harness import Writers, rows
from tests.integration.move.support import (
    IN_RANGE, MOVE, ROLLBACK, adopt, frozen_at, intact, kill_at, recorded, statistic)
from tests.integration.move.test_page_scan import (
    BY_ID, CHANGES, FILL, PLAIN, all_rows_of, cut_scans_short, one_chunk_a_round, proved)

NO_RANGES = "reconcile-chunk:kill"
CODES = "CREATE TABLE t (k bigint PRIMARY KEY, code int UNIQUE, v text)"
FILL_CODES = "INSERT INTO t SELECT k, k, repeat('v', 1000) FROM keys"
SWAP_CODES = """UPDATE t SET code = -code WHERE {}; UPDATE t SET code = 299 + code WHERE code < 0"""


def after_a_lost_slot(lab, schema=PLAIN, fill=FILL, tables=("t",)):
    """A move that is copied and proved, and whose temporary slot has gone with its worker."""
    fleet = adopt(lab.fleet("a", "b", slots="temporary"), schema, fill, tables)
    fleet.run(*MOVE, "--hold")
    return fleet


def statements_from_now(shard):
    shard.superuser.sql(f"ALTER DATABASE {shard.name} SET log_statement = 'all'")
    logged = len(shard.server.log)
    return lambda: shard.server.log[logged:]


def assert_arrived(fleet, tables=("t",)):
    assert fleet.owner(150) == "b"
    for table in tables:
        assert rows(fleet["b"], table, IN_RANGE) == rows(fleet["a"], table, IN_RANGE)


def test_one_reading_of_the_pages_repairs_and_proves(lab):
    fleet = lab.standard_fleet(rows_per_key=200, slots="temporary")
    fleet.run(*MOVE, "--hold")
    fleet["a"].sql("""UPDATE t SET v = 'new' WHERE k = 150 AND id <= 5;
        DELETE FROM t WHERE k = 151 AND id <= 3; INSERT INTO t VALUES (152, -1, 'new')""")
    fetched, statements = statistic(fleet["a"], "idx_tup_fetch"), statements_from_now(fleet["a"])
    fleet.run("cutover", fault=NO_RANGES)
    assert statistic(fleet["a"], "idx_tup_fetch") - fetched < 2000  # The double reads.
    assert "AS total" not in statements(), "it read a digest as well"
    assert recorded(fleet, "rows_repaired") == 9
    assert proved(fleet) == all_rows_of(fleet["a"])
    assert_arrived(fleet)


@pytest.mark.parametrize("schema", [PLAIN, BY_ID], ids=["plain", "partitioned"])
def test_half_a_copy_is_compared_as_far_as_it_goes(lab, schema):
    fleet = adopt(lab.fleet("a", "b", slots="temporary"), schema, FILL)
    fleet.set(chunk_size="32kB", lanes=1)
    with intact(fleet, repairs=True):
        kill_at(fleet, "chunk-committed", arrival=4)
        copied = int(fleet["b"].value("SELECT bound[1] FROM ballast.copied"))
        fleet["a"].sql(CHANGES)
        statements = statements_from_now(fleet["a"])
        fleet.set(chunk_size="16kB", round_time="0")
        worker = fleet.spawn(*MOVE, fault=f"differences-copied:stop,{NO_RANGES}")
        worker.wait_frozen()
        fleet["a"].sql("UPDATE t SET v = v || v")  # Onto pages that are not copied yet.
        worker.thaw()
        worker.wait()
        listed = re.findall(r"COPY \(SELECT hashint4.* FROM ONLY .*?t.ctid < '\((\d+),0\)' AND co",
                            statements())
        assert max(map(int, listed)) == copied and recorded(fleet, "rows_repaired") > 0


@pytest.mark.one_in(2)
@pytest.mark.parametrize("schema, step, arrival", [
    (PLAIN, "chunk-compared", 45), (BY_ID, "chunk-compared", 30),
    (PLAIN, "differences-copied", 1), (BY_ID, "differences-copied", 1)],
    ids=["scan", "scan-partitioned", "repair", "repair-partitioned"])
def test_rows_that_differ_change_again_meanwhile(lab, schema, step, arrival):
    fleet = one_chunk_a_round(after_a_lost_slot(lab, schema))
    fleet["a"].sql("UPDATE t SET v = 'missed' WHERE id = 1; DELETE FROM t WHERE id = 2")
    statements = statements_from_now(fleet["a"])
    worker = fleet.spawn("cutover", fault=f"{step}:stop:{arrival},{NO_RANGES}")
    worker.wait_frozen()
    fleet["a"].sql(f"{CHANGES}; INSERT INTO t SELECT k, 2, 'back' FROM generate_series(140, 199) k")
    worker.thaw()
    worker.wait()
    assert not re.search("AS total.* FROM ONLY", statements()), "the proof read the pages again"
    assert proved(fleet) == all_rows_of(fleet["a"])
    assert_arrived(fleet)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("seed", [1, 2])
def test_a_comparison_under_writes_and_vacuums(lab, seed):
    fleet = adopt(lab.fleet("a", "b", slots="temporary"), PLAIN, FILL)
    fleet.set(chunk_size="48kB", round_time="0")
    with Writers(fleet, range(90, 210), rate=500, seed=seed) as writers:
        fleet.run(*MOVE, "--hold")
        writers.wait_for(200)
        worker = fleet.spawn("cutover", fault=NO_RANGES)
        while worker.running:
            fleet.everywhere("VACUUM (TRUNCATE off) t")
        worker.wait()
        assert recorded(fleet, "rows_repaired") > 0
        fleet.run("cleanup", "--grace", "0")


def test_rows_that_change_during_the_scan_take_no_room_in_the_sketch(lab):
    fleet = one_chunk_a_round(after_a_lost_slot(lab), compare_budget="4kB")
    fleet["a"].sql("DELETE FROM t WHERE k = 150")
    worker = fleet.spawn("cutover", fault=f"chunk-compared:stop:45,{NO_RANGES}")
    worker.wait_frozen()
    fleet["a"].sql("UPDATE t SET v = 'new'")
    worker.thaw()
    worker.wait()
    assert recorded(fleet, "rows_repaired") == 5
    assert_arrived(fleet)


def test_a_repair_is_not_taken_on_trust(lab):
    fleet = after_a_lost_slot(lab, PLAIN + """;
        CREATE FUNCTION kept(text) RETURNS text IMMUTABLE RETURN $1;
        ALTER TABLE t ADD derived text GENERATED ALWAYS AS (kept(v)) STORED""")
    fleet["a"].sql("UPDATE t SET v = 'new' WHERE k = 150")
    fleet["b"].sql("CREATE OR REPLACE FUNCTION kept(text) RETURNS text IMMUTABLE RETURN 'damaged'")
    assert "differs in chunk" in fleet.fails("cutover")
    assert fleet.owner(150) == "a"


def test_ranges_take_over_where_too_much_differs(lab):
    fleet = after_a_lost_slot(lab)
    fleet.set(compare_budget="4kB")
    fleet["a"].sql("UPDATE t SET v = 'new' WHERE id < 3")
    with frozen_at(fleet, "reconcile-chunk", ("cutover",)) as worker:
        pass
    worker.wait()
    assert recorded(fleet, "rows_repaired") == 200
    assert_arrived(fleet)


def test_a_second_worker_turns_to_recent_rows_where_too_much_differs(lab):
    fleet = adopt(lab.fleet("a", "b"), PLAIN, FILL)
    fleet.set(compare_budget="8kB", chunk_size="16kB", lanes=1)
    fleet.run(*MOVE)
    fleet["b"].sql("UPDATE t SET v = 'new' WHERE id < 4; DELETE FROM t WHERE k = 150")
    kill_at(fleet, "recent-copied", ROLLBACK)
    fleet.run(*ROLLBACK, fault=NO_RANGES)
    assert rows(fleet["a"], "t", IN_RANGE) == rows(fleet["b"], "t", IN_RANGE)


@pytest.mark.parametrize("killed", [False, True])
def test_swapped_unique_values_are_all_deleted_first(lab, killed):
    fleet = after_a_lost_slot(lab, CODES, FILL_CODES)
    fleet.set(chunk_size="16kB")
    fleet["a"].sql(SWAP_CODES.format(IN_RANGE))
    if killed:
        kill_at(fleet, "differences-deleted", ("cutover",), arrival=2)
    statements = statements_from_now(fleet["b"])
    fleet.run("cutover", fault=NO_RANGES)
    assert "duplicate key" not in statements()
    assert_arrived(fleet)


def test_recent_rows_that_clash_with_stale_ones_are_left_to_the_sketch(lab):
    fleet = adopt(lab.fleet("a", "b"), CODES, FILL_CODES)
    fleet.set(chunk_size="16kB")
    fleet.run(*MOVE)
    fleet["b"].sql(SWAP_CODES.format(IN_RANGE))
    statements = statements_from_now(fleet["a"])
    fleet.run(*ROLLBACK, fault=NO_RANGES)
    assert re.search("duplicate key|deadlock detected", statements())
    assert rows(fleet["a"], "t", IN_RANGE) == rows(fleet["b"], "t", IN_RANGE)


def test_ranges_take_over_after_changes_clash_twice(lab):
    fleet = one_chunk_a_round(after_a_lost_slot(lab, CODES, FILL_CODES))
    fleet["a"].sql("DELETE FROM t WHERE k IN (110, 111)")
    statements = statements_from_now(fleet["b"])
    worker = fleet.spawn("cutover", fault="chunk-compared:stop:1,chunk-compared:stop:5,"
                                          "reconcile-deleted:stop")
    for key in 110, 111:
        worker.wait_frozen()
        fleet["a"].sql(f"UPDATE t SET code = {key} WHERE k = {key + 50}")
        worker.thaw()
    worker.wait_frozen()
    worker.thaw()
    worker.wait()
    assert statements().count("duplicate key") == 2
    assert_arrived(fleet)


def test_a_table_that_is_repaired_is_not_compared_again_by_the_next_worker(lab):
    tables = ("t", "u")
    fleet = adopt(lab.fleet("a", "b"), PLAIN + "; CREATE TABLE u (LIKE t INCLUDING ALL)",
                  FILL + "; INSERT INTO u TABLE t", tables)
    fleet.set(whole_scan_limit="0")
    fleet.run(*MOVE)
    fleet["b"].sql("DELETE FROM t WHERE k = 150; DELETE FROM u WHERE k = 150")
    kill_at(fleet, "differences-copied", ROLLBACK, arrival=2)
    fleet["b"].sql("DELETE FROM t WHERE k = 151; DELETE FROM u WHERE k = 151")
    statements = statements_from_now(fleet["b"])
    fleet.run(*ROLLBACK)
    assert set(re.findall(r"COPY \(SELECT hashint4.* ONLY public.(\w) t", statements())) == {"u"}
    for table in tables:
        assert rows(fleet["a"], table, IN_RANGE) == rows(fleet["b"], table, IN_RANGE)


def test_a_partition_that_comes_during_the_scan_arrives(lab):
    fleet = one_chunk_a_round(after_a_lost_slot(lab, """
        CREATE TABLE t (k bigint, id bigint, v text, PRIMARY KEY (k, id)) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100)"""))
    fleet["a"].sql("DELETE FROM t WHERE k = 190")
    worker = fleet.spawn("cutover", fault=f"chunk-compared:stop:9,{NO_RANGES}")
    worker.wait_frozen()
    fleet.everywhere("""CREATE TABLE high (LIKE t INCLUDING ALL);
                        ALTER TABLE t ATTACH PARTITION high DEFAULT""")
    fleet["a"].sql("INSERT INTO t VALUES (150, 150, 'late')")
    worker.thaw()
    worker.wait()
    assert rows(fleet["b"], "high").total() == 1
    assert_arrived(fleet)


def test_a_small_table_s_scans_do_not_keep_a_large_one_from_its_ranges(lab):
    fleet = after_a_lost_slot(lab, "CREATE TABLE s (k bigint PRIMARY KEY);" + PLAIN,
                              "INSERT INTO s TABLE keys;" + FILL, ("s", "t"))
    one_chunk_a_round(fleet, whole_scan_limit="0")
    statements = statements_from_now(fleet["a"])
    cut_scans_short(fleet, ("verify", "--repair"))
    assert "SAVEPOINT chunk; COPY" in statements(), "it listed no range"
