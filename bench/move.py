"""Moves a third of a table with ballast, and in the same run in the usual ways."""

import argparse
import os
import subprocess
import tempfile
import time
from functools import partial

from bench import alternatives
from bench.contest import Figures, contest, report
from bench.ledger import MOVED, MOVED_SQL, SHAPES, Ledger, Trial
from harness import BALLAST, Lab

UPSERTED_ROWS = 100_000  # The script is timed on this many, and scaled up.


def require_arrived(ledger: Ledger, trial: Trial) -> None:
    arrived = trial.target.value(f"SELECT count(*) FROM ledger WHERE {MOVED_SQL}")
    if arrived != ledger.moved_rows:
        raise AssertionError(f"{arrived} rows arrived, not {ledger.moved_rows}")


def run_measuring_memory(trial: Trial, *arguments: str) -> float:
    """Gives the command's peak, in MB."""
    with tempfile.NamedTemporaryFile("r") as peak:
        subprocess.run(["/usr/bin/time", "-f", "%M", "-o", peak.name, BALLAST, *arguments, "--yes"],
                       cwd=trial.fleet.folder, env=trial.fleet.env, check=True, capture_output=True)
        return int(peak.read()) / 1024


def by_ballast(ledger: Ledger) -> Figures:
    with ledger.trial() as trial:
        trial.adopt()
        start = time.time()
        peak = run_measuring_memory(trial, "move", f"..{MOVED}", "--to", "b")
        switched = time.time()
        trial.fleet.run("cleanup", "--grace", "0", timeout=3600)
        end = time.time()
        copied = trial.source.value("SELECT started_at FROM ballast.proof").timestamp()
        require_arrived(ledger, trial)
        return {"ballast: copy, s": copied - start,
                "ballast: proof and cutover, s": switched - copied,
                "ballast: cleanup, s": end - switched, "ballast: whole move, s": end - start,
                "ballast: peak memory, MB": peak}


def by_replication(ledger: Ledger) -> Figures:
    with ledger.trial() as trial:
        with alternatives.subscription(trial) as copy:
            start = time.monotonic()
            if not alternatives.checksums_agree(trial):
                raise AssertionError("logical replication left the two sides different")
            proof = time.monotonic() - start
        start = time.monotonic()
        alternatives.delete_in_batches(trial.source)
        cleanup = time.monotonic() - start
        require_arrived(ledger, trial)
        return {"replication: copy, s": copy, "replication: checksum, s": proof,
                "replication: cleanup, s": cleanup,
                "replication: whole move, s": copy + proof + cleanup}


def by_pipes(ledger: Ledger) -> Figures:
    """The limit that PostgreSQL sets: it has no fence and follows no changes."""
    cores = os.cpu_count() or 1
    with ledger.trial() as trial:
        start = time.monotonic()
        alternatives.copy_pipes(trial, cores)
        copied = time.monotonic()
        if not alternatives.bare_sums_agree(trial, cores):
            raise AssertionError("the pipes left the two sides different")
        proved = time.monotonic()
        alternatives.delete_by_pages(trial.source, cores)
        end = time.monotonic()
        require_arrived(ledger, trial)
        return {"bare SQL: copy by pipes, s": copied - start, "bare SQL: sums, s": proved - copied,
                "bare SQL: cleanup, s": end - proved, "bare SQL: whole move, s": end - start}


def by_upserts(ledger: Ledger) -> Figures:
    rows = min(UPSERTED_ROWS, ledger.moved_rows // 5000 * 5000)
    with ledger.trial() as trial:
        start = time.monotonic()
        alternatives.upsert_script(trial, rows)
        took = time.monotonic() - start
        return {"upserts: copy, s (scaled)": took * ledger.moved_rows / rows}


ALTERNATIVES = {"replication": by_replication, "pipes": by_pipes, "upserts": by_upserts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--shape", choices=SHAPES, default="ledger")
    parser.add_argument("--postgres", type=int, default=15)
    parser.add_argument("--beside", nargs="*", choices=ALTERNATIVES,
                        default=["replication", "pipes"])
    options = parser.parse_args()
    with Lab(durable=True) as lab:
        ledger = Ledger(lab, options.rows, options.shape, options.postgres)
        print(f"{ledger.moved_rows:,} of {ledger.rows:,} rows; median (range)")
        entries = [by_ballast, *(ALTERNATIVES[name] for name in options.beside)]
        report(contest([partial(entry, ledger) for entry in entries], options.runs), {
            "copy, times as fast as replication": ("replication: copy, s", "ballast: copy, s"),
            "copy, times as fast as COPY pipes": ("bare SQL: copy by pipes, s", "ballast: copy, s"),
            "copy, times as fast as upserts": ("upserts: copy, s (scaled)", "ballast: copy, s"),
            "whole move, times as fast as bare SQL": ("bare SQL: whole move, s",
                                                      "ballast: whole move, s"),
            "bare SQL, times as fast as replication": ("replication: whole move, s",
                                                       "bare SQL: whole move, s"),
            "whole move, times as fast": ("replication: whole move, s", "ballast: whole move, s")})


if __name__ == "__main__":
    main()
