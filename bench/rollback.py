"""A rollback after 1% of the rows changed, beside the move that it undoes."""

import argparse
import time
from functools import partial

from bench.contest import Figures, contest, report
from bench.ledger import MOVED, MOVED_SQL, SHAPES, Ledger
from harness import Lab


def there_and_back(ledger: Ledger, by_ranges: bool, deletes: bool) -> Figures:
    with ledger.trial() as trial:
        trial.adopt()
        if by_ranges:
            trial.fleet.set(proof_order="keys")
        start = time.monotonic()
        trial.fleet.run("move", f"..{MOVED}", "--to", "b")
        forward = time.monotonic() - start
        change = "DELETE FROM ledger" if deletes else "UPDATE ledger SET amount = -1"
        trial.target.sql(f"{change} WHERE {MOVED_SQL} AND random() < 0.01")
        state = f"SELECT count(*), sum(amount) FROM ledger WHERE {MOVED_SQL}"
        start = time.monotonic()
        trial.fleet.run("rollback")
        back = time.monotonic() - start
        if trial.source.sql(state) != trial.target.sql(state):
            raise AssertionError("the rollback lost a write")
        return {"move, s": forward, "rollback, s": back}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--shape", choices=SHAPES, default="ledger")
    parser.add_argument("--by-ranges", action="store_true", help="with proof_order = keys")
    parser.add_argument("--deletes", action="store_true", help="delete those rows, not update them")
    options = parser.parse_args()
    with Lab(durable=True) as lab:
        entry = partial(there_and_back, Ledger(lab, options.rows, options.shape),
                        options.by_ranges, options.deletes)
        report(contest([entry], options.runs), {"times as fast": ("move, s", "rollback, s")})


if __name__ == "__main__":
    main()
