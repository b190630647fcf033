"""Plans on real fleets."""

import json

import pytest

from harness import STANDARD_TABLE, Writers, leftovers, owned_rows, stray_rows


@pytest.fixture
def grown(lab):
    """1,000 rows on a, 500 on b, and none on c."""
    return lab.standard_fleet(names=("a", "b", "c"))


def counts(fleet, table="t", column="k"):
    return {name: shard.value(f"SELECT count(*) FROM {table} WHERE ballast.owns({column})")
            for name, shard in fleet.shards.items()}


def balanced(fleet, *names):
    held = [count for name, count in counts(fleet).items() if not names or name in names]
    return all(abs(count * len(held) / sum(held) - 1) <= 0.1 for count in held)


def moves(fleet):
    return fleet.json("status")["moves"]


def test_a_saved_plan_is_applied_once_and_b38_the_next_is_empty(grown):
    before = owned_rows(grown)
    assert grown.run("plan", "--out", "p", "--detailed-exitcode", check=False).returncode == 2
    plan = json.loads((grown.folder / "p").read_text())
    assert [(move["from"], move["to"]) for move in plan["moves"]] == [("a", "c")]
    assert plan["minimum_bytes"] <= plan["bytes"] <= 1.02 * plan["minimum_bytes"]
    assert "--yes" in grown.fails("apply", "p", yes=False) and not moves(grown)

    grown.run("apply", "p")
    assert balanced(grown) and owned_rows(grown) == before
    assert "already been applied" in grown.run("apply", "p").stdout
    grown["a"].sql("INSERT INTO t SELECT k, 9, md5('') FROM generate_series(0, 199) k "
                   "WHERE ballast.owns(k) LIMIT 11")
    assert "Nothing to move" in grown.run("plan", "--detailed-exitcode").stdout
    grown.run("cleanup", "--grace", 0)
    assert "Nothing to move" in grown.run("apply").stdout and len(moves(grown)) == 1


def test_stale_foreign_and_broken_plans_change_nothing(lab, grown):
    grown.run("plan", "--out", "p")
    plan = json.loads((grown.folder / "p").read_text())
    for change, message in [({"fleet": "other"}, "not for this fleet"),
                            ({"moves": 3}, "not a plan"), ({"format": 99}, "newer ballast")]:
        (grown.folder / "q").write_text(json.dumps({**plan, **change}))
        assert message in grown.fails("apply", "q")
    grown.run("split", 250)
    assert "the plan is stale" in grown.fails("apply", "p")
    assert not moves(grown)


@pytest.mark.one_in(3)
@pytest.mark.parametrize("file", [["p"], []])
@pytest.mark.parametrize("fault", ["canary-done:kill", "slot-created:kill:2"])
def test_apply_goes_on_after_a_crash(grown, file, fault):
    grown.run("plan", "--canary", "2kB", "--out", "p")
    with Writers(grown):
        crashed = grown.run("apply", "p", fault=fault, check=False)
        assert "fault fired" in crashed.stderr
        canary, *others = moves(grown)
        assert canary["stage"] == "switched" and len(others) == fault.startswith("slot")
        grown.run("apply", *file)
    assert [move["stage"] for move in moves(grown)] == ["switched"] * 2
    assert not leftovers(grown)


def test_a_begun_plan_is_not_finished_under_other_options_and_a_cordon_ends_it(grown):
    options = "--to", "c", "--canary", "2kB"
    assert "fault fired" in grown.run("apply", *options, fault="canary-done:kill",
                                      check=False).stderr
    assert "does not keep to this --to" in grown.fails("apply", "--to", "b")
    assert "does not keep to this --max-bytes" in grown.fails("apply", "--max-bytes", "3kB")
    assert len(moves(grown)) == 1
    grown.run("shard", "cordon", "c")
    assert [move["to"] for move in grown.json("apply")["moves"]] == ["b"]


