"""A proof that reads pages over many rounds, while rows move between them."""

import pytest

from harness import Writers, rows, wait_until
from tests.integration.move.support import (
    IN_RANGE, MOVE, ROLLBACK, adopt, behind_the_fence, frozen_at, intact, recorded, statistic)

COLUMNS = "k bigint, id bigint, v text, PRIMARY KEY (k, id)"
PLAIN = f"CREATE TABLE t ({COLUMNS})"
BY_ID = f"""CREATE TABLE t ({COLUMNS}) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (3);
    CREATE TABLE high PARTITION OF t DEFAULT"""
BY_KEY = f"""CREATE TABLE t ({COLUMNS}) PARTITION BY RANGE (k);
    CREATE TABLE apart PARTITION OF t FOR VALUES FROM (0) TO (100);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (100) TO (150);
    CREATE TABLE high PARTITION OF t DEFAULT"""
FILL = """INSERT INTO t SELECT k, id, repeat('v', 400) FROM keys, generate_series(1, 5) id
    ORDER BY hashint8(k * 5 + id)"""
CHANGES = """
    DELETE FROM t WHERE k % 7 = 0;
    UPDATE t SET v = 'short' WHERE k % 7 = 1;
    UPDATE t SET id = -id WHERE k % 7 = 2;
    UPDATE t SET k = 199 - k, id = id + 10 WHERE k % 7 = 3 AND k < 200;
    INSERT INTO t SELECT k, 20, 'new' FROM generate_series(90, 199) k"""
# The session that keeps the last round's snapshot.
EARLIER = """FROM pg_stat_activity WHERE datname = current_database()
    AND state = 'idle in transaction' AND query ~ 'SET TRANSACTION SNAPSHOT [^;]*;$'"""


def one_chunk_a_round(fleet, **settings):
    fleet.set(chunk_size="16kB", round_time="0", lanes=1, **settings)
    return fleet


def cut_scans_short(fleet, command, target="b"):
    """Runs it to its end, and breaks every scan by pages that reads table t on that target."""
    reading = """SELECT FROM pg_stat_activity WHERE datname = current_database()
        AND application_name ~ '^ballast .*move' AND query ~ 'hashint4.* FROM ONLY public.t '"""
    with fleet["a"].superuser.connect() as killer, fleet[target].superuser.connect() as watcher:
        worker = fleet.spawn(*command)
        while worker.running:
            if watcher.execute(reading).fetchall():
                killer.execute(f"SELECT pg_terminate_backend(pid) {EARLIER}")
    worker.wait()
    assert "trying again" in worker.stderr


def proved(fleet):
    return fleet.catalog.sql("SELECT chunk, source_rows, target_rows FROM ballast.proof_chunk"
                             " WHERE proof = (SELECT max(id) FROM ballast.proof)")


def all_rows_of(shard):
    count = rows(shard, "t", IN_RANGE).total()
    return [('"all rows"', count, count)]


@pytest.mark.one_in(2)
@pytest.mark.parametrize("schema, capture, arrival", [
    (PLAIN, "auto", 3), (PLAIN, "triggers", 45), (BY_ID, "auto", 45), (BY_KEY, "auto", 30)],
    ids=["early", "triggers", "by-id", "by-key"])
def test_rows_that_change_behind_and_ahead_of_the_scan_count_once(lab, schema, capture, arrival):
    fleet = one_chunk_a_round(adopt(lab.fleet("a", "b"), schema, FILL), capture=capture)
    with intact(fleet):
        with frozen_at(fleet, "chunk-compared", arrival=arrival) as worker:
            fleet["a"].sql(CHANGES)
        worker.wait()
        assert proved(fleet) == all_rows_of(fleet["a"])


@pytest.mark.one_in(3)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_move_and_its_rollback_scan_under_writes_and_vacuums(lab, seed):
    fleet = adopt(lab.fleet("a", "b"), PLAIN, FILL)
    fleet.set(chunk_size="48kB", round_time="0")
    with Writers(fleet, range(90, 210), rate=500, seed=seed) as writers:
        for command in MOVE, ROLLBACK:
            with frozen_at(fleet, "scan-corrected", command) as worker:
                writers.wait_for(20)
            while worker.running:
                fleet.everywhere("VACUUM (TRUNCATE off) t")
            worker.wait()
            assert [chunk for chunk, *_ in proved(fleet)] == ['"all rows"']
        fleet.run("cleanup", "--grace", "0")


