"""B34, B35 and I7: ballast is killed, frozen or cut off at each step, and nothing is lost."""

import re
import signal
import time
from pathlib import Path

import pytest

from harness import accepts_writes, cut_connections, owned_rows, steps, wait_until
from tests.integration.move.support import (
    CLEANUP, FAST, IN_RANGE, MOVE, ROLLBACK, SLOW_MOVE, assert_aborted, behind_the_fence, frozen_at,
    intact, kill_at, recorded, under_load, writable)

# One step in each stage, and each step of the cutover.
STAGES = ["claimed", "slot-created", "chunk-committed", "chunk-compared", "ready", "locked",
          "sealed", "released", "map-published", "granted"]


def test_every_step_of_the_mover_is_tried_here():
    sources = "".join(map(Path.read_text, Path(__file__).parents[3].glob("src/move/**/*.cc")))
    found = set(re.findall(r'fault_point\("([^"]+)"\)', sources))
    assert found and found <= set(steps.ALL)


@pytest.mark.parametrize("step", steps.FORWARD)
def test_killed_then_run_again(fleet, step):
    with under_load(fleet):
        kill_at(fleet, step)
        assert len(writable(fleet)) <= 1
        fleet.run(*MOVE)
        assert fleet.owner(150) == "b" and recorded(fleet, "rows_repaired") == 0
    assert fleet.json("status")["version"] == 2


@pytest.mark.one_in(3, always=steps.UNOWNED)
@pytest.mark.parametrize("step", steps.FORWARD)
def test_killed_then_aborted(fleet, step):
    with under_load(fleet):
        kill_at(fleet, step)
        fleet.run("abort", check=step not in steps.PUBLISHED)
        if step in steps.PUBLISHED:
            fleet.run("resume")
        assert fleet.owner(150) == ("b" if step in steps.PUBLISHED else "a")


@pytest.mark.one_in(2)
@pytest.mark.parametrize("step", steps.RECONCILE + steps.CUTOVER + steps.PUBLISHED)
def test_killed_in_a_rollback(fleet, step):
    fleet.set(proof_order="keys" if step in steps.BY_RANGES else "pages")
    with under_load(fleet) as writers:
        fleet.run(*MOVE)
        writers.wait_for(20)
        fleet["b"].sql(f"UPDATE t SET v = v WHERE (k, id) = (SELECT k, id FROM t WHERE {IN_RANGE}"
                       " LIMIT 1 FOR UPDATE SKIP LOCKED)")
        behind_the_fence(fleet["a"], "INSERT INTO t VALUES (151, -7, 'only comparing finds it')")
        kill_at(fleet, step, ROLLBACK)
        assert len(writable(fleet)) <= 1
        fleet.run(*ROLLBACK)
        assert fleet.owner(150) == "a"


@pytest.mark.one_in(2)
@pytest.mark.parametrize("capture, step", [
    *(("temporary", step) for step in ("slot-created", "chunk-committed", "ready", "released")),
    *(("triggers", step) for step in ("queue-trigger", "round-applied", "round-committed",
                                      "chunk-committed", "sealed", "capture-dropped"))])
def test_killed_under_other_kinds_of_capture(lab, capture, step):
    fleet = lab.standard_fleet(slots="temporary")
    fleet.set(capture="triggers" if capture == "triggers" else "auto", chunk_size="16kB")
    with under_load(fleet) as writers:
        kill_at(fleet, step)
        wait_until(lambda: not fleet["a"].sql("SELECT FROM pg_replication_slots"))
        writers.wait_for(20)
        fleet.run("resume")
        assert fleet.owner(150) == "b"


@pytest.mark.parametrize("step", steps.ABORT)
def test_killed_in_an_abort(fleet, step):
    with under_load(fleet):
        kill_at(fleet, "released")
        kill_at(fleet, step, ("abort",))
        assert len(writable(fleet)) <= 1
        fleet.run("abort")
        assert_aborted(fleet)


@pytest.mark.parametrize("step", steps.CLEAN)
def test_killed_in_a_cleanup(fleet, step):
    with under_load(fleet):
        fleet.run(*MOVE)
        kill_at(fleet, step, CLEANUP)
        fleet.run(*CLEANUP)


@pytest.mark.one_in(3)
@pytest.mark.parametrize("step", STAGES)
@pytest.mark.parametrize("victim", ["a", "b", "catalog"])
def test_a_server_crashes(lab, victim, step):
    database = lab.database(lab.server())
    fleet = lab.standard_fleet(**{"catalog": lab.database(), victim: database})
    with under_load(fleet):
        with frozen_at(fleet, step) as worker:
            database.server.restart(crash=True)
            assert len(writable(fleet)) <= 1
        worker.wait()
        assert fleet.owner(150) == "b"


def test_a_finished_move_is_reported_once_the_catalog_is_back(lab):
    catalog = lab.database(lab.server())
    fleet = lab.standard_fleet(catalog=catalog)
    with frozen_at(fleet, "handed-over") as worker:
        catalog.server.crash()
    time.sleep(0.5)
    assert worker.running
    catalog.server.start()
    assert "switched at map version 2" in worker.wait().stdout


def test_a_chunk_that_the_target_has_lost_is_copied_again(lab):
    """As after a crash that only a lane which connects later lives to see."""
    fleet = lab.standard_fleet(rows_per_key=20)
    fleet.set(chunk_size="64kB", lanes=1)
    with intact(fleet):
        with frozen_at(fleet, "chunk-copied", arrival=2) as worker:
            assert fleet["b"].value("SELECT rows FROM ballast.copied") > 0
            behind_the_fence(fleet["b"], "DELETE FROM t WHERE k < 200; DELETE FROM ballast.copied")
        assert "lost a chunk" in worker.wait().stderr


