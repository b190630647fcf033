"""Each signal reaches a running move, and `status` names it."""

import datetime
import itertools
import time

import pytest

from harness import Writers, rows, wait_until

SLICE = "k >= 100 AND k < 200"


def start(fleet, rate="20rows"):
    """A move of 5,000 rows that is slow enough to last as long as a test needs it."""
    return fleet.spawn("move", "100..200", "--to", "b", "--max-rate", rate)


def waiting(fleet):
    return "".join(move["waiting"] for move in fleet.json("status")["moves"])


def wait_for_reason(fleet, worker, text, meanwhile=lambda: None):
    def named():
        meanwhile()
        return text in waiting(fleet)

    worker.wait_until(named, repr(text))


def finish(fleet, worker):
    fleet.run("resume", "--max-rate", "unlimited")
    worker.wait()
    assert fleet.owner(150) == "b"
    assert len(rows(fleet["b"], "t", SLICE)) == 5000


@pytest.fixture
def fleet(lab):
    return lab.standard_fleet(rows_per_key=50)


@pytest.mark.parametrize("setting", [False, True], ids=["option", "setting"])
def test_a_cap_holds_from_the_first_second_across_lanes(fleet, setting):
    fleet.set(lanes=4, max_rate="2500rows" if setting else "auto")
    began = time.monotonic()
    fleet.run("move", "100..200", "--to", "b", *([] if setting else ["--max-rate", "2500rows"]))
    assert time.monotonic() - began > 1.9  # A busy machine can only make this more true.


def test_pause_resume_and_a_new_rate_reach_a_running_move(fleet):
    fleet.set(throttle_latency=0)
    worker = start(fleet, "4kB")
    wait_for_reason(fleet, worker, "capped at 4.0 kB/s")
    fleet.run("pause")
    wait_for_reason(fleet, worker, "paused")
    fleet.run("resume", "--max-rate", "300rows")
    wait_for_reason(fleet, worker, "capped at 300 rows/s")
    finish(fleet, worker)


def test_a_move_waits_for_its_window(fleet):
    hour = datetime.datetime.now(datetime.timezone.utc).hour
    fleet.set(move_windows=f"{(hour + 3) % 24}:00-{(hour + 4) % 24}:00")
    worker = start(fleet, "auto")
    wait_for_reason(fleet, worker, "outside move_windows")
    assert not rows(fleet["b"], "t", SLICE)
    fleet.set(move_windows=f"{(hour + 23) % 24}:00-{(hour + 2) % 24}:00")
    worker.wait()
    assert 'invalid window "nights"' in fleet.fails("config", "set", "move_windows", "nights")


def test_a_move_uses_80_percent_of_the_network_budget_unless_unlimited(fleet):
    fleet.set(network_budget="5kB", throttle_latency=0)
    worker = start(fleet, "auto")
    wait_for_reason(fleet, worker, "held to 4.0 kB/s by the network budget")
    finish(fleet, worker)


def test_a_wal_backlog_slows_a_move(fleet):
    fleet.set(throttle_wal="1B", throttle_latency=0)
    worker = start(fleet)
    wait_for_reason(fleet, worker, "by WAL backlog")
    finish(fleet, worker)


def test_wal_that_another_transaction_holds_back_is_no_backlog(lab):
    fleet = lab.standard_fleet(rows_per_key=50, private=True)
    fleet.set(throttle_wal="2MB", throttle_latency=0)
    worker = start(fleet, "100rows")
    wait_for_reason(fleet, worker, "capped")
    a = fleet["a"]
    with a.connect() as batch, batch.transaction():
        batch.execute("CREATE TEMP TABLE held (n int)")
        a.sql("SELECT pg_logical_emit_message(false, 'app', repeat('x', 5000000))")
        wait_for_reason(fleet, worker, "by WAL backlog")
        wait_for_reason(fleet, worker, "capped")
        assert a.value("SELECT pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots") > 5e6
    finish(fleet, worker)


