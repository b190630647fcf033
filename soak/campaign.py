"""Runs command after command through faults, and checks the fleet after each."""

import random
import re
import signal
import sys
from collections import Counter
from collections.abc import Sequence

from harness import Lab, Process, accepts_writes, leftovers, steps, stray_rows, wait_until
from harness.oracle import Rows
from soak import errands
from soak.faults import WEIGHTS, Scene
from soak.stage import Stage

FAST = ("--max-rate", "unlimited")
# The chance of a fault at a step. It is small once one has struck there, so that a command ends.
FIRST_CHANCE = 0.7
LATER_CHANCE = 0.06


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


class Campaign:
    def __init__(self, lab: Lab, seed: int, version: int, only: Sequence[str] = (),
                 layout: str = "plain") -> None:
        weights = errands.WEIGHTS if layout == "plain" else errands.WHOLE_WEIGHTS
        self._errands = {errand: weight for errand, weight in weights.items()
                         if not only or errand.__name__ in only}
        self._focus = "" if layout == "plain" else "leaf-"  # The steps that most faults are for.
        self._by_errand: Counter[str] = Counter()
        self.stage = Stage(lab, seed, version, layout)
        self._fleet = self.stage.fleet
        self._random = random.Random(seed)
        self._faults: Counter[str] = Counter()
        self._steps: Counter[str] = Counter()
        self._struck: set[str] = set()  # The steps that the current command was struck at.
        self._gave_up: list[str] = []  # A worker should outlast each of these faults by itself.

    def run(self, faults: int) -> dict[str, object]:
        with self.stage.writers as writers:
            while self._faults.total() < faults and len(self._gave_up) < 10:
                errand, = self._random.choices(list(self._errands), list(self._errands.values()))
                self._fleet.set(proof_order=self._random.choice(["keys", "pages", "pages"]),
                                round_time=self._random.choice(["0", "5s"]))
                for command in errand(self.stage, self._random):
                    before = self._faults.total()
                    self._episode((*command, *FAST), faults)
                    self._by_errand[errand.__name__] += self._faults.total() - before
            self._clean_up()
        moves = self._fleet.catalog.sql("SELECT stage, count(*) FROM ballast.move GROUP BY 1")
        return {
            "faults": self._faults.total(),
            "by_kind": dict(self._faults.most_common()),
            "by_errand": dict(self._by_errand.most_common()),
            "by_step": dict(self._steps.most_common()),
            "moves": dict((stage, count) for stage, count in moves),
            "writes_acknowledged": writers.acknowledged.total(),
            "writes_unanswered": sum(len(writer.in_doubt) for writer in writers.writers),
            "workers_that_gave_up": self._gave_up,
        }

    def _episode(self, command: Sequence[object], faults: int) -> None:
        self._struck.clear()
        while not self._harass(command, faults) and len(self._gave_up) < 10:
            pass
        self._settle()
        if command[0] == "cleanup":
            self._clean_up()
        with self.stage.writers.paused():
            self.stage.writers.verify()
        for process in list(self._fleet.processes):
            code = process.wait(check=False).returncode
            require(code in (0, 1, -signal.SIGKILL, -signal.SIGINT), f"ballast died with {code}")
            self._fleet.processes.remove(process)
            process.remove()
        print(f"{self._faults.total()} faults, ledger intact after: "
              f"{' '.join(map(str, command))}", file=sys.stderr)

    def _harass(self, command: Sequence[object], goal: int) -> bool:
        """Runs one worker, with a fault at each of some steps. Says whether it finished."""
        stops = [f"{step}:stop:{n}" for step in steps.ALL for n in (1, self._random.randint(2, 6))]
        # A command is rightly refused while its last try is still being undone.
        undoing = self._fleet.catalog.sql("SELECT FROM ballast.move WHERE stage = 'aborting'")
        worker = self._fleet.spawn(*command, fault=",".join(stops))
        dismissed = False
        while wait_until(lambda: worker.frozen or not worker.running, "a step") and worker.running:
            step = re.findall(r"fault fired at (\S+)", worker.stderr)[-1]
            first = step.startswith(self._focus) and step not in self._struck
            due = self._random.random() < (FIRST_CHANCE if first else LATER_CHANCE)
            if due and not dismissed and self._faults.total() < goal:
                self._struck.add(step)
                dismissed = self._strike(command, worker, step)
            worker.thaw()
        result = worker.wait(check=False)
        if result.returncode == 1 and undoing and not dismissed:
            self._settle()
        elif result.returncode != 0 and not dismissed:
            self._gave_up.append(result.stderr[-2000:])
            print(f"  the worker gave up: {self._gave_up[-1]}", file=sys.stderr)
            self._settle()
        return result.returncode == 0

    def _strike(self, command: Sequence[object], worker: Process, step: str) -> bool:
        moves = self._fleet.catalog.sql("""
            SELECT source, target, coalesce(keys[1]::bigint, lower(ranges), 150) FROM ballast.move
            ORDER BY lease_until DESC, id DESC LIMIT 1""")
        source, target, key = moves[0] if moves else ("a", "b", 150)
        writable = [name for name, shard in self._fleet.shards.items()
                    if not self.stage.writers.mirrors
                    and shard.sql("SELECT FROM pg_trigger WHERE tgname = 'Ballast_insert'")
                    and accepts_writes(shard, key, self.stage.writers.table_of(key))]
        require(len(writable) <= 1, f"key {key} can be written on {writable} (I1)")
        fault, = self._random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        scene = Scene(self.stage, self._random, command, worker, source, target)
        print(f"  {fault.__name__} at {step}", file=sys.stderr)
        if fault(scene):
            self._faults[fault.__name__] += 1
            self._steps[step] += 1
        return scene.dismissed

    def _settle(self) -> None:
        """With no more faults, one run must bring every move to its end."""
        wait_until(lambda: not self._fleet.catalog.sql("SELECT FROM ballast.live_claim"))
        self._fleet.run("resume", *FAST)
        wait_until(lambda: not leftovers(self._fleet), "slots and triggers to go", timeout=20)

    def _clean_up(self) -> None:
        self._fleet.run("cleanup", *FAST)
        with self.stage.writers.paused():
            tables = set(map(self.stage.writers.table_of, self.stage.writers.keys))
            strays = sum((stray_rows(self._fleet, table) for table in tables), Rows())
        require(not strays, f"{strays.total()} stray rows are left, such as {list(strays)[:3]}")
