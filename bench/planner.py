"""The planner against an exact solver and the usual greedy rule, and its time at scale."""

import argparse
import json
import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

from harness.optimum import TOLERANCE, PaperFleet, lumpy_fleet, optimum


def greedy(fleet: PaperFleet) -> list[int]:
    """From the fullest shard to the emptiest, the largest range that narrows their gap."""
    places = list(fleet.homes)
    while not fleet.inside(places):
        loads = fleet.loads(places)
        staying = [shard for shard in range(fleet.shards) if shard != fleet.draining]
        emptiest = min(staying, key=loads.__getitem__)
        leaving = fleet.draining is not None and loads[fleet.draining] > 0
        fullest = fleet.draining if leaving else max(staying, key=loads.__getitem__)
        gap = sum(loads) if leaving else max(loads[shard] for shard in staying) - loads[emptiest]
        rows = [row for row, place in enumerate(places)
                if place == fullest and fleet.sizes[row] < gap]
        if not rows:
            break
        places[min(rows, key=lambda row: abs(fleet.sizes[row] - gap / 2))] = emptiest
    return places


def quality(folder: Path, fleets: int, nodes: int) -> None:
    over: dict[str, list[float]] = {"ballast": [], "greedy": [], "cbc": []}
    possible = 0
    for seed in range(fleets):
        fleet = lumpy_fleet(seed)
        if fleet.inside(fleet.homes, TOLERANCE / 4):
            continue
        best = optimum(fleet, folder, 0.003, nodes)
        if best is None:
            continue
        possible += 1
        if best.found is not None:
            over["cbc"].append(best.found / best.bound - 1)
        for name, places in ("ballast", fleet.planned(folder)), ("greedy", greedy(fleet)):
            if fleet.inside(places):
                over[name].append(fleet.moved(places) / best.bound - 1)
    print(f"{possible} fleets of 100 heavy-tailed ranges on 8 shards; bytes over CBC's lower bound")
    for name, excess in over.items():
        print(f"  {name:8} inside the band: {len(excess):3}   "
              f"median {statistics.median(excess):6.2%}   worst {max(excess):7.2%}   "
              f"within 2%: {sum(x <= 0.02 for x in excess)}")


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def scale(folder: Path) -> None:
    print("CPU time to plan, from reading the file to printing JSON (best of 3)")
    for seed, change in (0, "rebalance"), (1, "grow by a quarter"), (2, "drain one"):
        for ranges in 10_000, 100_000:
            fleet = lumpy_fleet(seed, ranges, ranges // 100)
            command = fleet.plan_command(folder)
            times = []
            for _ in range(3):
                start = cpu_seconds()
                output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
                times.append(cpu_seconds() - start)
            plan = json.loads(output)
            print(f"  {change:18} {ranges:7,} ranges on {ranges // 100:5,} shards: "
                  f"{min(times):6.3f} s, {plan['bytes'] / plan['minimum_bytes'] - 1:6.2%} over the "
                  f"minimum, inside the band: {fleet.inside(fleet.places_after(plan))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=60, help="0 skips the solver")
    parser.add_argument("--nodes", type=int, default=300, help="of the solver's search")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.fleets:
            quality(Path(folder), arguments.fleets, arguments.nodes)
        scale(Path(folder))


if __name__ == "__main__":
    main()
