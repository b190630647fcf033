"""Moves whole partitions with ballast, and in the same run by logical replication."""

import argparse
from functools import partial

from bench.contest import contest, report
from bench.ledger import Ledger
from bench.move import by_ballast, by_replication
from harness import Lab


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--partitions", type=int, default=1, help="how many of them move")
    parser.add_argument("--postgres", type=int, default=15)
    options = parser.parse_args()
    with Lab(durable=True) as lab:
        ledger = Ledger(lab, options.rows, version=options.postgres, partitions=options.partitions)
        print(f"{ledger.moved_rows:,} of {ledger.rows:,} rows; median (range)")
        results = contest([partial(by_ballast, ledger), partial(by_replication, ledger)],
                          options.runs)
        results["ballast: copy, proof and cutover, s"] = list(map(sum, zip(
            results["ballast: copy, s"], results["ballast: proof and cutover, s"])))
        report(results, {
            "copy, times as fast": ("replication: copy, s", "ballast: copy, s"),
            "with proof, times as fast as its copy": (
                "replication: copy, s", "ballast: copy, proof and cutover, s"),
            "cleanup, times as fast": ("replication: cleanup, s", "ballast: cleanup, s")})


if __name__ == "__main__":
    main()
