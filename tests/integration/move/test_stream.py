"""Where the copy and the stream of changes meet."""

import os
import threading

import pytest

from harness import STANDARD_TABLE, Writers, cut_connections, rows, wait_until
from tests.integration.move.support import (
    CLEANUP, FAST, IN_RANGE, MOVE, NOISE, SLOW_MOVE, adopt, assert_no_leftovers, assert_tidy,
    frozen_at, held, intact, kill_at, latest, recorded)

CHURN = """
    UPDATE t SET v = 'new' WHERE k = 100; DELETE FROM t WHERE k = 101;
    UPDATE t SET id = -id WHERE k = 198; UPDATE t SET k = 100, id = id + 100 WHERE k = 199;
    UPDATE t SET k = 102, id = id + 200 WHERE k = 50; UPDATE t SET k = 51, id = -id WHERE k = 103;
    UPDATE t SET k = 197, id = id + 300 WHERE k = 104"""


@pytest.fixture
def chunked(lab):
    """The standard fleet, with a range of several chunks."""
    fleet = lab.standard_fleet(rows_per_key=20)
    fleet.set(chunk_size="16kB")
    return fleet


@pytest.mark.parametrize("slots", ["permanent", "temporary"])
def test_b01_no_change_is_missed_or_repeated(lab, slots):
    fleet = lab.standard_fleet(rows_per_key=20, slots=slots)
    fleet.set(chunk_size="16kB")
    with Writers(fleet, range(90, 210), rate=5000, threads=3) as writers:
        fleet.run(*MOVE)
        writers.wait_for(50)
    assert writers.redirects > 0 and recorded(fleet, "rows_repaired") == 0
    fleet.run(*CLEANUP)
    writers.verify()
    assert_tidy(fleet)


@pytest.mark.parametrize("step", ["snapshot", "chunk-copied", "chunk-committed"])
def test_b02_changes_racing_a_chunk(chunked, step):
    with intact(chunked):
        with frozen_at(chunked, step) as worker:
            chunked["a"].sql(CHURN)
        worker.wait()


def test_b02_rows_that_move_into_space_behind_the_cursor(chunked):
    chunked.set(lanes=1)
    with intact(chunked):
        kill_at(chunked, "chunk-committed", arrival=3)
        chunked["a"].sql("DELETE FROM t WHERE id <= 5")
        chunked["a"].sql("VACUUM t")
        chunked["a"].sql("UPDATE t SET v = v || 'grown' WHERE id > 15;"
                         "INSERT INTO t SELECT k, 0, 'new' FROM generate_series(0, 199) k")
        chunked.run(*MOVE)


def test_b02_changes_racing_the_copy_of_one_key(lab):
    fleet = lab.standard_fleet(rows_per_key=200)
    fleet["a"].sql("INSERT INTO t SELECT 150, id, 'v' FROM generate_series(201, 400) id; ANALYZE")
    fleet.set(chunk_size="8kB", lanes=1)
    with frozen_at(fleet, "chunk-committed", ("move", "--key", 150, "--to", "b", *FAST)) as worker:
        assert 0 < rows(fleet["b"], "t", "k = 150").total() < 400
        fleet["a"].sql("""UPDATE t SET id = -id WHERE k = 150 AND id > 390;
            UPDATE t SET id = id + 5000 WHERE k = 150 AND id BETWEEN 1 AND 5;
            UPDATE t SET k = 150, id = id + 9000 WHERE k = 149; DELETE FROM t WHERE id = 6""")
    worker.wait()
    assert rows(fleet["b"], "t", IN_RANGE) == rows(fleet["a"], "t", "k = 150")
    assert recorded(fleet, "rows_repaired") == 0