def test_the_probe_notices_a_slow_target_even_after_a_restart(lab):
    fleet = lab.standard_fleet(rows_per_key=50, private=True)
    worker = start(fleet, "100rows")
    wait_for_reason(fleet, worker, "capped")
    fleet["b"].server.restart()
    turns = itertools.count(1)

    def stall_now_and_then():  # Rarely, or stalls would become the usual latency.
        if next(turns) % 30 == 0:
            fleet["b"].sql("BEGIN; LOCK ballast.probe; SELECT pg_sleep(0.4); COMMIT")

    with Writers(fleet, keys=range(200, 300), rate=20):
        wait_for_reason(fleet, worker, 'ms on shard "b", usually', stall_now_and_then)
    finish(fleet, worker)


def test_latency_that_routers_report_slows_a_move(fleet):
    def report(p99_ms):
        fleet.catalog.sql(
            "INSERT INTO ballast.traffic VALUES ('api', now(), 'a', 5, 900, 0, 1, %s)", p99_ms)

    fleet.set(throttle_latency_floor="5s")
    report(2)
    worker = start(fleet)
    wait_for_reason(fleet, worker, "capped")
    slow = itertools.count(9000)
    wait_for_reason(fleet, worker, "by routers' p99 latency", lambda: report(next(slow)))
    finish(fleet, worker)


def test_cache_misses_slow_a_move(lab):
    fleet = lab.standard_fleet(rows_per_key=50, private=True, settings={"shared_buffers": "1MB"})
    fleet.set(throttle_latency=0)
    fleet["a"].sql("CREATE TABLE big AS SELECT n, lpad(n::text, 100, '0') AS v"
                   " FROM generate_series(1, 40000) n; CREATE INDEX ON big (v)")

    def look_up(keys):
        application.execute(f"""
            SELECT count((SELECT n FROM big WHERE v = lpad((g * 7919 % {keys})::text, 100, '0')))
            FROM generate_series(1, 5000) g; SELECT pg_stat_force_next_flush()""")

    with fleet["a"].connect() as application:
        worker = start(fleet)
        wait_for_reason(fleet, worker, "capped", lambda: look_up(10))
        wait_for_reason(fleet, worker, "by cache misses", lambda: look_up(40000))
    finish(fleet, worker)


def test_a_lagging_standby_slows_a_move_and_a_missing_one_halts_it(lab):
    fleet = lab.standard_fleet(rows_per_key=50, private=True)
    standby = lab.standby(fleet["b"].server)
    fleet.catalog.sql("UPDATE ballast.member SET standbys = 1 WHERE name = 'b'")
    fleet.set(throttle_standby_lag="500ms")
    standby.admin.sql("SELECT pg_wal_replay_pause()")
    worker = start(fleet, "100rows")
    wait_for_reason(fleet, worker, "by standby lag")
    fleet.set(delayed_standbys="other, standby", throttle_latency=0)
    wait_for_reason(fleet, worker, "capped")
    standby.admin.sql("SELECT pg_wal_replay_resume()")
    standby.stop()
    wait_for_reason(fleet, worker, 'shard "b" has 0 of its 1 required standbys')
    standby.start()
    wait_until(lambda: "standbys" not in waiting(fleet), "the move to go on")
    finish(fleet, worker)


def test_several_failed_shards_halt_a_move_until_they_are_back(lab, fleet):
    spare = lab.server()
    for name in "c", "d":
        fleet.run("shard", "add", name, lab.database(spare).url)
    worker = start(fleet, "100rows")
    wait_for_reason(fleet, worker, "capped")
    spare.stop()
    wait_for_reason(fleet, worker, "2 shards are unreachable: c, d")
    spare.start()
    finish(fleet, worker)


def test_a_proof_in_shrunken_ranges_counts_every_row_once(fleet):
    fleet.set(proof_order="keys")
    with Writers(fleet, keys=range(200, 300), rate=50) as writers:
        writers.wait_for(1)
        fleet.run("move", "100..200", "--to", "b")
    assert fleet.catalog.sql(
        "SELECT sum(source_rows), sum(target_rows) FROM ballast.proof_chunk") == [(5000, 5000)]
    assert rows(fleet["b"], "t", SLICE) == rows(fleet["a"], "t", SLICE)
