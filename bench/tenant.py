"""One tenant of 0.1% of a table, beside the same tenant in a table a tenth as large."""

import argparse
import time
from functools import partial

from bench.contest import Figures, contest, report
from harness import STANDARD_TABLE, Fleet, Lab


def fleet_of(lab: Lab, tenants: int, rows_each: int) -> Fleet:
    fleet = lab.fleet("a", "b")
    fleet.everywhere(STANDARD_TABLE)
    fleet["a"].sql(f"""INSERT INTO t SELECT n % {tenants}, n, md5(n::text)
                       FROM generate_series(1, {tenants * rows_each}) n""")
    fleet["a"].sql("VACUUM ANALYZE t")
    fleet.init({"t": "k"}, {"a": ["0..1024"], "b": []}, key={"hash": "postgres", "buckets": 1024})
    return fleet


def move_tenant(fleet: Fleet, name: str) -> Figures:
    start = time.monotonic()
    fleet.run("move", "--key", len(fleet.processes), "--to", "b")
    return {f"{name} table, s": time.monotonic() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000, help="of each tenant")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with Lab(durable=True) as lab:
        entries = [partial(move_tenant, fleet_of(lab, tenants, options.rows), name)
                   for name, tenants in (("small", 100), ("large", 1000))]
        report(contest(entries, options.runs), {"ratio": ("large table, s", "small table, s")})


if __name__ == "__main__":
    main()
