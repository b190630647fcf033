"""Comparing a copy row by row, repairing it, and what that counts for in the proof."""

import psycopg
import pytest

from harness import rows
from tests.integration.move.support import (
    IN_RANGE, MOVE, ROLLBACK, adopt, behind_the_fence, frozen_at, kill_at, recorded, statistic)

NO_LISTING = "reconcile-mended:kill,differences-copied:kill"


@pytest.fixture
def ranged(fleet):
    """Proves its table by ranges."""
    fleet.set(proof_order="keys")
    return fleet


def assert_rolled_back(fleet, tables=("t",)):
    """The fence has kept b's rows as they were, and the proof on record has counted them all."""
    assert fleet.owner(150) == "a"
    for table in tables:
        expected = rows(fleet["b"], table, IN_RANGE)
        assert rows(fleet["a"], table, IN_RANGE) == expected
        assert fleet.catalog.sql(
            "SELECT sum(source_rows), sum(target_rows) FROM ballast.proof_chunk"
            " WHERE proof = (SELECT max(id) FROM ballast.proof) AND table_name = %s",
            table) == [(expected.total(), expected.total())]


def test_a_repaired_range_is_read_again_for_the_proof(ranged):
    ranged.run(*MOVE)
    ranged["b"].sql("DELETE FROM t WHERE k = 150 AND id = 2")
    with frozen_at(ranged, "reconcile-mended", ROLLBACK) as worker:
        behind_the_fence(ranged["a"], "UPDATE t SET v = 'damaged' WHERE k = 150 AND id = 1")
    assert worker.wait(check=False).returncode == 1 and "differs in chunk" in worker.stderr
    assert ranged.owner(150) == "b"


def test_a_table_that_was_repaired_in_place_needs_no_further_pass(ranged):
    ranged.set(chunk_size="16kB")
    ranged.run(*MOVE)
    ranged["b"].sql("""UPDATE t SET v = 'new' WHERE k = 150; DELETE FROM t WHERE k IN (100, 199);
                      UPDATE t SET k = 101, id = 99 WHERE k = 198 AND id = 1""")
    ranged.run(*ROLLBACK, fault="chunk-compared:kill")
    assert recorded(ranged, "rows_repaired") == 17
    assert_rolled_back(ranged)


@pytest.mark.parametrize("order", ["keys", "pages"])
def test_inserts_and_updates_since_the_switch_need_no_listing_of_rows(lab, order):
    fleet = lab.standard_fleet(rows_per_key=50)
    fleet.set(proof_order=order, chunk_size="256kB")
    fleet.run(*MOVE)
    fleet["b"].sql("UPDATE t SET v = 'new' WHERE k BETWEEN 140 AND 169;"
                   "INSERT INTO t VALUES (199, -1, 'late')")
    fleet["b"].sql("VACUUM FREEZE t")
    fleet.run(*ROLLBACK, fault=NO_LISTING)
    assert recorded(fleet, "rows_repaired") == 1501
    assert_rolled_back(fleet)


@pytest.mark.parametrize("order", ["keys", "pages"])
def test_changes_that_no_xmin_shows_are_still_repaired(fleet, order):
    fleet.set(proof_order=order)
    with fleet["b"].connect() as early:
        with frozen_at(fleet, "ready") as worker:
            early.execute("BEGIN; SELECT pg_current_xact_id()")
        worker.wait()
        early.execute("UPDATE t SET v = 'early' WHERE k = 150; COMMIT")
    behind_the_fence(fleet["a"], "UPDATE t SET v = 'damaged' WHERE k = 151 AND id = 1")
    fleet.run(*ROLLBACK, fault="recent-copied:kill")
    assert recorded(fleet, "rows_repaired") == 6
    assert_rolled_back(fleet)


@pytest.mark.parametrize("order", ["keys", "pages"])
def test_a_recent_row_is_not_taken_on_trust(fleet, order):
    fleet.set(proof_order=order)
    fleet.run(*MOVE)
    fleet["b"].sql("UPDATE t SET v = 'new' WHERE k = 150")
    with frozen_at(fleet, "recent-copied", ROLLBACK) as worker:
        behind_the_fence(fleet["a"], "UPDATE t SET v = 'damaged' WHERE k = 150 AND id = 1")
        fleet["b"].sql("UPDATE t SET v = 'newer' WHERE k = 151")
    worker.wait()
    assert_rolled_back(fleet)


@pytest.mark.parametrize("order", ["keys", "pages"])
def test_a_second_worker_does_not_copy_the_recent_rows_again(fleet, order):
    fleet.set(proof_order=order)
    fleet.run(*MOVE)
    fleet["b"].sql("UPDATE t SET v = 'new' WHERE k = 150")
    inserted = statistic(fleet["a"], "n_tup_ins")
    kill_at(fleet, "recent-copied", ROLLBACK)
    fleet.run(*ROLLBACK)
    assert statistic(fleet["a"], "n_tup_ins") - inserted == recorded(fleet, "rows_repaired") == 5
    assert_rolled_back(fleet)


