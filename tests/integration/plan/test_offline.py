"""The commands that need no fleet."""

import json
import subprocess

import pytest

from harness import BALLAST
from harness.optimum import busy_fleet, lumpy_fleet, optimum


def ballast(folder, *arguments):
    return subprocess.run([BALLAST, *map(str, arguments)], cwd=folder, capture_output=True,
                          text=True)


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
                               (["--tolerance", 10], "invalid tolerance"),
                               (["--out", "no/such"], 'cannot write "no/such"')]:
        failed = ballast(tmp_path, "plan", "--stats", "s.csv", *arguments)
        assert failed.returncode == 1 and message in failed.stderr


def test_simulate_sets_the_schemes_side_by_side_on_the_users_keys(tmp_path):
    (tmp_path / "keys").write_text("".join(f"tenant é{number}\r\n" for number in range(20_000)))
    result = json.loads(ballast(tmp_path, "simulate", "--from", 4, "--to", 5, "--keys", "keys",
                                "--hash", "crc32", "--json").stdout)
    moved = {scheme["scheme"]: scheme["moved"] / result["keys"] for scheme in result["schemes"]}
    assert moved.pop("modulo") == pytest.approx(0.8, abs=0.02)
    assert moved == pytest.approx(dict.fromkeys(
        ["fixed", "ring", "jump", "dynamic", "proportional", "ranges", "directory"], 0.2), abs=0.03)
    assert "cannot simulate 0 shards" in ballast(tmp_path, "simulate", "--to", 0).stderr
