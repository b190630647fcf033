"""Fleets on paper, and their least rebalancing according to an exact solver (CBC)."""

import json
import random
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.fleet import BALLAST

TOLERANCE = 0.1


@dataclass
class PaperFleet:
    sizes: list[int]  # By range.
    homes: list[int]
    shards: int  # Those that hold nothing are new.
    draining: int | None = None
    writes: list[int] | None = None  # If given, these are evened out.

    @property
    def weights(self) -> list[int]:
        return self.writes or self.sizes

    @property
    def share(self) -> float:
        return sum(self.weights) / (self.shards - (self.draining is not None))

    def band(self, shard: int) -> tuple[float, float]:
        share = 0 if shard == self.draining else self.share
        return share * (1 - TOLERANCE), share * (1 + TOLERANCE)

    def loads(self, places: list[int]) -> list[int]:
        loads = [0] * self.shards
        for size, place in zip(self.weights, places):
            loads[place] += size
        return loads

    def inside(self, places: list[int], slack: float = 0) -> bool:
        play = self.share * (slack + 1e-9)
        return all(self.band(shard)[0] - play <= load <= self.band(shard)[1] + play
                   for shard, load in enumerate(self.loads(places)))

    def moved(self, places: list[int]) -> int:
        return sum(size for size, home, place in zip(self.sizes, self.homes, places)
                   if home != place)

    def plan_command(self, folder: Path) -> list[str]:
        """Writes the fleet as a file of stats."""
        path = folder / "stats.csv"
        path.write_text("vnode_id,shard_id,bytes_used,writes_per_s\n" + "".join(
            f"{row},{home},{size},{self.writes[row] if self.writes else 0}\n"
            for row, (home, size) in enumerate(zip(self.homes, self.sizes))))
        new = sorted(set(range(self.shards)) - set(self.homes))
        return [str(BALLAST), "plan", "--json", "--stats", str(path),
                "--by", "writes" if self.writes else "bytes",
                *(f"--add-shard={shard}" for shard in new),
                *([] if self.draining is None else [f"--drain={self.draining}"])]

    def places_after(self, plan: Any) -> list[int]:
        places = list(self.homes)
        for move in plan["moves"]:
            for text in move["ranges"]:
                for row in range(*map(int, text.split(".."))):
                    if places[row] != int(move["from"]):
                        raise AssertionError(f"row {row} is not on shard {move['from']}")
                    places[row] = int(move["to"])
        return places

    def planned(self, folder: Path) -> list[int]:
        output = subprocess.run(self.plan_command(folder), check=True, stdout=subprocess.PIPE)
        return self.places_after(json.loads(output.stdout))


def lumpy_fleet(seed: int, ranges: int = 100, shards: int = 8) -> PaperFleet:
    """Heavy-tailed sizes, none above a share. By turns it stays, grows or drains a shard."""
    chance = random.Random(seed)
    growth = max(1, shards // 8) * (1 + seed % 2) if seed % 3 == 1 else 0
    weights = [chance.paretovariate(1.2) if seed % 2 else chance.lognormvariate(0, 1.3)
               for _ in range(ranges)]
    for _ in range(20):
        most = sum(weights) / (shards + growth) * 0.9
        weights = [weight if weight <= most else most * chance.uniform(0.5, 1)
                   for weight in weights]
    homes = [row % shards for row in range(ranges)]
    return PaperFleet([round(weight * 1e9) for weight in weights], homes, shards + growth,
                      0 if seed % 3 == 2 else None)


def busy_fleet(seed: int, ranges: int = 100, shards: int = 8) -> PaperFleet:
    """Writes as lumpy as the sizes of lumpy_fleet(), on ranges of unrelated sizes."""
    fleet = lumpy_fleet(seed, ranges, shards)
    chance = random.Random(-1 - seed)
    fleet.writes = fleet.sizes
    fleet.sizes = [round(chance.lognormvariate(0, 1) * 1e9) for _ in range(ranges)]
    return fleet


@dataclass
class Optimum:
    bound: float  # No plan inside the band moves less.
    found: float | None  # What the solver's best plan moves.


def _program(fleet: PaperFleet, unit: float) -> str:
    shards = range(fleet.shards)
    sizes = [size / unit for size in fleet.sizes]
    lines = ["Minimize"]
    lines += [f"+ {size!r} x{row}_{shard}" for row, size in enumerate(sizes) for shard in shards
              if shard != fleet.homes[row]]
    lines.append("Subject To")
    lines += [" + ".join(f"x{row}_{shard}" for shard in shards) + " = 1"
              for row in range(len(sizes))]
    for shard in shards:
        load = "\n".join(f"+ {weight / unit!r} x{row}_{shard}"
                         for row, weight in enumerate(fleet.weights))
        low, high = fleet.band(shard)
        lines += [f"{load} >= {low / unit!r}", f"{load} <= {high / unit!r}"]
    lines += ["Binary", *(f"x{row}_{shard}" for row in range(len(sizes)) for shard in shards)]
    return "\n".join([*lines, "End\n"])


def optimum(fleet: PaperFleet, folder: Path, gap: float, nodes: int) -> Optimum | None:
    """Searches until it is within `gap` of its bound. None if the band is out of reach."""
    unit = fleet.share / 1000
    path = folder / "fleet.lp"
    path.write_text(_program(fleet, unit))
    log = subprocess.run(["cbc", str(path), "ratioGap", str(gap), "maxNodes", str(nodes), "solve"],
                         check=True, stdout=subprocess.PIPE, text=True).stdout
    if re.search("Problem (proven|is) infeasible|relaxation infeasible", log):
        return None
    figures = {name: float(value) * unit for name, value
               in re.findall(r"^(Objective value|Lower bound): +(\S+)", log, re.MULTILINE)}
    found = figures.get("Objective value")
    return Optimum(figures.get("Lower bound") or figures["Objective value"], found)