def test_a_rollback_follows_rows_that_change_while_it_reads_the_target(lab):
    fleet = one_chunk_a_round(adopt(lab.fleet("a", "b"), PLAIN, FILL))
    fleet.run(*MOVE)
    fleet["b"].sql("UPDATE t SET v = 'recent' WHERE k = 150")
    fleet["a"].superuser.sql(f"ALTER DATABASE {fleet['a'].name} SET log_statement = 'all'")
    logged = len(fleet["a"].server.log)
    with frozen_at(fleet, "chunk-compared", ROLLBACK, arrival=60) as worker:
        assert rows(fleet["a"], "t", "v = 'recent'").total() == 5
        fleet["b"].sql(f"DELETE FROM t WHERE k % 7 = 0; UPDATE t SET v = 'new' WHERE {IN_RANGE}")
    worker.wait()
    assert "COPY (SELECT hashint4extended" not in fleet["a"].server.log[logged:], "it listed rows"
    assert proved(fleet) == all_rows_of(fleet["b"])
    assert rows(fleet["a"], "t", IN_RANGE) == rows(fleet["b"], "t", IN_RANGE)


@pytest.mark.parametrize("damaged", ["before it is read", "and then changed"])
def test_damage_shows_although_rows_change(lab, damaged):
    fleet = one_chunk_a_round(adopt(lab.fleet("a", "b"), PLAIN, FILL))
    with frozen_at(fleet, "chunk-compared", arrival=60) as worker:
        order = "DESC" if damaged == "before it is read" else "ASC"
        (key, row_id), = fleet["b"].sql(
            f"SELECT k, id FROM t WHERE {IN_RANGE} ORDER BY ctid {order} LIMIT 1")
        row = f"k = {key} AND id = {row_id}"
        behind_the_fence(fleet["b"], f"UPDATE t SET v = 'damaged' WHERE {row}")
        fleet["a"].sql(f"UPDATE t SET v = 'new' WHERE ({row}) = {damaged == 'and then changed'}")
    assert worker.wait(check=False).returncode == 1 and "differs in chunk" in worker.stderr
    assert fleet.owner(150) == "a"


def test_an_identity_in_two_spellings_counts_once_among_many_changes(lab):
    fleet = adopt(lab.fleet("a", "b"),
                  "CREATE TABLE t (k bigint, id numeric, v text, PRIMARY KEY (id, k))",
                  "INSERT INTO t SELECT k, id FROM keys, generate_series(1, 110) id"
                  f" WHERE {IN_RANGE} ORDER BY k")
    fleet.set(chunk_size="256kB", round_time="0", lanes=1)
    with intact(fleet):
        with frozen_at(fleet, "chunk-compared", arrival=4) as worker:
            # Each id then has 300 identities, so a batch of 20,000 ends among those of one.
            fleet["a"].sql("UPDATE t SET id = id * 1.0; UPDATE t SET id = id * 1.0")
        worker.wait()
        assert proved(fleet) == all_rows_of(fleet["a"])


def test_a_scan_holds_back_neither_ddl_nor_vacuum(lab):
    fleet = one_chunk_a_round(adopt(lab.fleet("a", "b"), PLAIN, FILL))
    with intact(fleet):
        with frozen_at(fleet, "chunk-compared", arrival=20) as worker:
            fleet.catalog.sql("UPDATE ballast.move SET paused = true")
            with fleet["b"].connect() as blocker, blocker.transaction():
                blocker.execute("SELECT FROM ballast.transfer FOR UPDATE")
                worker.thaw()
                for _ in range(2):  # Until it has heard of the pause.
                    lease = recorded(fleet, "lease_until")
                    wait_until(lambda lease=lease: recorded(fleet, "lease_until") > lease)
        fleet["a"].sql(f"LOCK t; {CHANGES}")
        changed = fleet["a"].value("SELECT pg_current_xact_id()::xid")
        wait_until(lambda: fleet["a"].superuser.sql(
            f"SELECT {EARLIER} AND age(backend_xmin) < age(xid '{changed}')"), "a later snapshot")
        fleet.catalog.sql("UPDATE ballast.move SET paused = false")
        worker.wait()
        assert proved(fleet) == all_rows_of(fleet["a"])


