"""The application's p99 during a move with default settings, and during an unthrottled one."""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial

from bench.contest import Figures, contest, report
from bench.ledger import ACCOUNTS, MOVED, Ledger, Trial
from harness import Database, Lab

QUIET_SECONDS = 12  # Before the move, and again after it.


def start_application(trial: Trial, shard: Database, name: str, row: str,
                      rate: int) -> subprocess.Popen[bytes]:
    """Requests arrive at a fixed rate, so the time that one spends in the queue counts."""
    folder = trial.fleet.folder
    (folder / f"{name}-read.sql").write_text(
        f"{row}\nSELECT * FROM ledger WHERE account_id = :account AND id = :id;\n")
    (folder / f"{name}-write.sql").write_text(
        f"{row}\nUPDATE ledger SET amount = amount + 1 WHERE account_id = :account AND id = :id;\n")
    return subprocess.Popen(
        [shard.server.bin / "pgbench", "-n", "-M", "prepared", "-c", "4", "-R", str(rate), "-T",
         "3600", "-f", f"{name}-read.sql@4", "-f", f"{name}-write.sql@1", "--log",
         f"--log-prefix={name}-log", shard.url], cwd=folder, stdout=subprocess.DEVNULL)


def p99_ms(trial: Trial, spans: list[tuple[float, float]]) -> float:
    latencies = []
    for log in trial.fleet.folder.glob("*-log.*"):
        for line in log.read_text().splitlines()[:-1]:
            fields = line.split()
            ended = int(fields[4]) + int(fields[5]) / 1e6
            if any(start <= ended < end for start, end in spans):
                latencies.append(int(fields[2]) / 1000)
    return statistics.quantiles(latencies, n=100)[98]


def span_of(action: Callable[[], object]) -> tuple[float, float]:
    start = time.time()
    action()
    return start, time.time()


def measure(ledger: Ledger, rate: int, name: str, *options: str) -> Figures:
    with ledger.trial() as trial:
        trial.adopt()
        # Accounts that stay where they are: some on the source, and those of the target.
        applications = [
            start_application(trial, trial.source, "a", (
                f"\\set account random({MOVED}, {ACCOUNTS - 1})\n"
                f"\\set id :account + {ACCOUNTS} * random(0, {ledger.rows // ACCOUNTS - 1})"),
                rate),
            start_application(trial, trial.target, "b", (
                f"\\set id random({ledger.rows}, {ledger.rows * 4 // 3 - 1})\n"
                f"\\set account {ACCOUNTS} + :id % {MOVED}"), rate)]
        try:
            time.sleep(2)
            before = span_of(partial(time.sleep, QUIET_SECONDS))
            moving = span_of(partial(trial.fleet.run, "move", f"0..{MOVED}", "--to", "b", *options,
                                     timeout=3600))
            after = span_of(partial(time.sleep, QUIET_SECONDS))
            time.sleep(0.5)  # pgbench buffers its log.
        finally:
            for application in applications:
                application.terminate()
                application.wait()
        return {f"{name}: p99 without a move, ms": p99_ms(trial, [before, after]),
                f"{name}: p99 during the move, ms": p99_ms(trial, [moving]),
                f"{name}: the move, s": moving[1] - moving[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=900_000, help="a third of them move")
    parser.add_argument("--rate", type=int, default=1000, help="requests a second on each shard")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with Lab(durable=True) as lab:
        ledger = Ledger(lab, arguments.rows)
        results = contest([
            partial(measure, ledger, arguments.rate, "default"),
            partial(measure, ledger, arguments.rate, "unlimited", "--max-rate", "unlimited"),
        ], arguments.runs)
    report(results, {f"{name}: p99 during / without": (f"{name}: p99 during the move, ms",
                                                       f"{name}: p99 without a move, ms")
                     for name in ("default", "unlimited")})


if __name__ == "__main__":
    main()