@pytest.mark.parametrize("order", ["keys", "pages"])
def test_a_cap_sizes_the_batches_of_recent_rows(fleet, order):
    fleet.set(proof_order=order)
    fleet.run(*MOVE)
    fleet["b"].sql(f"UPDATE t SET v = 'new' WHERE {IN_RANGE}")
    kill_at(fleet, "recent-copied", ("rollback", "--max-rate", "50rows"))
    assert 0 < rows(fleet["a"], "t", "v = 'new'").total() <= 100


@pytest.mark.parametrize("order, step", [
    ("keys", "reconcile-chunk"), ("pages", "differences-copied")])
def test_a_cap_sizes_what_a_comparison_repairs_at_once(fleet, order, step):
    fleet.set(proof_order=order)
    fleet.run(*MOVE)
    fleet["b"].sql(f"UPDATE t SET v = 'new' WHERE {IN_RANGE}")
    kill_at(fleet, "recent-copied", ("rollback", "--max-rate", "50rows"))
    before = rows(fleet["a"], "t", "v = 'new'").total()
    kill_at(fleet, step, ("rollback", "--max-rate", "50rows"), arrival=6)
    assert 0 < rows(fleet["a"], "t", "v = 'new'").total() - before <= 300


def test_what_a_killed_worker_compared_is_not_taken_for_proof(ranged):
    ranged.run(*MOVE)
    kill_at(ranged, "reconciled", ROLLBACK)
    behind_the_fence(ranged["a"], "UPDATE t SET v = 'damaged' WHERE k = 150 AND id = 1")
    assert "differs in chunk" in ranged.fails(*ROLLBACK)
    assert ranged.owner(150) == "b"


@pytest.mark.parametrize("step, change", [
    ("recent-copied", "UPDATE t SET v = 'new' WHERE k = 150"),
    ("differences-copied", "DELETE FROM t WHERE k = 150"),
    ("reconcile-chunk", "DELETE FROM t WHERE k = 150")])
def test_repairs_that_a_crash_of_the_target_loses_are_made_again(lab, step, change):
    fleet = lab.standard_fleet(private=True, catalog=lab.database())
    fleet["a"].server.configure({"wal_writer_delay": "10s"})
    fleet.set(proof_order="keys" if step == "reconcile-chunk" else "pages")
    fleet.run(*MOVE)
    before = rows(fleet["a"], "t", IN_RANGE)
    fleet["b"].sql(change)
    with frozen_at(fleet, step, ROLLBACK) as worker:
        assert rows(fleet["a"], "t", IN_RANGE) == rows(fleet["b"], "t", IN_RANGE)
        fleet["a"].server.restart(crash=True)
        assert rows(fleet["a"], "t", IN_RANGE) == before
    worker.wait()
    assert_rolled_back(fleet)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("step", ["recent-copied", "reconcile-chunk", "reconcile-deleted"])
@pytest.mark.parametrize("killed", [False, True])
def test_tables_with_and_without_a_second_unique_index_change_meanwhile(lab, step, killed):
    tables = ("t", "u", "v")
    fleet = adopt(lab.fleet("a", "b"), """
        CREATE TABLE t (k bigint PRIMARY KEY, code int, filler text);
        CREATE TABLE u (LIKE t INCLUDING ALL, UNIQUE (code));
        CREATE TABLE v (LIKE t INCLUDING ALL)""", """
        INSERT INTO t SELECT k, k, repeat('v', 1000) FROM keys;
        INSERT INTO u TABLE t; INSERT INTO v TABLE t""", tables)

    def swap_codes(where):
        for table in tables:
            fleet["b"].sql(f"UPDATE {table} SET code = -code WHERE {IN_RANGE} AND {where};"
                           f"UPDATE {table} SET code = 299 + code WHERE code < 0")

    fleet.set(chunk_size="16kB", proof_order="keys")
    fleet.run(*MOVE)
    swap_codes("k IN (110, 189)")
    if killed:
        kill_at(fleet, step, ROLLBACK)
        swap_codes("k IN (100, 199)")
        fleet.run(*ROLLBACK)
    else:
        with frozen_at(fleet, step, ROLLBACK) as worker:
            swap_codes("k IN (100, 199)")
        worker.wait()
    assert_rolled_back(fleet, tables)