@pytest.mark.parametrize("resumed", [False, True])
def test_b03_a_commit_that_is_logged_but_not_visible(lab, resumed):
    fleet = lab.standard_fleet(rows_per_key=20, settings={
        "synchronous_standby_names": "never_answers", "synchronous_commit": "local"})
    fleet.set(chunk_size="16kB", lanes=1)
    with intact(fleet), fleet["a"].connect() as client:
        if resumed:
            kill_at(fleet, "chunk-committed", arrival=2)
        else:
            worker = fleet.spawn(*MOVE, "--hold", fault="attached:stop")
            worker.wait_frozen()
        commit = threading.Thread(target=client.execute, daemon=True, args=[
            "SET synchronous_commit = on; UPDATE t SET v = 'waited' WHERE id IN (1, 20)"])
        commit.start()
        try:
            wait_until(lambda: fleet["a"].sql(
                "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
            if not resumed:
                worker.thaw()
                worker.wait()
            fleet.run(*MOVE, "--hold")
            assert not rows(fleet["b"], "t", "v = 'waited'")
        finally:
            client.cancel()
            commit.join()
        fleet.run("cutover")
    assert rows(fleet["b"], "t", "v = 'waited'").total() == 200


@pytest.mark.one_in(2)
@pytest.mark.parametrize("shard, step", [("b", "chunk-copied"), ("b", "chunk-committed"),
                                         ("a", "snapshot"), ("a", "chunk-copied")])
def test_b04_a_backend_that_ends_around_a_chunk(chunked, shard, step):
    with intact(chunked):
        with frozen_at(chunked, step) as worker:
            assert cut_connections(chunked[shard]) > 0
        worker.wait()


def test_b04_a_source_backend_that_ends_in_the_middle_of_a_chunk(lab):
    # Its one page is one chunk, and far more than the sockets between the shards can hold.
    fleet = adopt(lab.fleet("a", "b"),
                  f"{STANDARD_TABLE}; ALTER TABLE t ALTER v SET STORAGE EXTERNAL",
                  "INSERT INTO t SELECT k, 1, repeat('x', 2000000) FROM keys WHERE k / 15 = 10")
    copying = "pid IN (SELECT pid FROM pg_stat_progress_copy WHERE tuples_processed > 0)"
    worker = fleet.spawn(*MOVE[:4], "--max-rate", "4MB")
    wait_until(lambda: cut_connections(fleet["a"], copying), "the copy to start")
    fleet.run("resume", *FAST)
    assert "trying again" in worker.wait().stderr
    digests = "SELECT k, length(v), hashtext(v) FROM t ORDER BY k"
    assert fleet["b"].sql(digests) == fleet["a"].sql(digests)


def test_b05_progress_follows_commits_and_not_row_positions(fleet):
    def crash_in_a_round():
        kill_at(fleet, "round-committed", ("verify",))

    with held(fleet), fleet["a"].connect() as first:
        first.execute("BEGIN; UPDATE t SET v = 'first' WHERE k = 150")
        fleet["a"].sql("UPDATE t SET v = 'second' WHERE k = 151")
        crash_in_a_round()
        fleet.run("verify")
        first.execute("COMMIT; BEGIN")
        with first.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write("".join(f"{100 + n % 100}\t{1000 + n}\tloaded\n" for n in range(10000)))
        crash_in_a_round()
        first.execute("COMMIT")
        crash_in_a_round()


def test_trap_a_write_from_before_the_publication_is_not_missed(fleet):
    with intact(fleet), fleet["a"].connect() as early:
        early.execute("BEGIN; UPDATE t SET v = 'early' WHERE k = 150")
        worker = fleet.spawn(*MOVE)
        worker.wait_until(lambda: recorded(fleet, "waiting"), "waiting for the writer")
        early.execute("UPDATE t SET v = 'late' WHERE k = 151; COMMIT")
        worker.wait()


@pytest.mark.parametrize("capture", ["auto", "triggers"])
def test_b27_transactions_far_larger_than_the_budget(fleet, capture):
    fleet.set(dirty_budget="64kB", capture=capture)
    load = "INSERT INTO t SELECT 100 + n % 100, {} + n, '{}' FROM generate_series(1, 15000) n"
    with held(fleet, repairs=True):
        fleet["a"].sql(f"""BEGIN; {load.format(100000, 'kept')}; SAVEPOINT s;
            {load.format(200000, 'undone')}; DELETE FROM t WHERE k = 150; ROLLBACK TO s;
            UPDATE t SET v = 'after' WHERE k = 151; COMMIT;
            BEGIN; {load.format(300000, 'undone')}; ROLLBACK""")
    assert not rows(fleet["b"], "t", "v = 'undone'")


def test_b27_memory_does_not_grow_with_a_transaction(lab):
    fleet = adopt(lab.fleet("a", "b"), "CREATE TABLE t (k bigint, id text, PRIMARY KEY (k, id))",
                  "INSERT INTO t SELECT k, 'old' FROM keys")
    fleet.set(dirty_budget="1MB")
    fleet.run(*MOVE, "--hold")
    # The keys alone come to 100 MB.
    fleet["a"].sql("INSERT INTO t SELECT 100 + n % 100, lpad(n::text, 1900, 'x') "
                   "FROM generate_series(1, 55000) n")
    with frozen_at(fleet, "granted", ("cutover",)) as worker:
        # A sanitizer's own memory would count too.
        assert worker.peak_memory < 100e6 or "-fsanitize" in os.environ.get("CFLAGS", "")
    worker.wait()
    count = f"SELECT count(DISTINCT md5(id)), count(*) FROM t WHERE {IN_RANGE}"
    assert fleet["b"].sql(count) == [(55001, 55100)]


def test_a_row_larger_than_the_memory_budget(fleet):
    fleet["a"].sql("ALTER TABLE t ALTER v SET COMPRESSION lz4;"
                   f"UPDATE t SET v = repeat({NOISE.format(seed=1, n=32)}, 135 * 1024) "
                   "WHERE k = 150 AND id = 1")
    fleet.run(*MOVE)
    digest = "SELECT length(v), hashtext(v) FROM t WHERE k = 150 AND id = 1"
    assert fleet["b"].sql(digest) == fleet["a"].sql(digest)
    assert fleet["b"].value(digest) == 135 * 2**20


def test_b28_the_slot_advances_while_only_another_database_writes(lab):
    fleet = lab.standard_fleet(rows_per_key=60)
    neighbour = lab.database(fleet["a"].server)
    with intact(fleet):
        worker = fleet.spawn(*SLOW_MOVE)
        worker.wait_until(lambda: recorded(fleet, "rows_copied"), "the copy to start")
        fleet.run("pause")
        position = neighbour.value("CREATE TABLE busy AS SELECT generate_series(1, 100000);"
                                   "SELECT pg_current_wal_insert_lsn()")
        worker.wait_until(lambda: fleet["a"].value(
            "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots", position),
            "the slot to advance")
        fleet.run("resume", *FAST)
        worker.wait()
        assert latest(fleet)["stage"] == "switched"
        assert_no_leftovers(fleet)  # No slot is kept for a rollback.


def test_past_its_wal_budget_a_move_drops_the_slot_and_keeps_its_chunks(lab, chunked):
    chunked.set(wal_budget="2MB", lanes=1)
    with intact(chunked, repairs=True):
        with frozen_at(chunked, "chunk-committed", arrival=3) as worker:
            copied = chunked["b"].sql(f"SELECT xmin, k, id FROM t WHERE {IN_RANGE} AND k <> 100")
            chunked["a"].sql("UPDATE t SET v = 'new' WHERE k = 100")
            lab.database(chunked["a"].server).sql(
                "CREATE TABLE busy AS SELECT generate_series(1, 200000)")
        if worker.wait(check=False).returncode != 0:
            assert "wal_budget" in worker.stderr
            assert not chunked["a"].sql("SELECT FROM pg_replication_slots")
            chunked.run(*MOVE)
    assert copied and set(copied) <= set(chunked["b"].sql("SELECT xmin, k, id FROM t"))


def test_a_restart_goes_on_from_the_recorded_chunks(chunked):
    with intact(chunked):
        kill_at(chunked, "chunk-committed", arrival=3)
        copied = chunked["b"].sql(f"SELECT xmin, k, id FROM t WHERE {IN_RANGE}")
        chunked.run(*MOVE)
    assert 0 < len(copied) < 2000
    assert set(copied) <= set(chunked["b"].sql("SELECT xmin, k, id FROM t"))


@pytest.mark.parametrize("capture", ["auto", "triggers"])
def test_writes_in_replica_mode_and_by_subtransactions_are_followed(fleet, capture):
    fleet.set(capture=capture)
    with held(fleet):
        fleet["a"].sql("SET session_replication_role = replica; UPDATE t SET v = 'r' WHERE k = 150")
        fleet["a"].sql("""DO $$ BEGIN FOR n IN 100..199 LOOP BEGIN
            INSERT INTO t VALUES (n, 3 + n % 5, 'sub'); EXCEPTION WHEN unique_violation THEN END;
            END LOOP; END $$""")
        fleet["a"].sql("SET synchronous_commit = off; INSERT INTO t VALUES (152, 1, 'upsert') "
                       "ON CONFLICT (k, id) DO UPDATE SET v = excluded.v")
        fleet["a"].sql("MERGE INTO t USING (VALUES (153)) s(k) ON t.k = s.k "
                       "WHEN MATCHED THEN DELETE")


def test_trap_the_refetch_finds_changed_rows_by_their_index(lab):
    fleet = lab.standard_fleet(rows_per_key=150)
    fleet.set(chunk_size="256kB", lanes=1)
    explained = fleet["a"].superuser
    for setting in "session_preload_libraries = auto_explain", "auto_explain.log_min_duration = 0":
        explained.sql(f"ALTER DATABASE {explained.name} SET {setting}")
    kill_at(fleet, "chunk-committed", arrival=2)
    fleet["a"].sql("UPDATE t SET v = 'new' WHERE k = 150 AND id < 4")
    start = len(explained.server.log)
    kill_at(fleet, "round-committed")
    plans = explained.server.log[start:]
    assert "t_pkey" in plans and "Tid Range Scan" not in plans and "Seq Scan on t " not in plans
