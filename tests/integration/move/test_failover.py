"""B37: lost slots and promoted standbys. A move never carries on across a gap."""

import os
import re
import signal
from contextlib import contextmanager

import pytest

from harness import accepts_writes, drop_slots, rows, steps, wait_until
from tests.integration.move.support import (
    CLEANUP, IN_RANGE, MOVE, assert_tidy, frozen_at, held, intact, recorded, under_load, writable)

IN_THE_GAP = "UPDATE t SET v = 'in the gap' WHERE k = 150; DELETE FROM t WHERE k = 151"


def with_standby(lab, victim):
    database = lab.database(lab.server())
    fleet = lab.standard_fleet(**{"catalog": lab.database(), victim: database})
    return fleet, database.server, lab.standby(database.server)


@contextmanager
def stalled(primary):
    """The standby stays connected, and receives nothing."""
    sender = primary.admin.value("SELECT pid FROM pg_stat_replication "
                                 "WHERE application_name = 'standby'")
    os.kill(sender, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(sender, signal.SIGCONT)


@pytest.mark.parametrize("recreated", [False, True], ids=["dropped", "recreated"])
@pytest.mark.parametrize("running", [False, True], ids=["held", "running"])
def test_b37_a_lost_slot(fleet, recreated, running):
    def lose_slot():
        name = fleet["a"].value("SELECT slot_name FROM pg_replication_slots")
        assert drop_slots(fleet["a"]) == 1
        fleet["a"].sql(IN_THE_GAP)
        if recreated:
            fleet["a"].sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", name)
        return name

    with intact(fleet, repairs=True):
        if running:
            with frozen_at(fleet, "ready") as worker:
                name = lose_slot()
            result = worker.wait()
        else:
            fleet.run(*MOVE, "--hold")
            name = lose_slot()
            result = fleet.run("cutover")
    assert name in result.stderr and recorded(fleet, "rows_repaired") == 10


def test_b37_an_invalidated_slot(lab):
    fleet = lab.standard_fleet(a=lab.database(lab.server(15, {"max_slot_wal_keep_size": "2MB"})))
    with held(fleet, repairs=True):
        fleet["a"].sql(IN_THE_GAP)
        for _ in range(6):
            fleet["a"].superuser.sql("SELECT pg_logical_emit_message(true, '', '');"
                                     "SELECT pg_switch_wal()")
        fleet["a"].superuser.sql("CHECKPOINT")
        assert fleet["a"].value("SELECT wal_status FROM pg_replication_slots") == "lost"


def test_a_temporary_slot_dies_with_its_worker_and_the_gap_is_repaired(lab):
    fleet = lab.standard_fleet(slots="temporary")
    with held(fleet, repairs=True):
        wait_until(lambda: not fleet["a"].sql("SELECT FROM pg_replication_slots"))
        fleet["a"].sql(IN_THE_GAP)
    assert recorded(fleet, "rows_repaired") == 10


@pytest.mark.one_in(3, always=steps.UNOWNED)
@pytest.mark.parametrize("step", ["chunk-committed", "ready", "sealed", "released", "map-published",
                                  "granted"])
@pytest.mark.parametrize("victim", ["a", "b", "catalog"])
def test_b37_a_streaming_standby_is_promoted(lab, victim, step):
    fleet, primary, standby = with_standby(lab, victim)
    with under_load(fleet) as writers:
        with frozen_at(fleet, step) as worker:
            with writers.paused():
                primary.wait_for_replay(standby)
                primary.fail_over(standby)
            assert len(writable(fleet)) <= 1
            writers.wait_for(10)
        worker.wait()
        assert fleet.owner(150) == "b"


def test_b37_a_source_that_lost_commits_in_its_failover(lab):
    fleet, primary, standby = with_standby(lab, "a")
    with intact(fleet, repairs=True):
        fleet.run(*MOVE, "--hold")
        primary.wait_for_replay(standby)
        standby.stop()
        fleet["a"].sql("INSERT INTO t VALUES (150, 99, 'never reached the standby')")
        fleet.run("verify")
        primary.fail_over(standby)
        assert "timeline" in fleet.run("cutover").stderr
    assert not rows(fleet["b"], "t", "id = 99")


@pytest.mark.one_in(3)
@pytest.mark.parametrize("lacks", ["last changes", "whole move"])
@pytest.mark.parametrize("victim", ["a", "b"])
def test_b37_a_lagging_standby_is_promoted(lab, victim, lacks):
    fleet, primary, standby = with_standby(lab, victim)
    with intact(fleet, repairs=True):
        if lacks == "last changes":
            fleet.run(*MOVE, "--hold")
        primary.wait_for_replay(standby)
        standby.stop()
        fleet["a"].sql(IN_THE_GAP)
        fleet.run(*MOVE, "--hold")
        fleet.run("verify")
        primary.fail_over(standby)
        fleet["a"].sql("UPDATE t SET v = 'later' WHERE k = 152")
        fleet.run("cutover")
        assert writable(fleet) == ["b"]


@pytest.mark.parametrize("victim, step",
                         [("a", "sealed"), ("b", "locked"), ("catalog", "released")])
def test_trap_a_switch_waits_until_each_standby_has_it(lab, victim, step):
    fleet, primary, standby = with_standby(lab, victim)
    fleet.set(wait_limit="2s")
    with intact(fleet, repairs=True):
        worker = fleet.spawn(*MOVE, fault=f"{step}:stop")
        worker.wait_frozen()
        primary.wait_for_replay(standby)
        with stalled(primary):
            worker.thaw()
            worker.wait_until(lambda: re.search("trying again|error", worker.stderr), "giving up")
            worker.kill()
            assert not accepts_writes(fleet["b"])
            standby.crash()
        primary.fail_over(standby)
        assert fleet.owner(150) == "a" and "b" not in writable(fleet)
        fleet.run(*MOVE)
        assert writable(fleet) == ["b"]


def test_a_declared_standby_that_is_away_holds_the_cutover(lab):
    fleet, primary, standby = with_standby(lab, "a")
    fleet.catalog.sql("UPDATE ballast.member SET standbys = 1 WHERE name = 'a'")
    with intact(fleet):
        fleet.run(*MOVE, "--hold")
        standby.stop()
        worker = fleet.spawn("cutover")
        worker.wait_for("standby")
        assert writable(fleet) == ["a"]
        standby.start()
        worker.wait()


def test_i5_a_target_that_lost_the_move_in_a_failover_holds_the_cleanup(lab):
    fleet, primary, standby = with_standby(lab, "b")
    primary.wait_for_replay(standby)
    standby.stop()
    fleet.run(*MOVE)
    primary.fail_over(standby)
    result = fleet.run(*CLEANUP, check=False)
    assert "timeline" in result.stdout + result.stderr
    assert rows(fleet["a"], "t", IN_RANGE).total() == 500


def test_a_source_that_lost_the_switch_in_a_failover_is_found_out(lab):
    fleet, primary, standby = with_standby(lab, "a")
    primary.wait_for_replay(standby)
    standby.stop()
    fleet.run(*MOVE)
    primary.fail_over(standby)
    fleet["a"].sql("INSERT INTO t VALUES (150, 99, 'only here')")
    assert '"a"' in fleet.fails("check")
    fleet.run(*CLEANUP, check=False)
    assert rows(fleet["a"], "t", "v = 'only here'")


@pytest.mark.parametrize("command", [("resume",), ("abort",)])
def test_a_catalog_that_lost_the_switch_in_a_failover_never_makes_two_owners(lab, command):
    fleet, primary, standby = with_standby(lab, "catalog")
    fleet.run(*MOVE, "--hold")
    primary.wait_for_replay(standby)
    standby.stop()
    fleet.run("cutover")
    fleet["b"].sql("INSERT INTO t VALUES (150, 99, 'only here')")
    primary.fail_over(standby)
    fleet.run(*command, check=False)
    assert writable(fleet) == ["b"] and fleet.owner(150) == "b"
    fleet.run(*CLEANUP)
    assert rows(fleet["b"], "t", IN_RANGE).total() == 501
    assert_tidy(fleet)
