"""Moves for an application that writes to both shards."""

import pytest

from harness import rows
from harness.dual_writers import VERSIONED, DualWriters
from harness.guide import Guide
from tests.integration.move.support import (
    CLEANUP, FAST, IN_RANGE, MOVE, ROLLBACK, assert_aborted, assert_tidy, frozen_at, kill_at,
    latest, writable)

DUAL = (*MOVE, "--dual-write", "version")


@pytest.fixture
def versioned(fleet):
    fleet.everywhere(VERSIONED)
    fleet.set(chunk_size="16kB")
    return fleet


def assert_mirrored(fleet):
    assert rows(fleet["a"], "t", IN_RANGE) == rows(fleet["b"], "t", IN_RANGE)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("step", ["copying", "chunk-committed", "chunk-compared", "switching",
                                  "granted", "map-published", "released"])
def test_killed_then_run_again(versioned, step):
    fleet = versioned
    with DualWriters(fleet, range(90, 210), rate=300) as writers:
        kill_at(fleet, step, DUAL)
        writers.wait_for(20)
        fleet.run(*DUAL)
        assert fleet.owner(150) == "b" and latest(fleet)["pause_ms"] in (0, None)
        writers.wait_for(20)
        assert writers.mirrored and writers.redirects == 0 and writable(fleet) == ["a", "b"]
        with writers.paused():
            assert_mirrored(fleet)
            writers.reload_map()
        fleet.run(*CLEANUP)
        assert writable(fleet) == ["b"]
        writers.wait_for(10)
    assert_tidy(fleet)


def test_the_guide_there_and_back(versioned):
    fleet = versioned
    with DualWriters(fleet, range(90, 210), rate=300) as writers:
        Guide("resharding.md", fleet, {"0..64": "100..200", "row_version": "version",
                                       "ballast cleanup": "true"}).run("Writing to both shards")
        assert "both shards" in fleet.fails("move", "100..150", "--to", "a")
        writers.reload_map()
        writers.wait_for(30)
        fleet.run(*ROLLBACK)
        assert fleet.owner(150) == "a" and latest(fleet)["method"] == "dual-write"
        with writers.paused():
            writers.reload_map()
        fleet.run(*CLEANUP)
        assert writable(fleet) == ["a"]
        fleet.run(*MOVE)
        assert writable(fleet) == ["b"]
        writers.wait_for(10)


@pytest.mark.parametrize("step", ["armed", "chunk-committed", "granted"])
def test_an_abort_closes_the_target_again(versioned, step):
    fleet = versioned
    with DualWriters(fleet, range(90, 210), rate=300) as writers:
        kill_at(fleet, step, DUAL)
        assert "cannot mix" in fleet.fails(*MOVE)
        writers.wait_for(20)
        fleet.run("abort", *FAST)
        assert writable(fleet) == ["a"]
    assert_aborted(fleet)


@pytest.mark.parametrize("what", [("100..200",), ("--key", 150)])
def test_an_abort_after_the_grant_keeps_writes_that_reached_the_source_only(versioned, what):
    fleet = versioned
    state = ("SELECT owned::text, stamp, version, ARRAY(SELECT p::text FROM ballast.pin p)"
             " FROM ballast.shard")
    for shard in "ba":
        fleet.run("move", "--key", 120, "--to", shard, *FAST)
    fleet.run(*CLEANUP)
    before = fleet["b"].sql(state)
    kill_at(fleet, "granted", ("move", *what, *DUAL[2:]))
    fleet["a"].sql("INSERT INTO t VALUES (150, 99, 'only here')")
    fleet.run("abort", *FAST)
    assert_aborted(fleet)
    assert fleet["b"].sql(state) == before and rows(fleet["a"], "t", "id = 99")
    fleet.run("check")


def test_the_backfill_never_wins_over_a_newer_row_and_the_proof_mends_its_races(versioned):
    fleet = versioned
    mirror = "SET application_name = mirror;"
    with frozen_at(fleet, "armed", DUAL) as worker:
        newer = "(150, 1, 'newer', '2030-01-01')"
        fleet["b"].sql(f"{mirror} INSERT INTO t VALUES {newer}")
    assert 'stays different at ("k", "id") = (150, 1)' in worker.wait(check=False).stderr
    assert fleet["b"].value("SELECT v FROM t WHERE k = 150 AND id = 1") == "newer"
    assert fleet.owner(150) == "a"
    fleet.run("verify", "--repair")

    # What a backfill leaves when the second write overtakes it: a dead row, and an old one.
    fleet["a"].sql("DELETE FROM t WHERE k = 120; UPDATE t SET v = 'later' WHERE k = 130")
    fleet.run("cutover")
    assert fleet.owner(150) == "b" and not rows(fleet["b"], "t", "k = 120")
    assert_mirrored(fleet)


def test_a_table_without_the_version_column_is_refused(fleet):
    assert 'no NOT NULL column "version"' in fleet.fails(*DUAL)
    assert "exclude each other" in fleet.fails(*DUAL, "--offline")
    assert writable(fleet) == ["a"]
