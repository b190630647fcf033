"""A move with a round trip added between ballast and the servers."""

import argparse
import statistics
import time
from functools import partial

from bench.contest import Figures, contest, report
from bench.ledger import MOVED, Ledger, Trial
from bench.relay import far_away
from harness import Lab, Writers


def round_trip_ms(trial: Trial) -> float:
    times = []
    with trial.source.connect() as connection:
        for _ in range(20):
            start = time.monotonic()
            connection.execute("SELECT")
            times.append((time.monotonic() - start) * 1000)
    return statistics.median(times)


def copy_time(ledger: Ledger, delay_ms: float) -> Figures:
    with ledger.trial() as near:
        source, target = far_away(near.source, delay_ms), far_away(near.target, delay_ms)
        trial = Trial(source, target, ledger.lab.fleet(a=source, b=target))
        trial.adopt()
        start = time.monotonic()
        trial.fleet.run("move", f"..{MOVED}", "--to", "b")
        took = time.monotonic() - start
        copy = near.source.value("SELECT extract(epoch FROM p.started_at - m.started_at)::float8"
                                 " FROM ballast.proof p, ballast.move m")
        return {f"{delay_ms:g} ms: measured round trip, ms": round_trip_ms(trial),
                f"{delay_ms:g} ms: slot and copy, s": copy,
                f"{delay_ms:g} ms: whole command, s": took,
                f"{delay_ms:g} ms: idle pause, ms":
                    near.source.value("SELECT pause_ms FROM ballast.move")}


def busy_pause(lab: Lab, delay_ms: float) -> Figures:
    """The slice is written during the last round, so that it has rows to carry."""
    near = lab.standard_fleet()
    for name, shard in near.shards.items():
        near.run("shard", "replace", name, far_away(shard, delay_ms).url)
    with Writers(near, range(100, 200), rate=400):
        near.run("move", "100..200", "--to", "b", "--catalog",
                 far_away(near.catalog, delay_ms).url, "--max-rate", "unlimited")
    return {f"{delay_ms:g} ms: pause under writes, ms":
            near.catalog.value("SELECT pause_ms FROM ballast.move")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--delays", type=float, nargs="+", default=[0, 1, 20], help="in ms")
    options = parser.parse_args()
    with Lab(durable=True) as lab:
        ledger = Ledger(lab, options.rows)
        report(contest([entry for delay in options.delays for entry in (
            partial(copy_time, ledger, delay), partial(busy_pause, lab, delay))], options.runs), {})


if __name__ == "__main__":
    main()
