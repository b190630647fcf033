"""The write pause under load beside one durable commit, and what the fence costs other writes."""

import argparse
import re
import statistics
import subprocess
import time
from functools import partial

from bench.contest import Figures, contest, report
from bench.ledger import ACCOUNTS, MOVED, Ledger, Trial
from harness import Lab
from harness.proxy import Proxy

UPDATE = "UPDATE ledger SET amount = amount + 1 WHERE account_id = {0} AND id = {0}"


def pgbench(trial: Trial, url: str, first: int, last: int, *options: str) -> list[str]:
    script = trial.fleet.folder / "update.sql"
    script.write_text(f"\\set account random({first}, {last})\n{UPDATE.format(':account')};\n")
    return [str(trial.source.server.bin / "pgbench"), "-n", "-M", "prepared", "-f", str(script),
            *options, url]


def pauses(ledger: Ledger, count: int) -> None:
    commits = []
    with ledger.trial() as trial, trial.source.connect() as prober:
        trial.adopt()
        trial.fleet.set(double_read_window="0")
        proxy = Proxy(trial.fleet)
        # Every one of these writes is to the slice.
        load = pgbench(trial, proxy.url, 0, MOVED - 1, "-c4", "-R1000", "-T3600")
        with subprocess.Popen(load, stdout=subprocess.DEVNULL) as writers:
            for number in range(count):
                trial.fleet.run("move", f"..{MOVED}", "--to", "ba"[number % 2], "--max-rate",
                                "unlimited")
                for _ in range(10):
                    time.sleep(0.002)
                    start = time.monotonic()
                    prober.execute(UPDATE.format(ACCOUNTS - 1))
                    commits.append((time.monotonic() - start) * 1000)
            if writers.poll() is not None:
                raise AssertionError("a writer saw an error")
            writers.terminate()
        held = [pause for pause, in trial.source.sql("SELECT pause_ms FROM ballast.move")]
        proxy.process.kill()
    commit = statistics.median(commits)
    print(f"one durable commit at 1,000 writes/s: median {commit:.2f} ms")
    for name, pause in ("median", statistics.median(held)), (f"worst of {count}", max(held)):
        print(f"write pause, {name}: {pause:.1f} ms, {pause / commit:.0f} commits")


def settled_writes(trial: Trial, name: str) -> Figures:
    load = pgbench(trial, trial.source.url, MOVED, ACCOUNTS - 1, "-c4", "-T1")
    printed = subprocess.run(load, capture_output=True, text=True, check=True).stdout
    return {f"updates/s {name}": float(re.findall(r"tps = ([\d.]+)", printed)[0])}


def fence(ledger: Ledger, runs: int) -> None:
    with ledger.trial() as fenced, ledger.trial() as bare:
        fenced.adopt()
        report(contest([partial(settled_writes, fenced, "with ballast"),
                        partial(settled_writes, bare, "without")], runs),
               {"ratio": ("updates/s with ballast", "updates/s without")})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cutovers", type=int, default=100)
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    with Lab(durable=True) as lab:
        ledger = Ledger(lab, ACCOUNTS)
        if options.cutovers > 0:
            pauses(ledger, options.cutovers)
        fence(ledger, options.runs)


if __name__ == "__main__":
    main()
