"""Adopts a fleet whose tenant directory has a million entries, and times the commands after it."""

import resource
import time

from harness import Lab
from harness.lab import STANDARD_TABLE

TENANTS = 1_000_000


def main() -> None:
    with Lab(durable=True) as lab:
        fleet = lab.fleet("a", "b")
        fleet.everywhere(STANDARD_TABLE)
        fleet["a"].sql(f"""CREATE TABLE tenants AS
            SELECT id, CASE id % 3 WHEN 0 THEN 'a' ELSE 'b' END AS home
            FROM generate_series(1, {TENANTS}) id""")
        for shard, rule in ("a", "="), ("b", "<>"):
            fleet[shard].sql(f"INSERT INTO t SELECT k, 1 FROM generate_series(1, {TENANTS}) k "
                             f"WHERE k % 3 {rule} 0; ANALYZE t")
        fleet.configure({"t": "k"}, key={"hash": "postgres", "buckets": 1024})
        with fleet.config.open("a") as file:
            file.write('[directory]\ntable = "tenants"\nkey = "id"\nshard = "home"\n')
        for command in "init", "check", "locate 3", "move --key 3 --to b":
            start = time.monotonic()
            fleet.run(*command.split())
            peak_kb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
            print(f"{command:22}{time.monotonic() - start:6.2f} s   "
                  f"peak so far {peak_kb / 1024:.0f} MB", flush=True)
        assert fleet.owner(3) == "b"
        print(f"write pause {fleet.json('status')['moves'][0]['pause_ms']:.1f} ms")


if __name__ == "__main__":
    main()
