"""ballast's peak memory, with default settings, while one huge transaction hits a moving range."""

import argparse
import time

from harness import Lab

LIMIT_MB = 128
CONTENT = """SELECT count(*), sum(hashtextextended(concat_ws(' ', k, id, v), 0))
             FROM t WHERE k >= 100 AND k < 200"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench memory", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with Lab(durable=True) as lab:
        fleet = lab.standard_fleet()
        # It waits at `ready` while the transaction is written, and at the end to be measured.
        worker = fleet.spawn("move", "100..200", "--to", "b", "--max-rate", "unlimited",
                             fault="ready:stop,handed-over:stop")
        worker.wait_frozen()
        # Skipping the fence's check of each row saves minutes, and the stream is the same.
        fleet["a"].sql(f"""SET ballast.mover = on;
                           INSERT INTO t SELECT 100 + n * 100 / {rows}, 100 + n, 'loaded'
                           FROM generate_series(0::bigint, {rows} - 1) n""")
        start = time.monotonic()
        worker.thaw()
        worker.wait_for("fault fired at handed-over", timeout=3600)
        seconds, peak_mb = time.monotonic() - start, worker.peak_memory / 1e6
        worker.wait_frozen()
        worker.thaw()
        worker.wait()
        if fleet["a"].sql(CONTENT) != fleet["b"].sql(CONTENT):
            raise SystemExit("the target does not hold the source's rows")
    print(f"One transaction of {rows:,} rows: caught up and switched in {seconds:.0f} s, "
          f"with a peak of {peak_mb:.0f} MB resident (limit {LIMIT_MB} MB).")
    if peak_mb >= LIMIT_MB:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
