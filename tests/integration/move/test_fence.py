"""I1: at most one shard accepts writes for a key, whatever the client believes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import accepts_writes, rows, wait_until
from tests.integration.move.support import (
    CLEANUP, FAST, MOVE, ROLLBACK, adopt, frozen_at, intact, recorded, waits_for_lock)

WRITES = [
    "INSERT INTO t VALUES (150, 99, 'lost')",
    "UPDATE t SET v = 'lost' WHERE k = 150",
    "DELETE FROM t WHERE k = 150",
    "UPDATE t SET k = 150, id = 99 WHERE k = 50 AND id = 1",
    "UPDATE t SET k = 50, id = 99 WHERE k = 150 AND id = 1",
    "INSERT INTO t VALUES (150, 1, '') ON CONFLICT (k, id) DO UPDATE SET v = 'lost'",
    "MERGE INTO t USING (VALUES (150)) s(k) ON t.k = s.k WHEN MATCHED THEN DELETE",
    "SET session_replication_role = replica; UPDATE t SET v = 'lost' WHERE k = 150",
    "SELECT ballast.guard(150)",
]


def refusal(run, statement):
    with pytest.raises(psycopg.Error) as caught:
        run(statement)
    assert caught.value.sqlstate == "BA001", statement
    return caught.value


def test_b33_a_client_with_an_old_map_is_told_the_new_owner(fleet):
    with intact(fleet), fleet["a"].connect() as old_client:
        old_client.execute("PREPARE cached AS UPDATE t SET v = 'cached' WHERE k = 150;"
                           + "EXECUTE cached;" * 8)
        fleet.run(*MOVE)
        for statement in [*WRITES, "EXECUTE cached"]:
            detail = refusal(old_client.execute, statement).diag.message_detail
            assert '"b"' in detail and "version 2" in detail
        with pytest.raises(psycopg.Error, match="does not own key 150"):
            with old_client.cursor().copy("COPY t FROM STDIN") as copy:
                copy.write("50\t99\tfine\n150\t99\tlost\n")
    assert '"b"' in refusal(fleet["a"].sql, WRITES[0]).diag.message_detail


def test_the_target_accepts_nothing_until_it_owns_the_range(fleet):
    fleet.run(*MOVE, "--hold")
    for statement in WRITES:
        refusal(fleet["b"].sql, statement.replace("= 50", "= 250"))
    assert fleet["b"].value("SELECT count(*) FROM t WHERE ballast.owns(k)") == 500


def test_b33_an_uncommitted_write_delays_the_cutover_and_arrives(fleet):
    with intact(fleet), fleet["a"].connect() as writer:
        with frozen_at(fleet, "switching") as worker:
            writer.execute("BEGIN; UPDATE t SET v = 'slow' WHERE k = 150")
        worker.wait_until(lambda: waits_for_lock(fleet["a"]), "trying for the lock")
        fleet["a"].sql("UPDATE t SET v = 'meanwhile' WHERE k = 151")
        writer.execute("UPDATE t SET v = 'slow' WHERE k = 152; COMMIT")
        worker.wait()
    assert rows(fleet["b"], "t", "v = 'slow'").total() == 10


@pytest.mark.parametrize("isolation", ["REPEATABLE READ", "SERIALIZABLE"])
@pytest.mark.parametrize("cleaned", [False, True])
def test_b33_a_snapshot_from_before_the_move_cannot_write(fleet, isolation, cleaned):
    with fleet["a"].connect() as on_a, fleet["b"].connect() as on_b:
        for old in on_a, on_b:
            old.execute(f"BEGIN ISOLATION LEVEL {isolation}; SELECT FROM t; SAVEPOINT s")
        fleet.run(*MOVE)
        if cleaned:
            fleet.run(*CLEANUP)
        # On b the snapshot lacks the range's rows, so whatever it wrote would rest on nothing.
        for old in on_a, on_b:
            for statement in WRITES[0], WRITES[-1]:
                refusal(old.execute, statement)
                old.execute("ROLLBACK TO s")
        on_a.execute("UPDATE t SET v = 'still fine' WHERE k = 50; COMMIT")
        on_b.execute("UPDATE t SET v = 'still fine' WHERE k = 250; COMMIT")


def test_b33_a_snapshot_from_before_a_move_and_its_rollback_cannot_write(fleet):
    with fleet["a"].connect() as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM t")
        fleet.run(*MOVE)
        fleet.run(*ROLLBACK)
        assert accepts_writes(fleet["a"])
        refusal(old.execute, WRITES[0])


def test_b33_a_write_that_waited_at_the_fence_is_refused_and_others_never_wait(fleet):
    with intact(fleet), ThreadPoolExecutor() as pool:
        with frozen_at(fleet, "locked") as worker:
            fleet["a"].sql("SET lock_timeout = '1ms'; UPDATE t SET v = 'other' WHERE k = 50")
            waiting = pool.submit(fleet["a"].sql, "UPDATE t SET v = 'waited' WHERE k = 150")
            wait_until(lambda: waiting.done() or fleet["a"].sql(
                "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
        worker.wait()
    # On a very slow machine the hold's deadline can let the write through first.
    if waiting.exception() is None:
        assert rows(fleet["b"], "t", "v = 'waited'").total() == 5
    else:
        assert waiting.exception().sqlstate == "BA001"


def test_the_server_ends_the_hold_of_a_frozen_worker(fleet):
    with intact(fleet):
        with frozen_at(fleet, "locked") as worker:
            fleet["a"].sql("SET lock_timeout = '60s'; UPDATE t SET v = 'waited' WHERE k = 150")
        worker.wait()


def test_trap_a_starved_cutover_makes_writers_take_its_lock_before_any_row(fleet):
    def locks_before_any_row():
        return fleet["a"].sql("UPDATE t SET v = v WHERE false; SELECT FROM pg_locks "
                              "WHERE locktype = 'advisory' AND pid = pg_backend_pid()")

    with intact(fleet), fleet["a"].connect() as holder:
        with frozen_at(fleet, "switching") as worker:
            holder.execute("BEGIN; SELECT ballast.guard(150)")
            assert not locks_before_any_row()
        worker.wait_until(locks_before_any_row, "making writers take the lock first")
        holder.execute("COMMIT")
        worker.wait()
        assert not locks_before_any_row()


def test_a_cutover_behind_a_hot_row_counts_each_update_once(fleet):
    def hammer():
        count = 0
        with fleet["a"].connect() as client:
            while not give_up.is_set():
                try:
                    client.execute("UPDATE t SET v = v || 'x' WHERE k = 150 AND id = 1;"
                                   "SELECT pg_sleep(0.005)")
                except psycopg.Error as error:
                    assert error.sqlstate == "BA001"
                    break
                count += 1
        return count

    give_up = threading.Event()
    fleet["a"].sql("UPDATE t SET v = '' WHERE k = 150")
    with intact(fleet), ThreadPoolExecutor(6) as pool:
        fleet.run(*MOVE, "--hold")
        clients = [pool.submit(hammer) for _ in range(6)]
        try:
            wait_until(lambda: fleet["a"].value("SELECT max(length(v)) > 9 FROM t WHERE k = 150"))
            fleet.run("cutover")
        finally:
            give_up.set()
    assert fleet["b"].value("SELECT length(v) FROM t WHERE k = 150 AND id = 1") == sum(
        client.result() for client in clients)


def test_trap_a_release_that_rolls_back_leaves_the_source_writable(fleet):
    fleet["a"].sql("""
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql
          AS $$ BEGIN RAISE 'disk full'; END $$;
        CREATE CONSTRAINT TRIGGER at_commit AFTER UPDATE ON ballast.transfer INITIALLY DEFERRED
          FOR EACH ROW WHEN (NEW.switched) EXECUTE FUNCTION fail();
        ALTER TABLE ballast.transfer ENABLE ALWAYS TRIGGER at_commit""")
    assert "disk full" in fleet.fails(*MOVE)
    assert fleet.owner(150) == "a" and accepts_writes(fleet["a"])


@pytest.mark.parametrize("version", [15, 18])
def test_trap_the_fence_works_for_a_role_without_privileges(lab, version):
    fleet = lab.standard_fleet(version=version)
    fleet.everywhere("GRANT ALL ON t TO app")
    fleet.run(*MOVE, "--hold")
    assert accepts_writes(fleet["a"].as_user("app"))
    fleet.run("cutover")
    refusal(fleet["a"].as_user("app").sql, WRITES[1])
    assert accepts_writes(fleet["b"].as_user("app"))


def test_trap_triggers_are_installed_past_an_autovacuum(lab):
    fleet = lab.fleet("a", "b", private=True,
                      settings={"autovacuum": "on", "autovacuum_naptime": 1})
    fleet.everywhere("""CREATE TABLE t (k bigint, id bigint, v text, PRIMARY KEY (k, id)) WITH (
        autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1, fillfactor = 10)""")
    fleet["a"].sql("INSERT INTO t SELECT 150, id FROM generate_series(1, 20000) id")
    wait_until(lambda: fleet["a"].sql(
        "SELECT FROM pg_stat_progress_vacuum WHERE relid = 't'::regclass"))
    fleet.init({"t": "k"}, {"a": ["..200"], "b": ["200.."]})
    assert "canceling autovacuum task" in fleet["a"].server.log
    refusal(fleet["a"].sql, "SET session_replication_role = replica; INSERT INTO t VALUES (250, 1)")


def test_trap_an_update_across_partitions_meets_the_fence(lab):
    fleet = adopt(lab.fleet("a", "b"), """
        CREATE TABLE t (k bigint, id bigint, v text, PRIMARY KEY (k, id)) PARTITION BY LIST (id);
        CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE rest PARTITION OF t DEFAULT""",
                  "INSERT INTO t SELECT k, 1 FROM keys")
    fleet.run(*MOVE)
    fleet["a"].sql("CREATE TABLE late PARTITION OF t FOR VALUES IN (3)")
    for statement in (*WRITES[3:5], "UPDATE t SET id = 2 WHERE k = 150",
                      "DELETE FROM one WHERE k = 150", "INSERT INTO late VALUES (150, 3)"):
        refusal(fleet["a"].sql, statement)


def test_a_pinned_key_stays_behind_when_its_range_moves(lab):
    fleet = adopt(lab.fleet("a", "b"), "CREATE TABLE t (k bigint, id bigint, PRIMARY KEY (k, id))",
                  "INSERT INTO t SELECT k, 1 FROM keys")
    fleet.run("move", "--key", 250, "--to", "a", *FAST)
    fleet.run("move", "240..260", "--to", "a", *FAST)
    fleet.run("move", "--key", 255, "--to", "b", *FAST)
    fleet.run("move", "245..258", "--to", "b", *FAST)
    fleet.run(*CLEANUP)
    assert recorded(fleet, "stage") == "done"
    for key in range(238, 262):
        owner = fleet.owner(key)
        for name, shard in fleet.shards.items():
            assert accepts_writes(shard, key) == (name == owner), (key, name)
            assert rows(shard, "t", f"k = {key}").total() == (name == owner), (key, name)
