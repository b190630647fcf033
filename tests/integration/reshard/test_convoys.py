"""Resharding: the moves that leave one shard share one scan of it, and one slot."""

import psycopg
import pytest

from harness import STANDARD_TABLE, Writers, accepts_writes, owned_rows, rows, wait_until
from harness.guide import Guide
from tests.integration.move.support import (
    CLEANUP, FAST, NOISE, assert_no_leftovers, assert_tidy, behind_the_fence, frozen_at, kill_at)
from tests.integration.move.test_page_scan import cut_scans_short, one_chunk_a_round

APPLY = ("apply", *FAST)
KEY = {"hash": "postgres", "buckets": 64}
FILL = """INSERT INTO t SELECT k, id, md5(k || ' ' || id)
          FROM generate_series(1, 8) id, generate_series(0, 299) k ORDER BY id, k; ANALYZE t"""


def unsharded(lab, names="abcd", schema=STANDARD_TABLE, fill=FILL, **options):
    """All rows on a, and empty shards beside it."""
    fleet = lab.fleet(*names, **options)
    fleet.everywhere(schema)
    fleet["a"].sql(fill)
    fleet.init({"t": "k"}, {"a": ["0..64"]}, key=KEY, shards=names)
    return fleet


def moves(fleet, columns="stage"):
    return fleet.catalog.sql(f"SELECT {columns} FROM ballast.move ORDER BY id")


def finish(fleet, writers):
    assert set(fleet.owners(range(300)).values()) == set(fleet.shards)
    assert_no_leftovers(fleet)
    writers.wait_for(10)
    fleet.run(*CLEANUP)


def test_the_source_is_scanned_once_for_the_copy_and_once_for_the_proof(lab):
    source = lab.database(lab.server(settings={"log_statement": "all"}))
    fleet = unsharded(lab, a=source)
    before = rows(source)
    with frozen_at(fleet, "ready", APPLY) as worker:
        assert source.value("SELECT count(*) FROM pg_replication_slots") == 1
    worker.wait()
    assert moves(fleet, "convoy, stage") == [(1, "switched")] * 3
    assert source.server.log.count("TO STDOUT") == source.server.log.count("AS total") == 1
    assert len({version for version, in moves(fleet, "version")}) == 3
    fleet.run(*CLEANUP)
    assert owned_rows(fleet) == before
    assert_tidy(fleet)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("step, arrival, capture", [
    ("slot-created", 1, "permanent"), ("chunk-half-committed", 3, "permanent"),
    ("chunk-half-committed", 2, "triggers"), ("chunk-committed", 3, "temporary"),
    ("chunk-compared", 4, "permanent"), ("sealed", 1, "triggers"), ("released", 2, "permanent"),
    ("map-published", 1, "permanent"), ("handed-over", 2, "triggers")])
def test_a_convoy_goes_on_after_a_kill(lab, step, arrival, capture):
    fleet = unsharded(lab, slots="temporary" if capture == "temporary" else "permanent")
    fleet.set(chunk_size="48kB", capture="triggers" if capture == "triggers" else "auto",
              proof_order="keys" if step == "chunk-compared" else "pages")
    with Writers(fleet, rate=200) as writers:
        kill_at(fleet, step, APPLY, arrival)
        writers.wait_for(20)
        fleet.run(*APPLY)
        assert capture == "temporary" or moves(fleet, "rows_repaired") == [(0,)] * 3
        finish(fleet, writers)
    assert_tidy(fleet)


def test_one_scan_proves_every_leg_while_rows_pass_between_them(lab):
    fleet = unsharded(lab)
    fleet.set(chunk_size="16kB", round_time="0", lanes=1)
    with frozen_at(fleet, "chunk-compared", APPLY, arrival=25) as worker:
        fleet["a"].sql("UPDATE t SET k = k + 1, id = -id WHERE k % 3 = 0;"
                       "DELETE FROM t WHERE id = 2")
        expected = rows(fleet["a"])
    worker.wait()
    assert fleet.catalog.value("SELECT sum(source_rows) FROM ballast.proof_chunk") == sum(
        rows(fleet[name]).total() for name in "bcd")
    fleet.run(*CLEANUP)
    assert owned_rows(fleet) == expected


def test_ranges_take_over_for_a_later_move_whose_scans_are_cut_short(lab):
    fleet = one_chunk_a_round(unsharded(lab, "abc", slots="temporary"))
    fleet.run(*APPLY, "--hold")
    fleet["a"].sql("DELETE FROM t WHERE id = 2")
    expected = rows(fleet["a"])
    cut_scans_short(fleet, ("cutover",), target=moves(fleet, "target")[-1][0])
    assert moves(fleet) == [("switched",)] * 2
    assert owned_rows(fleet) == expected


