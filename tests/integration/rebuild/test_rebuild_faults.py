"""A rebuild is killed, frozen and raced at each step, and nothing is lost."""

import psycopg
import pytest

from harness import Writers, rows, steps, wait_until
from tests.integration.move.support import (
    behind_the_fence, frozen_at, impatient, kill_at, recorded, waits_for_lock)
from tests.integration.rebuild.rebuilding import RECLAIM, assert_no_twins, oid, on_a, partitions

SWAPPED = steps.REBUILD[steps.REBUILD.index("swapped"):]


def with_index_and_key(fleet):
    fleet.everywhere("CREATE INDEX by_v ON t (v);"
                     "CREATE TABLE c (k bigint, id bigint, CONSTRAINT c_t FOREIGN KEY (k, id)"
                     " REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE); INSERT INTO c"
                     " SELECT k, id FROM t WHERE id = 1; ALTER TABLE c REPLICA IDENTITY FULL")
    return fleet


def assert_whole(fleet, count):
    a = fleet["a"]
    assert len(partitions(a)) == count
    assert a.value("SELECT indisvalid FROM pg_index WHERE indexrelid = 'by_v'::regclass")
    assert a.sql("SELECT convalidated FROM pg_constraint WHERE conname = 'c_t'") == [(True,)]
    assert_no_twins(fleet)


@pytest.mark.parametrize("then", ["again", "abort"])
def test_killed_at_each_step(fleet, then):
    with_index_and_key(fleet)
    count = 0
    with Writers(fleet, rate=200) as writers:
        for step in steps.REBUILD:
            wanted = 3 if count == 2 else 2
            kill_at(fleet, step, on_a(wanted))
            assert len(partitions(fleet["a"])) == (wanted if step in SWAPPED else count), step
            writers.wait_for(5)
            if then == "again":
                fleet.run(*on_a(wanted))
            else:
                fleet.run("abort", check=step not in SWAPPED)
                fleet.run("resume")
            count = wanted if then == "again" or step in SWAPPED else count
            assert recorded(fleet, "stage") == ("done" if count == wanted else "aborted"), step
            assert_whole(fleet, count)
            with writers.paused():
                writers.verify()


def test_a_frozen_worker_loses_the_lock_and_a_crash_loses_nothing(lab):
    fleet = with_index_and_key(lab.standard_fleet(private=True, slots="temporary"))
    with Writers(fleet, rate=200) as writers:
        for count, step in (2, "sealed"), (3, "swapping"):
            with frozen_at(fleet, step, on_a(count)) as worker:
                writers.wait_for(30)
            worker.wait()
            assert_whole(fleet, count)
        for count, step in (2, "index-built"), (3, "swapping"), (2, "swapped"):
            with frozen_at(fleet, step, on_a(count)) as worker:
                fleet["a"].server.restart(crash=True)
                writers.wait_for(20)
            worker.wait()
            assert_whole(fleet, count)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("step", ["chunk-committed", "swapping", "swapped", "swap-recorded"])
def test_a_standby_is_promoted(lab, step):
    database = lab.database(lab.server())
    fleet = with_index_and_key(lab.standard_fleet(catalog=lab.database(), a=database))
    standby = lab.standby(database.server)
    with Writers(fleet, rate=200) as writers:
        with frozen_at(fleet, step, on_a(2)) as worker, writers.paused():
            database.server.wait_for_replay(standby)
            database.server.fail_over(standby)
        writers.wait_for(20)
        worker.wait()
        writers.wait_for(20)
    assert_whole(fleet, 2)


def test_what_changes_during_the_copy(fleet):
    a = fleet["a"]
    before = oid(a)
    fleet.run(*on_a(2), "--hold")
    a.sql("CREATE INDEX late ON t (v)")
    assert "was altered" in fleet.fails("cutover")
    assert recorded(fleet, "stage") == "aborted"

    fleet.run(*on_a(2), "--hold")
    twin = f"ballast_twin_{recorded(fleet, 'id')}.t"
    behind_the_fence(a, f"UPDATE {twin} SET v = 'damaged' WHERE k = 5 AND id = 1")
    assert "differ" in fleet.fails("cutover") and oid(a) == before
    fleet.run("verify", "--repair")

    with frozen_at(fleet, "switching", on_a(2)) as worker:
        a.sql("CREATE RULE quiet AS ON DELETE TO t WHERE false DO INSTEAD NOTHING;"
              "CREATE VIEW late_view AS TABLE t; GRANT SELECT ON t TO app")
    assert "rule quiet" in worker.wait(check=False).stderr and oid(a) == before
    a.sql("DROP RULE quiet ON t")
    expected = rows(a)
    fleet.run(*on_a(2))
    assert oid(a) != before and rows(a, "late_view") == expected
    assert a.value("SELECT has_table_privilege('app', 't', 'SELECT')")
    assert_no_twins(fleet)


def test_the_application_comes_first(fleet):
    a = fleet["a"]
    fleet.run(*on_a(2), "--hold")
    with a.connect() as old, a.connect() as reader, Writers(fleet, rate=200) as writers:
        with impatient(fleet):
            old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            assert f"Process {old.info.backend_pid}" in fleet.fails("cutover")
            old.execute("COMMIT")
            reader.execute("BEGIN; LOCK t IN ACCESS SHARE MODE")
            assert f"Process {reader.info.backend_pid}" in fleet.fails("cutover")
        worker = fleet.spawn("cutover", fault="locked:stop")
        wait_until(lambda: waits_for_lock(a), "a try at the lock")
        writers.wait_for(30)
        assert partitions(a) == {}

        # This snapshot is from before the last round.
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        reader.execute("COMMIT")
        worker.wait_frozen()
        worker.thaw()
        wait_until(lambda: partitions(a), "the swap")
        for table in "t", "t_p1":
            with pytest.raises(psycopg.errors.SerializationFailure):
                old.execute(f"SAVEPOINT s; DELETE FROM {table} WHERE false")
            old.execute("ROLLBACK TO s")
        old.execute("ROLLBACK")
        worker.wait()
    assert_no_twins(fleet)


@pytest.mark.parametrize("command", [on_a(3), RECLAIM])
def test_no_partition_shows_what_row_security_hides(fleet, command):
    def readable(role):
        with fleet["a"].superuser.connect() as reader:
            reader.execute(f"SET ROLE {role}")
            tables = reader.execute("SELECT oid::regclass FROM pg_class WHERE relkind IN ('r', 'p')"
                                    " AND relname ~ '^t($|_p)'").fetchall()
            return [name for (name,) in tables if reader.execute(f"TABLE {name}").fetchall()]

    fleet["a"].sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    fleet.run(*on_a(2))
    assert len(readable("NONE")) == 3 and not readable("pg_read_all_data")
    fleet["a"].sql("UPDATE t SET v = repeat('v', 1000); UPDATE t SET v = ''")
    kill_at(fleet, "chunk-compared", command)
    assert len(readable("NONE")) >= 6 and not readable("pg_read_all_data")
    fleet.run("resume")
    assert not readable("pg_read_all_data")