def test_a_plan_that_fits_is_not_refused_for_its_source_s_bloat(grown):
    grown["a"].sql("INSERT INTO t SELECT k, id, '' FROM generate_series(0, 199) k,"
                   " generate_series(10, 400) id; DELETE FROM t WHERE id >= 10")
    used = grown["c"].value("SELECT pg_database_size(current_database())")
    grown.run("shard", "set", "c", "--capacity", used + 1_000_000)
    grown.run("apply")
    assert balanced(grown)


def test_a_queued_move_needs_room_for_its_rows_as_they_lie_on_disk(grown):
    grown["a"].sql("INSERT INTO t SELECT k, id, repeat('v', 1000) FROM generate_series(0, 199) k,"
                   " generate_series(10, 60) id")
    killed = grown.run("apply", fault="claimed:kill", check=False)
    assert "fault fired" in killed.stderr
    move, planned = grown.catalog.sql("SELECT id, estimated_bytes FROM ballast.move"
                                      " WHERE target = 'c' ORDER BY id")[0]
    grown.catalog.sql("UPDATE ballast.move SET created_at = created_at - interval '1 hour'")
    used = grown["c"].value("SELECT pg_database_size(current_database())")
    grown.run("shard", "set", "c", "--capacity", used + round(2.2 * planned))
    assert 'shard "c" needs' in grown.fails("resume", move)


def test_resume_drives_a_move_without_a_worker_beside_one_that_has(lab):
    fleet = lab.standard_fleet(names=("a", "b", "c", "d"))
    killed = fleet.run("move", "200..250", "--to", "d", fault="attached:kill", check=False)
    assert "fault fired" in killed.stderr
    worker = fleet.spawn("move", "0..100", "--to", "c", "--max-rate", "1rows")
    worker.wait_until(lambda: [move["stage"] for move in moves(fleet)] == ["copying"] * 2, "both")
    fleet.run("resume", "--max-rate", "unlimited")
    worker.wait()
    assert (fleet.owner(220), fleet.owner(50)) == ("d", "c")


def test_a_finished_divide_can_be_repeated(grown):
    grown.run("move", "100..200", "--to", "c", "--hold")
    for _ in range(2):
        grown.run("divide", 1)
        assert [move["stage"] for move in moves(grown)] == ["aborted", "switched", "switched"]
    grown.run("move", "0..100", "--to", "b", "--hold")
    grown.run("divide", 4, "--hold")
    grown.run("abort", 6)
    assert "move 6 was aborted" in grown.fails("divide", 4)


def test_b38_a_running_move_is_counted_once_and_nothing_goes_back(grown):
    grown.run("move", "100..200", "--to", "c", "--hold")
    plan = grown.json("plan")
    assert not plan["moves"] and [shard["before"]["rows"] for shard in plan["shards"]] == [500] * 3
    grown.run("cutover")
    grown["a"].sql("DELETE FROM t WHERE k < 50")
    assert [(move["from"], move["to"]) for move in grown.json("plan")["moves"]
            if move["from"] == "c" and move["to"] == "a"] == []


def test_b41_capacity_bounds_a_plan_and_is_checked_again(grown):
    grown.run("plan", "--out", "p")
    used = grown["c"].value("SELECT pg_database_size(current_database())")
    grown.run("shard", "set", "c", "--capacity", used + 50_000)
    assert 'shard "c" is too full: it needs' in grown.fails("apply", "p")
    plan = grown.json("plan")
    assert 0 < sum(move["bytes"] for move in plan["moves"] if move["to"] == "c") <= 25_000
    assert [(limit["kind"], limit["shard"]) for limit in plan["limits"]] == [("capacity", "c")]
    grown.run("shard", "cordon", "b")
    assert '"c" has' in grown.fails("shard", "drain", "a")
    assert not moves(grown)


def test_a_target_must_have_its_standbys(grown):
    grown.run("shard", "set", "c", "--standbys", 1)
    assert '"c": it has 0 of its 1 required standbys' in grown.fails("plan")


def test_a_plan_states_the_cost_of_temporary_slots(lab):
    assert "max_slot_wal_keep_size" in lab.standard_fleet(slots="temporary").run("plan").stdout


