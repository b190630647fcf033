"""Timeouts of the role and the server, and transactions that stay open."""

import pytest

from harness import accepts_writes, rows, wait_until
from tests.integration.move.support import (
    FAST, MOVE, SLOW_MOVE, assert_no_leftovers, frozen_at, impatient, intact, recorded,
    waits_for_lock)


def stays_for(database, seconds, where):
    """Waits until one of ballast's sessions has been in some state that long."""
    wait_until(lambda: database.superuser.sql(
        "SELECT FROM pg_stat_activity WHERE datname = current_database() AND starts_with("
        f"application_name, 'ballast') AND {where} < clock_timestamp() - interval '{seconds}s'"))


@pytest.mark.parametrize("version", [15, 18])
def test_b29_timeouts_of_the_role_end_no_step(lab, version):
    fleet = lab.standard_fleet(version=version)
    timeouts = ["statement_timeout", "idle_in_transaction_session_timeout", "idle_session_timeout"]
    for shard in fleet.shards.values():
        for name in timeouts + ["transaction_timeout"] * (version >= 17):
            shard.superuser.sql(f"ALTER ROLE ballast IN DATABASE {shard.name} SET {name} = '1s'")
    with intact(fleet), fleet["b"].superuser.connect() as blocker:
        with frozen_at(fleet, "snapshot") as worker:
            blocker.execute("BEGIN; LOCK t IN SHARE MODE")
        stays_for(fleet["b"], 1.5, "wait_event_type = 'Lock' AND query_start")
        stays_for(fleet["a"], 1.5, "state = 'idle in transaction' AND state_change")
        stays_for(fleet["a"], 1.5, "state = 'idle' AND state_change")
        blocker.execute("COMMIT")
        worker.wait()


def test_b30_a_stall_longer_than_the_replication_timeout(lab):
    fleet = lab.standard_fleet(rows_per_key=60, slots="temporary",
                               settings={"wal_sender_timeout": "3s"})
    with intact(fleet), fleet["b"].connect() as blocker:
        worker = fleet.spawn(*SLOW_MOVE)
        worker.wait_until(lambda: recorded(fleet, "rows_copied"), "the copy to start")
        blocker.execute("BEGIN; LOCK t IN SHARE MODE")
        fleet.run("resume", *FAST)
        stays_for(fleet["b"], 5, "wait_event_type = 'Lock' AND query_start")
        fleet["a"].sql("UPDATE t SET v = 'newer' WHERE k = 151;"
                       "INSERT INTO t SELECT 5, id FROM generate_series(100, 30000) id")
        blocker.execute("COMMIT")
        worker.wait()


@pytest.mark.parametrize("elsewhere", [False, True], ids=["same-database", "other-database"])
@pytest.mark.parametrize("prepared", [False, True], ids=["open", "prepared"])
def test_b31_a_writer_that_never_ends_is_named(lab, fleet, prepared, elsewhere):
    database = lab.database(fleet["a"].server) if elsewhere else fleet["a"]
    with impatient(fleet), database.connect() as writer:
        writer.execute("BEGIN")
        writer.execute("CREATE TABLE x ()" if elsewhere else "DELETE FROM t WHERE k = 5")
        if prepared:
            writer.execute("PREPARE TRANSACTION 'g1'")
        assert ("g1" if prepared else str(writer.info.backend_pid)) in fleet.fails(*MOVE)
        assert not fleet["a"].sql("SELECT FROM pg_replication_slots")
        assert accepts_writes(fleet["a"])
        writer.execute("ROLLBACK PREPARED 'g1'" if prepared else "ROLLBACK")
    with intact(fleet):
        fleet.run(*MOVE)
        assert_no_leftovers(fleet)


@pytest.mark.parametrize("outcome, changed", [("COMMIT", 5), ("ROLLBACK", 0)])
def test_b31_ownership_waits_for_a_prepared_write(fleet, outcome, changed):
    with intact(fleet):
        with frozen_at(fleet, "switching") as worker:
            fleet["a"].sql("BEGIN; UPDATE t SET v = 'prepared' WHERE k = 150;"
                           "PREPARE TRANSACTION 'g1'")
        worker.wait_until(lambda: waits_for_lock(fleet["a"]), "trying for the lock")
        assert fleet.owner(150) == "a"
        fleet["a"].sql(f"{outcome} PREPARED 'g1'")
        worker.wait()
    assert rows(fleet["b"], "t", "v = 'prepared'").total() == changed


def test_b31_a_cutover_that_times_out_lifts_the_fence(fleet):
    with intact(fleet):
        fleet.run(*MOVE, "--hold")
        fleet["a"].sql("BEGIN; UPDATE t SET v = 'prepared' WHERE k = 151; PREPARE TRANSACTION 'g1'")
        with impatient(fleet):
            assert "g1" in fleet.fails("cutover")
        assert fleet.owner(150) == "a" and accepts_writes(fleet["a"])
        assert recorded(fleet, "stage") == "ready"
        fleet["a"].sql("COMMIT PREPARED 'g1'")
        fleet.run("cutover")
