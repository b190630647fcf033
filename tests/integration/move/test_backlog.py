"""A long backlog of changes, which a round starts to apply before it has read them all."""

import os
import signal
from contextlib import contextmanager

import pytest

from harness import cut_connections, wait_until
from tests.integration.move.support import MOVE, adopt, intact

ROWS = 2000
# The type of the identity, and what keeps the values of u apart.
TABLES = {
    "one-index": ("bigint", ""),
    "unique": ("bigint", "CREATE UNIQUE INDEX ON t (u)"),
    "partial-unique": ("bigint", "CREATE UNIQUE INDEX ON t ((u + 0)) WHERE u >= 0"),
    "exclusion": ("bigint", "ALTER TABLE t ADD EXCLUDE USING btree (u WITH =)"),
    "spelt-twice": ("numeric", ""),
}

FIRST = f"UPDATE t SET n = n + 1 WHERE id < {ROWS // 2}"
# The rows of the first part take their values of u from rows that it does not name.
LATER = f"""UPDATE t SET u = -u - 1, id = id * 1.0; UPDATE t SET u = {ROWS} + u;
    DELETE FROM t WHERE id % 100 = 7; UPDATE t SET k = 50 WHERE id % 100 = 8"""

IDLE_SENDER = """
    SELECT pid FROM pg_stat_replication JOIN pg_stat_activity USING (pid)
    WHERE datname = current_database() AND sent_lsn >= %s AND wait_event_type = 'Client'"""


def fleet_with(lab, table):
    identity, constraint = TABLES[table]
    return adopt(lab.fleet("a", "b"), f"""
        CREATE TABLE t (k bigint, id {identity}, u int, n int, PRIMARY KEY (k, id));
        {constraint}""",
                 f"INSERT INTO t SELECT k, g, g, 0 FROM keys, generate_series(0, {ROWS - 1}) g "
                 "WHERE k = 150")


@contextmanager
def within_a_backlog(fleet, on_target="SELECT"):
    """Runs the body while the worker has applied the first part, and cannot have read the rest."""
    source = fleet["a"].superuser
    fleet.set(dirty_budget="1MB")
    worker = fleet.spawn(*MOVE, fault="ready:stop,round-partly-applied:stop")
    worker.wait_frozen()
    fleet["b"].sql(on_target)
    fleet["a"].sql(FIRST)
    written = source.value("SELECT pg_current_wal_flush_lsn()")
    sender = wait_until(lambda: source.value(IDLE_SENDER, written))
    os.kill(sender, signal.SIGSTOP)
    try:
        fleet["a"].sql(LATER)
        worker.thaw()
        wait_until(lambda: "fault fired at round-partly-applied" in worker.stderr)
        worker.wait_frozen()
    finally:
        os.kill(sender, signal.SIGCONT)
    yield worker
    worker.thaw()


@pytest.mark.parametrize("table, on_target", [
    *((table, "SELECT") for table in TABLES), ("one-index", TABLES["unique"][1])])
def test_rows_applied_early_neither_clash_nor_stay_behind(lab, table, on_target):
    fleet = fleet_with(lab, table)
    with intact(fleet):
        with within_a_backlog(fleet, on_target) as worker:
            pass
        worker.wait()


@pytest.mark.parametrize("table", ["one-index", "unique"])
def test_a_part_that_was_applied_is_not_taken_for_done(lab, table):
    fleet = fleet_with(lab, table)
    with intact(fleet):
        with within_a_backlog(fleet) as worker:
            assert cut_connections(fleet["b"]) > 0
        worker.wait()


def test_a_kill_within_a_backlog_loses_nothing(lab):
    fleet = fleet_with(lab, "unique")
    with intact(fleet):
        with within_a_backlog(fleet) as worker:
            worker.kill()
        wait_until(lambda: not fleet.catalog.sql("SELECT FROM ballast.live_claim"))
        fleet.run(*MOVE)