@pytest.mark.parametrize("capture", ["auto", "triggers"])
def test_each_move_of_a_convoy_switches_or_aborts_on_its_own(lab, capture):
    fleet = unsharded(lab)
    fleet.set(capture=capture)
    with Writers(fleet, rate=200) as writers:
        fleet.run(*APPLY, "--hold")
        for command, stages in (("abort", 1), "aborted ready ready"), \
                               (("cutover", 3), "aborted ready switched"), \
                               (("cutover", 2), "aborted switched switched"):
            writers.wait_for(20)
            fleet.run(*command)
            assert [stage for stage, in moves(fleet)] == stages.split()
        assert moves(fleet, "rows_repaired") == [(0,)] * 3
    fleet.run(*CLEANUP)
    writers.verify()
    assert_tidy(fleet)


def test_a_temporary_slot_outlives_the_moves_that_leave_its_convoy(lab):
    fleet = unsharded(lab, slots="temporary")
    with Writers(fleet, rate=200):
        with frozen_at(fleet, "chunk-committed", APPLY) as worker:
            aborter = fleet.spawn("abort", 1)
            wait_until(lambda: moves(fleet)[0] == ("aborting",))
        worker.wait(check=False)
        aborter.wait()
    assert moves(fleet) == [("aborted",), ("switched",), ("switched",)]
    assert "compare the copy" not in worker.stderr


def test_a_convoy_goes_on_without_a_target_that_is_down(lab):
    fleet = unsharded(lab, b=lab.database(lab.server()))
    fleet.set(retry_limit="100ms")
    fleet.run(*APPLY, "--hold")
    ids = dict(moves(fleet, "target, id"))
    kill_at(fleet, "map-published", ("cutover", ids["c"]))
    fleet["b"].server.crash()
    assert "could not connect" in fleet.fails("abort", ids["b"])
    fleet.fails("resume")
    assert dict(moves(fleet, "target, stage")) == dict(b="aborting", c="switched", d="switched")
    for key, owner in fleet.owners(range(20)).items():
        assert accepts_writes(fleet[owner], key)
    assert fleet.json("write-off")["ended"] == [ids["b"]]


def test_damage_on_one_target_is_named_and_repaired(lab):
    fleet = unsharded(lab)
    before = rows(fleet["a"])
    fleet.run(*APPLY, "--hold")
    behind_the_fence(fleet["c"], "UPDATE t SET v = 'damaged' WHERE ctid = '(0,1)'")
    (damaged,), = fleet.catalog.sql("SELECT id FROM ballast.move WHERE target = 'c'")
    assert f"Move {damaged} cannot switch" in fleet.fails("cutover")
    assert set(fleet.owners(range(300)).values()) == {"a"}
    fleet.run("verify", "--repair")
    fleet.run("cutover")
    assert owned_rows(fleet) == before


@pytest.mark.parametrize("column", ["text", "mood"])  # Copied in binary, and as text.
def test_awkward_rows_reach_the_right_target(lab, column):
    fleet = unsharded(lab, "abc", f"""CREATE TYPE mood AS ENUM ('PGCOPY');
        CREATE TABLE t (k int PRIMARY KEY, m {column}, v text)""", f"""
        INSERT INTO t SELECT k, CASE WHEN k % 2 = 0 THEN 'PGCOPY'::{column} END,
          CASE k % 50 WHEN 0 THEN {NOISE.format(seed='k', n=5000)} ELSE E'1\\t2\\n\\\\.' END
        FROM generate_series(0, 299) k""")
    before = rows(fleet["a"])
    fleet.run(*APPLY)
    assert moves(fleet, "convoy") == [(1,), (1,)]
    fleet.run(*CLEANUP)
    assert owned_rows(fleet) == before and all(map(rows, fleet.shards.values()))


def test_an_offline_move_refuses_writes_and_needs_no_capture(lab):
    fleet = unsharded(lab, "abc", settings={"wal_level": "replica"})
    with Writers(fleet, rate=200) as writers:
        writers.expects_offline = True
        kill_at(fleet, "chunk-committed", (*APPLY, "--offline"))
        wait_until(lambda: any(writer.turned_away for writer in writers.writers), "a refusal")
        assert not fleet["a"].sql("SELECT FROM pg_class WHERE relname ~ '^queue_'")
        assert "cannot mix" in fleet.fails("move", "0..64", "--to", "b")
        fleet.run(*APPLY, "--offline")
        finish(fleet, writers)
    assert_tidy(fleet)


