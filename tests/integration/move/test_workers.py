"""Whole plans, carried out by several workers while the application writes."""

import pytest

from harness import Writers, rows
from tests.integration.move.support import CLEANUP, FAST, MOVE, assert_tidy, kill_at, under_load


@pytest.fixture
def planned(lab):
    """Two full shards, two empty ones, and a saved plan that evens them out."""
    fleet = lab.standard_fleet(rows_per_key=10, names=("a", "b", "c", "d"))
    assert len(fleet.json("plan", "--out", "plan.json")["moves"]) >= 3
    return fleet


def assert_even(fleet):
    fleet.run(*CLEANUP)
    assert_tidy(fleet)
    counts = [rows(shard).total() for shard in fleet.shards.values()]
    assert max(counts) < 1.15 * sum(counts) / len(counts)


def test_several_workers_share_one_plan(planned):
    with Writers(planned):
        for worker in [planned.spawn("apply", "plan.json", *FAST) for _ in range(3)]:
            result = worker.wait(check=False)
            assert result.returncode == 0 or "in the hands of" in result.stderr
    moves = planned.json("status")["moves"]
    assert {move["stage"] for move in moves} == {"switched"}
    assert planned.json("status")["version"] == 1 + len(moves)
    assert_even(planned)


def test_a_plan_goes_on_after_each_of_its_workers_is_killed(planned):
    with Writers(planned):
        for step in "chunk-committed", "released", "map-published":
            kill_at(planned, step, ("apply", "plan.json", *FAST))
        planned.run("apply", "plan.json", *FAST)
    assert_even(planned)


def test_a_shard_copies_out_once_and_in_once_at_a_time(planned):
    planned.catalog.sql("""
        CREATE TABLE overlaps_seen (move bigint);
        CREATE FUNCTION note_overlap() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          INSERT INTO public.overlaps_seen SELECT NEW.id FROM ballast.move m WHERE m.id <> NEW.id
            AND (m.convoy <> NEW.convoy OR m.target = NEW.target)  -- A convoy copies out once.
            AND m.stage IN ('copying', 'verifying')
            AND (m.source = NEW.source OR m.target = NEW.target);
          RETURN NULL; END $$;
        CREATE TRIGGER note AFTER UPDATE OF stage ON ballast.move
          FOR EACH ROW WHEN (NEW.stage = 'copying') EXECUTE FUNCTION note_overlap()""")
    planned.run("apply", "plan.json", "--hold", *FAST)
    assert {move["stage"] for move in planned.json("status")["moves"]} == {"ready"}
    assert not rows(planned.catalog, "overlaps_seen")
    planned.run("cutover")
    assert_even(planned)


def test_two_shards_swap_ranges_at_the_same_time(fleet):
    with under_load(fleet):
        for worker in [fleet.spawn(*MOVE), fleet.spawn("move", "200..210", "--to", "a", *FAST)]:
            worker.wait()


def test_two_moves_that_start_together_both_fence_a_new_partition(lab):
    fleet = lab.fleet("a", "b", "c")
    fleet.everywhere("CREATE TABLE t (k bigint PRIMARY KEY) PARTITION BY RANGE (k)")
    fleet.init({"t": "k"}, {"a": ["..200"], "b": ["200.."]}, shards="abc")
    fleet.everywhere("CREATE TABLE p PARTITION OF t DEFAULT")
    fleet["b"].superuser.sql("""
        CREATE FUNCTION linger() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
          IF current_query() ~ 'FUNCTION ballast.fence_' THEN PERFORM pg_sleep(1); END IF; END $$;
        CREATE EVENT TRIGGER linger ON ddl_command_end WHEN TAG IN ('CREATE FUNCTION')
          EXECUTE FUNCTION linger();
        ALTER EVENT TRIGGER linger ENABLE ALWAYS""")
    workers = [fleet.spawn("move", moved, "--to", target, fault="armed:stop:2")
               for moved, target in (("100..200", "b"), ("200..300", "c"))]
    for worker in workers:
        worker.wait_frozen()
    for worker in workers:
        worker.thaw()
    for worker in workers:
        worker.wait()
    assert (fleet.owner(150), fleet.owner(250)) == ("b", "c")


def test_two_moves_that_both_hold_a_turn_do_not_wait_for_each_other(fleet):
    workers = []
    for moved in "0..100", "100..200":
        # A turn counts for nothing while its worker has lost the catalog, and again afterwards.
        fleet.catalog.sql("UPDATE ballast.move SET has_turn = false")
        workers.append(fleet.spawn("move", moved, "--to", "b", fault="copying:stop"))
        workers[-1].wait_frozen()
    fleet.catalog.sql("UPDATE ballast.move SET has_turn = true")
    for worker in workers:
        worker.thaw()
    for worker in workers:
        worker.wait()
    assert (fleet.owner(50), fleet.owner(150)) == ("b", "b")
