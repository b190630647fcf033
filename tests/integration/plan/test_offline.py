"""The commands that need no fleet."""

import json
import subprocess

import pytest

from harness import BALLAST
from harness.optimum import busy_fleet, lumpy_fleet, optimum


def ballast(folder, *arguments):
    return subprocess.run([BALLAST, *map(str, arguments)], cwd=folder, capture_output=True,
                          text=True)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("kind, seed, ranges, shards", [
    *((lumpy_fleet, seed, 100, 8) for seed in range(6)),
    *((lumpy_fleet, seed, 40, 5) for seed in range(9, 12)),
    *((lumpy_fleet, seed, 24, 8) for seed in range(3)),
    *((busy_fleet, seed, 100, 8) for seed in range(2))])
def test_plans_are_within_two_percent_of_an_exact_solver(tmp_path, kind, seed, ranges, shards):
    fleet = kind(seed, ranges, shards)
    places = fleet.planned(tmp_path)
    assert fleet.inside(places)
    assert fleet.moved(places) <= 1.02 * optimum(fleet, tmp_path, gap=0.01, nodes=2000).bound


def test_a_hundred_thousand_ranges_on_a_thousand_shards(tmp_path):
    fleet = lumpy_fleet(1, 100_000, 1000)
    places = fleet.planned(tmp_path)
    deficit = sum(max(0, fleet.band(shard)[0] - load)
                  for shard, load in enumerate(fleet.loads(fleet.homes)))
    assert fleet.inside(places) and fleet.moved(places) <= 1.02 * deficit


def test_a_file_of_stats_gives_a_plan_that_explains_itself(tmp_path):
    (tmp_path / "s.csv").write_text("vnode_id,shard_id,bytes_used,writes_per_s\n" + "".join(
        f"{row},{row // 10},1048576,{row % 2}\n" for row in range(20)))
    text = ballast(tmp_path, "plan", "--stats", "s.csv", "--add-shard", "x", "--drain", 0).stdout
    for part in "0 is draining", "0.0% over the minimum", "this is a reshard", "Estimated duration":
        assert part in text
    for arguments, message in [(["--drain", "y"], 'no shard "y"'), (["--by", "reads"], "no reads"),
                               (["--add-shard", 1], 'cannot add shard "1"'),
                               (["--drain", "0,1"], "no shard is left"),
                               (["--from", ""], "--from is empty"),
                               (["--tolerance", 10], "invalid tolerance"),
                               (["--out", "no/such"], 'cannot write "no/such"')]:
        failed = ballast(tmp_path, "plan", "--stats", "s.csv", *arguments)
        assert failed.returncode == 1 and message in failed.stderr


def test_sizes_with_units_and_other_headers_read_as_people_write_them(tmp_path):
    def plan(*rows):
        (tmp_path / "s.csv").write_text("\n".join(["vnode;shard;bytes;Writes/s", *rows]))
        return ballast(tmp_path, "plan", "--stats", "s.csv", "--by", "all", "--json")

    shards = json.loads(plan("0;a;1,5 gb;7", "1;b;1.500 MB;9").stdout)["shards"]
    assert [(shard["before"]["bytes"], shard["before"]["writes_per_s"]) for shard in shards] == [
        (1.5 * 2**30, 7), (1500 * 2**20, 9)]
    assert "could be 1.5 or 1500" in plan("0;a;1.500 MB;7", "1;b;2 MB;9").stderr
    assert "only bytes are evened out" in plan("0;a;1;", "1;b;1;").stdout


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        assert subprocess.run([BALLAST, "simulate", "--keys", "100"], stdout=full).returncode == 1


@pytest.mark.parametrize("words", ["shard drain a --to b c", "move --key 42 43 --to b"])
def test_a_word_that_could_be_a_second_value_is_refused(tmp_path, words):
    assert "could be a second value" in ballast(tmp_path, *words.split(), "--yes").stderr


def test_a_header_above_keys_changes_nothing(tmp_path):
    def simulate(header):
        (tmp_path / "keys").write_text(header + "".join(f"{key}\n" for key in range(500)))
        return json.loads(ballast(tmp_path, "simulate", "--keys", "keys", "--json").stdout)

    assert simulate("account_id\n") == simulate("")


def test_simulate_sets_the_schemes_side_by_side_on_the_users_keys(tmp_path):
    (tmp_path / "keys").write_text("".join(f"tenant é{number}\r\n" for number in range(20_000)))
    result = json.loads(ballast(tmp_path, "simulate", "--from", 4, "--to", 5, "--keys", "keys",
                                "--hash", "crc32", "--json").stdout)
    moved = {scheme["scheme"]: scheme["moved"] / result["keys"] for scheme in result["schemes"]}
    assert moved.pop("modulo") == pytest.approx(0.8, abs=0.02)
    assert moved == pytest.approx(dict.fromkeys(
        ["fixed", "ring", "jump", "dynamic", "proportional", "ranges", "directory"], 0.2), abs=0.03)
    assert "cannot simulate 0 shards" in ballast(tmp_path, "simulate", "--to", 0).stderr