@pytest.mark.one_in(3)
@pytest.mark.parametrize("victim", ["a", "b", "catalog"])
def test_a_server_shuts_down_cleanly_under_a_running_move(lab, victim):
    database = lab.database(lab.server())
    fleet = lab.standard_fleet(rows_per_key=60, **{"catalog": lab.database(), victim: database})
    with under_load(fleet):
        worker = fleet.spawn(*SLOW_MOVE)
        worker.wait_until(lambda: recorded(fleet, "rows_copied"), "the copy to start")
        database.server.restart()
        worker.wait_until(lambda: fleet.catalog.sql("SELECT FROM ballast.live_claim"), "going on")
        fleet.run("resume", *FAST)
        worker.wait()


@pytest.mark.parametrize("victim, named", [("b", '"b"'), ("catalog", "the catalog")])
def test_a_server_that_stays_down_is_named_and_the_source_goes_on_serving(lab, victim, named):
    database = lab.database(lab.server())
    fleet = lab.standard_fleet(**{"catalog": lab.database(), victim: database})
    fleet.set(retry_limit="300ms")
    with intact(fleet):
        with frozen_at(fleet, "switching") as worker:
            database.server.crash()
        result = worker.wait(check=False)
        assert result.returncode == 1 and named in result.stderr
        assert accepts_writes(fleet["a"])
        database.server.start()
        fleet.set(retry_limit="60s")
        fleet.run("resume")


def test_a_target_that_dies_after_the_source_let_go_gives_the_range_back(lab):
    fleet = lab.standard_fleet(b=lab.database(lab.server()))
    expected = owned_rows(fleet)
    kill_at(fleet, "released")
    fleet["b"].server.crash()
    worker = fleet.spawn("abort")
    worker.wait_until(lambda: accepts_writes(fleet["a"]), "giving the range back")
    worker.kill()
    fleet["b"].server.start()
    fleet.run("abort")
    assert_aborted(fleet)
    assert owned_rows(fleet) == expected


@pytest.mark.one_in(3, always=steps.UNOWNED)
@pytest.mark.parametrize("step", steps.FORWARD)
def test_every_connection_is_cut(fleet, step):
    with under_load(fleet):
        with frozen_at(fleet, step) as worker:
            assert cut_connections(fleet["a"]) + cut_connections(fleet["b"]) > 0
        worker.wait()
        assert fleet.owner(150) == "b"


@pytest.mark.one_in(3)
@pytest.mark.parametrize("step", [*STAGES, "published", "round-applied", "chunk-copied"])
@pytest.mark.parametrize("successor", [MOVE, ("abort",)], ids=["finishes", "aborts"])
def test_i4_a_worker_that_wakes_after_a_takeover_harms_nothing(fleet, step, successor):
    fleet.set(claim_lease="500ms")
    with under_load(fleet) as writers:
        with frozen_at(fleet, step) as sleeper:
            wait_until(lambda: not fleet.catalog.sql("SELECT FROM ballast.live_claim"))
            fleet.run(*successor, check=step not in steps.PUBLISHED)
            fleet.run("resume")
            owner = fleet.owner(150)
            writers.wait_for(10)
        assert sleeper.wait(check=False).returncode in (0, 1)
        assert fleet.owner(150) == owner
        assert owner == ("b" if successor == MOVE or step in steps.PUBLISHED else "a")


def test_i4_a_cleanup_that_wakes_after_the_range_came_back_deletes_nothing(fleet):
    fleet.set(claim_lease="500ms")
    with under_load(fleet):
        fleet.run(*MOVE)
        with frozen_at(fleet, "cleaning", CLEANUP) as sleeper:
            wait_until(lambda: not fleet.catalog.sql("SELECT FROM ballast.live_claim"))
            fleet.run(*CLEANUP)
            fleet.run("move", "100..200", "--to", "a", *FAST)
        assert sleeper.wait(check=False).returncode in (0, 1)


def test_b35_a_second_worker_is_turned_away_naming_the_first(fleet):
    fleet.set(claim_lease="10m")
    with intact(fleet):
        with frozen_at(fleet, "chunk-committed") as first:
            assert f"process {first.pid}" in fleet.fails(*MOVE)
        first.wait()


def test_two_workers_started_at_once_make_one_move(fleet):
    with under_load(fleet):
        workers = [fleet.spawn(*MOVE) for _ in range(3)]
        codes = [worker.wait(check=False).returncode for worker in workers]
        assert 0 in codes and set(codes) <= {0, 1}
    assert recorded(fleet, "id") == 1 and fleet.json("status")["version"] == 2


@pytest.mark.one_in(2)
@pytest.mark.parametrize("step", ["slot-created", "chunk-copied", "chunk-compared", "switching",
                                  "locked", "released"])
def test_ctrl_c_stops_cleanly_and_says_how_to_go_on(fleet, step):
    with under_load(fleet):
        with frozen_at(fleet, step) as worker:
            worker.signal(signal.SIGINT)
        result = worker.wait(check=False)
        assert writable(fleet) == [fleet.owner(150)]
        assert result.returncode == 1 and "ballast resume" in result.stderr or (
            result.returncode == 0 and step in ("locked", "released"))
        fleet.run("resume")
        assert fleet.owner(150) == "b"


def test_an_abort_reaches_a_running_worker(lab):
    fleet = lab.standard_fleet(rows_per_key=60)
    with under_load(fleet):
        worker = fleet.spawn(*SLOW_MOVE)
        worker.wait_until(lambda: recorded(fleet, "rows_copied"), "the copy to start")
        fleet.run("abort", *FAST)
        assert_aborted(fleet)
        assert "aborted" in worker.wait(check=False).stderr