def test_an_offline_move_notices_that_its_guard_was_lifted(fleet):
    fleet.run("move", "100..200", "--to", "b", "--offline", "--hold")
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        fleet["a"].sql("DELETE FROM t WHERE k = 150")
    assert accepts_writes(fleet["a"], 50)
    fleet["a"].sql("DROP TRIGGER ballast_queue_1 ON t; UPDATE t SET v = 'late' WHERE k = 150")
    fleet.run("cutover")
    assert fleet["b"].sql("SELECT DISTINCT v FROM t WHERE k = 150") == [("late",)]


def test_the_guide_from_one_database_to_four_and_back_to_two(lab):
    fleet = lab.fleet(*"abcd")
    fleet["a"].sql(f"{STANDARD_TABLE}; {FILL}")
    guide = Guide("resharding.md", fleet, {"orders": "t", '"account_id"': '"k"'})
    before = rows(fleet["a"])
    guide.run("More shards")
    assert set(fleet.owners(range(300)).values()) == set("abcd")
    guide.run("Fewer shards")
    assert set(fleet.owners(range(300)).values()) == set("ab")
    assert owned_rows(fleet) == before


def test_eight_become_sixteen_and_eight_again(lab):
    names = [f"s{n}" for n in range(16)]
    fleet = lab.fleet(**{name: lab.database(lab.shared_server(n % 4))
                         for n, name in enumerate(names)})
    fleet.everywhere(STANDARD_TABLE)
    for n in range(8):
        fleet[names[n]].sql(f"""INSERT INTO t SELECT k, id, md5(id::text)
            FROM generate_series({n}, 319, 8) k, generate_series(1, 8) id; ANALYZE t""")
    fleet.init({"t": "k"}, {name: [f"{b}..{b + 1}" for b in range(n, 64, 8)]
                            for n, name in enumerate(names[:8])},
               key={"hash": "none", "buckets": 64}, shards=names)
    with Writers(fleet, range(320)) as writers:
        fleet.run(*APPLY)
        assert len(set(fleet.owners(range(320)).values())) == 16
        fleet.run(*CLEANUP)
        fleet.run("shard", "drain", *names[8:], *FAST)
        assert set(fleet.owners(range(320)).values()) == set(names[:8])
        writers.wait_for(10)


def test_repairing_one_move_leaves_the_damage_of_another_to_be_seen(lab):
    fleet = unsharded(lab, "abc")
    before = rows(fleet["a"])
    fleet.run(*APPLY, "--hold")
    ids = dict(moves(fleet, "target, id"))
    for name in "bc":
        behind_the_fence(fleet[name], "UPDATE t SET v = 'damaged' WHERE ctid = '(0,1)'")
    assert f"Move {ids['c']} cannot switch" in fleet.fails("verify", ids["b"], "--repair")
    assert not rows(fleet["b"], where="v = 'damaged'") and rows(fleet["c"], where="v = 'damaged'")
    fleet.run("verify", ids["c"], "--repair")
    fleet.run("cutover")
    assert owned_rows(fleet) == before


def test_a_convoy_loads_whole_partitions(lab):
    schema = f"""{STANDARD_TABLE} PARTITION BY HASH (k);
        ALTER TABLE t ADD pad text DEFAULT repeat('x', 1900);""" + "".join(
        f"CREATE TABLE p{n} PARTITION OF t FOR VALUES WITH (modulus 3, remainder {n});"
        for n in range(3))
    fleet = lab.fleet(*"abc")
    fleet.everywhere(schema)
    fleet["a"].sql(FILL)
    fleet.init({"t": "k"}, {"a": ["0..3"]}, key={**KEY, "buckets": 3}, shards="abc")
    fleet.set(whole_leaf_floor="1MB")
    leaves = "SELECT relid::oid FROM pg_partition_tree('t')"
    before = {name: set(fleet[name].sql(leaves)) for name in "bc"}
    with Writers(fleet, rate=200) as writers:
        fleet.run(*APPLY)
        assert moves(fleet, "convoy, rows_repaired") == [(1, 0), (1, 0)]
        assert all(len(before[name] - set(fleet[name].sql(leaves))) == 1 for name in "bc")
        finish(fleet, writers)
    assert_tidy(fleet)