@pytest.mark.parametrize("order", ["keys", "pages"])
def test_identities_that_a_copy_must_escape(lab, order):
    fleet = adopt(lab.fleet("a", "b"), """
        CREATE TABLE t (k bigint, name text, raw bytea, n int, PRIMARY KEY (k, name, raw))""", r"""
        INSERT INTO t SELECT k, name, convert_to(name, 'UTF8'), 0 FROM keys, unnest(
          ARRAY['', '\N', '\.', '\', 'NULL', '"é,{', E'a\tb\n', E'\b\f\r\013\001']) name""")
    fleet.set(proof_order=order)
    fleet.run(*MOVE)
    fleet["b"].sql("UPDATE t SET n = 1 WHERE k = 150; DELETE FROM t WHERE k = 151")
    fleet.run(*ROLLBACK)
    assert recorded(fleet, "rows_repaired") == 16
    assert_rolled_back(fleet)


@pytest.mark.parametrize("change, rows_changed", [
    ("UPDATE t SET n = 7 WHERE k < 140", 104_000), ("DELETE FROM t WHERE k < 190", 0)])
def test_a_table_that_no_index_can_cut_into_chunks(lab, change, rows_changed):
    fleet = adopt(lab.fleet("a", "b"),
                  "CREATE TABLE t (k bigint, n int); ALTER TABLE t REPLICA IDENTITY FULL",
                  "INSERT INTO t SELECT k, n % 2 FROM keys, generate_series(1, 2600) n"
                  f" WHERE {IN_RANGE}")
    fleet.run(*MOVE)
    fleet["b"].sql(change)
    fleet["a"].server.admin.sql(f"ALTER DATABASE {fleet['a'].name} SET log_statement = 'all'")
    logged, inserted = len(fleet["a"].server.log), statistic(fleet["a"], "n_tup_ins")
    fleet.run(*ROLLBACK)
    assert "FROM walk" in fleet["a"].server.log[logged:], "the server never had to sort"
    assert statistic(fleet["a"], "n_tup_ins") - inserted <= rows_changed
    assert_rolled_back(fleet)


def test_no_range_of_a_large_slice_scans_its_table(lab):
    fleet = lab.standard_fleet(rows_per_key=500)
    fleet.run(*MOVE)
    fleet.set(chunk_size="256kB", proof_order="keys")
    fleet["b"].sql(f"ANALYZE t; ALTER DATABASE {fleet['b'].name} SET random_page_cost = 10")
    before = statistic(fleet["b"], "seq_scan")
    fleet.run(*ROLLBACK)
    assert statistic(fleet["b"], "seq_scan") == before
    assert_rolled_back(fleet)


def test_a_proof_by_pages_finds_a_row_that_the_source_s_index_has_lost(lab):
    def let_index_take_rows(ready):
        fleet["b"].superuser.sql("UPDATE pg_index SET indisready = %s, indisvalid = %s"
                                 " WHERE indexrelid = 't_pkey'::regclass", ready, ready)

    fleet = lab.standard_fleet(rows_per_key=300)
    fleet.set(chunk_size="256kB")
    fleet.run(*MOVE)
    let_index_take_rows(False)
    fleet["b"].sql("INSERT INTO t VALUES (150, -5, 'hidden'); ANALYZE t")
    let_index_take_rows(True)
    assert "30001 rows on the source, 30000 on the target" in fleet.fails(*ROLLBACK)
    assert fleet.owner(150) == "b"


def test_a_unique_index_that_came_after_the_start(lab):
    fleet = adopt(lab.fleet("a", "b"), "CREATE TABLE t (k bigint PRIMARY KEY, code int, v text)",
                  "INSERT INTO t SELECT k, k, repeat('v', 1000) FROM keys")
    fleet.set(chunk_size="16kB")
    fleet.run(*MOVE)
    fleet["b"].sql("UPDATE t SET code = 299 - code WHERE k IN (110, 189)")
    with frozen_at(fleet, "attached", ROLLBACK) as worker:
        fleet.everywhere("CREATE UNIQUE INDEX ON t (code)")
    worker.wait()
    assert_rolled_back(fleet)


@pytest.mark.parametrize("order", ["keys", "pages"])
def test_a_rollback_under_inserts_and_updates_lists_no_rows(lab, order):
    def write(number):
        key = 100 + number * 37 % 100
        writer.execute(f"INSERT INTO t VALUES ({key}, {number}, 'new');"
                       f"UPDATE t SET v = '{number}' WHERE k = {key} AND id % 7 = 0")

    fleet = lab.standard_fleet(rows_per_key=50)
    fleet.set(proof_order=order, chunk_size="64kB")
    fleet.run(*MOVE)
    with fleet["b"].connect() as writer:
        for number in range(1000, 1200):
            write(number)
        worker = fleet.spawn(*ROLLBACK, fault=NO_LISTING)
        with pytest.raises(psycopg.Error, match='Shard "a" owns it'):
            for number in range(1200, 100_000):
                write(number)
    worker.wait()
    assert rows(fleet["a"], "t", IN_RANGE) == rows(fleet["b"], "t", IN_RANGE)
