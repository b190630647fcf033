"""Going on after a lost slot, with 1% of the rows changed: by pages, and by key ranges."""

import argparse
import time
from functools import partial

from bench.contest import Figures, contest, report
from bench.ledger import MOVED, MOVED_SQL, SHAPES, Ledger, Trial
from bench.move import run_measuring_memory
from harness import Lab, wait_until


def pages_read(trial: Trial) -> int:
    """Those of the table and its indexes that were not in shared_buffers, on both shards."""
    wait_until(lambda: not any(side.superuser.sql(
        "SELECT FROM pg_stat_activity WHERE application_name ~ '^ballast .*move'")
        for side in (trial.source, trial.target)), "ballast's sessions to end")
    return sum(side.value("SELECT heap_blks_read + idx_blks_read FROM pg_statio_user_tables"
                          " WHERE relname = 'ledger'") for side in (trial.source, trial.target))


def recover(ledger: Ledger, order: str) -> Figures:
    with ledger.trial() as trial:
        trial.adopt()
        trial.fleet.run("move", f"..{MOVED}", "--to", "b", "--hold")
        trial.fleet.set(proof_order=order)
        trial.source.sql(f"UPDATE ledger SET amount = -1 WHERE {MOVED_SQL} AND random() < 0.005;"
                         f"DELETE FROM ledger WHERE {MOVED_SQL} AND random() < 0.005")
        trial.source.superuser.sql("SELECT pg_drop_replication_slot(slot_name)"
                                   " FROM pg_replication_slots")
        before = pages_read(trial)
        start = time.monotonic()
        peak = run_measuring_memory(trial, "cutover")
        took = time.monotonic() - start
        read = pages_read(trial) - before
        state = f"SELECT count(*), sum(amount) FROM ledger WHERE {MOVED_SQL}"
        if trial.source.sql(state) != trial.target.sql(state):
            raise AssertionError("the comparison lost a write")
        return {f"{order}: s": took, f"{order}: pages read": read,
                f"{order}: peak memory, MB": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--shape", choices=SHAPES, default="scattered")
    options = parser.parse_args()
    with Lab(durable=True) as lab:
        ledger = Ledger(lab, options.rows, options.shape)
        entries = [partial(recover, ledger, order) for order in ("pages", "keys")]
        report(contest(entries, options.runs), {"times as fast by pages": ("keys: s", "pages: s")})


if __name__ == "__main__":
    main()