def test_ranges_take_over_from_a_scan_that_is_cut_short_three_times(lab):
    fleet = one_chunk_a_round(adopt(lab.fleet("a", "b"), PLAIN, FILL))
    with intact(fleet):
        cut_scans_short(fleet, MOVE)
        assert len(proved(fleet)) > 1


def test_a_round_comes_before_changes_overflow_their_budget(lab):
    fleet = lab.standard_fleet(rows_per_key=100)
    fleet.set(chunk_size="16kB", dirty_budget="64kB", lanes=1, round_time="10m")
    with intact(fleet):
        with frozen_at(fleet, "chunk-compared") as worker:
            fleet["a"].sql("DELETE FROM t WHERE k BETWEEN 100 AND 129")
        worker.wait()
        assert proved(fleet) == all_rows_of(fleet["a"])


def test_a_round_comes_when_the_slot_keeps_too_much(lab):
    def sampled():
        return fleet["a"].superuser.value(
            "SELECT max(query_start) FROM pg_stat_activity WHERE datname = current_database()"
            " AND application_name = 'ballast throttle' AND query ~ 'pg_replication_slots'")

    fleet = lab.standard_fleet(rows_per_key=50, private=True, catalog=lab.database())
    fleet.set(chunk_size="16kB", lanes=1, throttle_wal="2MB", round_time="10m")
    with intact(fleet):
        with frozen_at(fleet, "chunk-compared") as worker, fleet["b"].connect() as blocker:
            fleet["a"].sql("SELECT pg_logical_emit_message(false, 'app', repeat('x', 5000000));"
                           "DELETE FROM t WHERE k = 150")
            blocker.execute("BEGIN; LOCK t")
            worker.thaw()
            for _ in range(2):
                before = sampled()
                wait_until(lambda before=before: sampled() != before, "the throttle to look")
        worker.wait()
        assert proved(fleet) == all_rows_of(fleet["a"])


def test_a_table_of_any_size_is_not_read_through_its_index(lab):
    fleet = lab.standard_fleet(rows_per_key=200)
    fleet.set(whole_scan_limit="0")
    before = statistic(fleet["a"], "idx_tup_fetch")
    fleet.run(*MOVE)
    assert statistic(fleet["a"], "idx_tup_fetch") - before < 2000  # The double reads.
    assert proved(fleet) == all_rows_of(fleet["a"])


def test_a_rollback_leaves_what_is_written_meanwhile_to_its_rounds(lab):
    fleet = one_chunk_a_round(adopt(lab.fleet("a", "b"), PLAIN, FILL))
    fleet.run(*MOVE)
    fleet["b"].sql("UPDATE t SET v = 'recent' WHERE k = 150")
    with frozen_at(fleet, "chunk-compared", ROLLBACK) as worker:
        fleet["b"].sql("INSERT INTO t SELECT 151, id, 'new' FROM generate_series(10, 500) id")
    worker.wait()
    assert recorded(fleet, "rows_repaired") == 5
    assert rows(fleet["a"], "t", IN_RANGE) == rows(fleet["b"], "t", IN_RANGE)


def test_a_rollback_that_samples_a_delete_goes_straight_to_listing(lab):
    fleet = adopt(lab.fleet("a", "b"), PLAIN, "INSERT INTO t SELECT k, id, repeat('v', 1900)"
                  f" FROM keys, generate_series(1, 45) id WHERE {IN_RANGE}")
    fleet.run(*MOVE)
    fleet["b"].sql("DELETE FROM t WHERE id % 3 = 0; UPDATE t SET v = 'new' WHERE id = 1")
    fleet["b"].superuser.sql(f"ALTER DATABASE {fleet['b'].name} SET log_statement = 'all'")
    logged = len(fleet["b"].server.log)
    fleet.run(*ROLLBACK, fault="reconcile-chunk:kill")
    assert "AS total" not in fleet["b"].server.log[logged:], "it read a digest"
    assert proved(fleet) == all_rows_of(fleet["b"])
    assert rows(fleet["a"], "t", IN_RANGE) == rows(fleet["b"], "t", IN_RANGE)