def test_a_pin_made_by_hand_stays_until_its_shard_drains(grown):
    grown["a"].sql("INSERT INTO t SELECT 7, id, md5('') FROM generate_series(6, 400) id")
    grown.run("move", "--key", 7, "--key=-1", "--to", "b")
    grown.run("apply")
    assert grown.owner(7) == "b" and balanced(grown)
    before = owned_rows(grown)
    grown.run("shard", "drain", "b")
    assert grown.owner(-1) != "b" and balanced(grown, "a", "c") and owned_rows(grown) == before
    assert "is drained" in grown.run("shard", "drain", "b").stdout
    grown.run("cleanup", "--grace", 0)
    grown.run("shard", "remove", "b")


@pytest.mark.parametrize("command", [["apply"], ["shard", "drain", "a"]])
def test_b39_large_keys_that_share_a_bucket_part_by_pins(lab, command):
    fleet = lab.fleet("a", "b", "c")
    fleet.everywhere(STANDARD_TABLE)
    fleet["a"].sql("INSERT INTO t SELECT k * 4, id, '' FROM generate_series(0, 5) k, "
                   "generate_series(1, 100) id")
    fleet.init({"t": "k"}, {"a": ["0..4"]}, key={"hash": "none", "buckets": 4}, shards="abc")
    before = owned_rows(fleet)
    fleet.run(*command)
    fleet.run("cleanup", "--grace", 0)
    assert list(counts(fleet).values()) == ([200] * 3 if command == ["apply"] else [0, 300, 300])
    assert owned_rows(fleet) == before and not stray_rows(fleet)


def test_b39_a_giant_key_is_named_and_left_alone(grown):
    grown["a"].sql("INSERT INTO t SELECT 7, id, md5('') FROM generate_series(6, 3500) id")
    assert "key 7 alone" in grown.run("apply").stderr
    assert min(counts(grown).values()) >= 600
    again = grown.json("plan")
    assert grown.owner(7) == "a" and not again["moves"] and "key 7" in again["limits"][0]["text"]


def test_writes_are_evened_out_by_moving_hot_ranges(fleet):
    assert "Only routers" in fleet.fails("plan", "--by", "reads")
    with Writers(fleet, keys=range(20), rate=300):
        move, = fleet.json("plan", "--by", "writes")["moves"]
    assert move["to"] == "b" and move["rows"] < 300


def test_a_ring_can_be_followed_exactly(lab):
    fleet = lab.fleet("a", "b", "c")
    fleet.everywhere(STANDARD_TABLE)
    fleet.init({"t": "k"}, key={"hash": "murmur3"}, shards="ab", placement="ring")
    for name in "ab":
        fleet[name].sql("INSERT INTO t SELECT k, 1, '' FROM generate_series(1, 3000) k "
                        "WHERE ballast.owns(k)")
    fleet.run("shard", "add", "c", fleet["c"].url)
    fleet.run("shard", "cordon", "c")
    assert "is cordoned" in fleet.fails("plan", "--placement", "ring")
    fleet.run("shard", "uncordon", "c")
    assert {move["to"] for move in fleet.json("apply", "--placement", "ring")["moves"]} == {"c"}
    assert sum(counts(fleet).values()) == 3000 and 800 < counts(fleet)["c"] < 1200
    assert not fleet.json("plan", "--placement", "ring")["moves"]


def test_a_salted_key_counts_where_its_rows_are_and_stays(grown):
    grown["a"].sql("INSERT INTO t SELECT 7, id, md5('') FROM generate_series(6, 600) id")
    grown.run("salt", 7, "--by", "id", "--ways", 3)
    owned = {name: shard.value("SELECT count(*) FROM t WHERE ballast.owns(k, t)")
             for name, shard in grown.shards.items()}
    shards = grown.json("stats", "--window", 0)["shards"]
    assert {shard["name"]: shard["rows"] for shard in shards} == owned and owned["c"] > 0
    assert shards[0]["foreign_rows"] == 1595 - owned["a"]
    assert not any(move["keys"] for move in grown.json("plan", "--move-pins")["moves"])
    assert "ballast unsalt 7" in grown.fails("shard", "drain", "c")
