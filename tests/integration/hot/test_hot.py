"""`ballast hot` without a router: write heat from the change streams."""

import shlex
import signal

from harness import leftovers, rows


def sample(fleet, statements):
    """Runs `ballast hot` while each shard is sent its statement over and over."""
    for seconds in 1, 4, 16:  # A busy machine may get too little done in the shortest.
        hot = fleet.spawn("hot", "--json", "--sample", f"{seconds}s")
        with fleet["a"].connect() as a, fleet["b"].connect() as b:
            while hot.running:
                a.execute(statements[0])
                b.execute(statements[1])
        report = hot.wait().json
        if report["requests"] > 3000:
            return report
    raise AssertionError(f"too few writes were seen: {report}")


def touch(*conditions):
    return ";".join(f"UPDATE t SET v = v WHERE {condition}" for condition in conditions)


def run_remedy(fleet, finding):
    for command in finding["commands"]:
        fleet.run(*shlex.split(command.replace("COLUMN", "id"))[1:])


def test_even_writes_raise_no_alarm(fleet):
    report = sample(fleet, [touch("k < 100 AND id = 1"), touch("id = 1")])
    assert report["source"] == "change stream" and not report["findings"]
    assert len(report["keys"]) == 100
    assert not leftovers(fleet)


def test_hot_keys_are_named_and_the_printed_command_moves_one(fleet):
    report = sample(fleet, [touch(*["k = 42"] * 5, *["k = 7"] * 4), touch("k = 250")])
    assert [(key["key"], key["shard"]) for key in report["keys"]] == [
        ("42", "a"), ("7", "a"), ("250", "b")]
    assert abs(report["keys"][0]["share"] - 0.5) < 0.1
    [finding] = report["findings"]
    assert finding["kind"] == "hot key"
    run_remedy(fleet, finding)
    assert fleet.owner(42) == "b" and fleet.owner(7) == "a"


def test_a_key_too_hot_for_any_shard_is_salted_and_then_raises_no_alarm(lab):
    fleet = lab.standard_fleet(rows_per_key=40)
    [finding] = sample(fleet, [touch("k = 42"), touch("k = 250 AND id = 1")])["findings"]
    run_remedy(fleet, finding)
    fleet.run("cleanup", "--grace", "0")
    assert 10 < len(rows(fleet["b"], "t", "k = 42")) < 30
    report = sample(fleet, [touch("k = 42")] * 2)
    assert report["keys"][0]["key"] == "42" and not report["findings"]


def test_a_hot_range_is_split_where_it_halves_the_load(fleet):
    report = sample(fleet, [touch("k BETWEEN 20 AND 39", "k = 0"), touch("k = 299 AND id = 1")])
    [finding] = report["findings"]
    assert finding["kind"] == "hot range"
    run_remedy(fleet, finding)
    assert 9 <= list(fleet.owners(range(20, 40)).values()).count("b") <= 11


def test_rising_keys_are_a_moving_tail(fleet):
    report = sample(fleet, [
        touch("k = 1"),
        "INSERT INTO t SELECT (SELECT max(k) FROM t) + g, 1, '' FROM generate_series(1, 50) g"])
    assert [(finding["kind"], finding["shard"]) for finding in report["findings"]] == [
        ("moving tail", "b")]


def test_an_idle_fleet_and_an_interrupt_leave_nothing_behind(fleet):
    assert "No requests were seen" in fleet.run("hot", "--sample", "100ms").stdout
    hot = fleet.spawn("hot", "--sample", "5m")
    hot.wait_until(lambda: fleet["b"].value(
        "SELECT active FROM pg_replication_slots WHERE database = current_database()"), "a slot")
    hot.signal(signal.SIGINT)
    assert hot.wait(check=False).returncode != 0
    assert not leftovers(fleet)


def test_what_cannot_be_sampled_is_explained(lab):
    fleet = lab.standard_fleet(settings={"wal_level": "replica"})
    assert "wal_level" in fleet.fails("hot")
    assert "between 100ms and 10m" in fleet.fails("hot", "--sample", "1h")
