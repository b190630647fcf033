"""How long each command takes on a small fleet, a large one, and one with many tables."""

import argparse
import time
import urllib.request
from collections.abc import Callable
from functools import partial

from harness import Fleet, Lab, Server, free_port
from harness.proxy import Proxy

KEYS = 8192


def timed(action: Callable[[], object]) -> str:
    start = time.monotonic()
    action()
    return f"{time.monotonic() - start:.2f}"


def measure(lab: Lab, servers: list[Server], shards: int, tables: int) -> dict[str, str]:
    """Each shard has 8,192 buckets' worth of interleaved ranges, and 40,000 rows."""
    fleet = Fleet({f"s{n}": lab.database(servers[n % len(servers)]) for n in range(shards)})
    lab.fleets.append(fleet)
    names = [f"t{n}" for n in range(tables)]
    for number, shard in enumerate(fleet.shards.values()):
        shard.sql(";".join(f"""
            CREATE TABLE {name} (k bigint, id bigint, v text, PRIMARY KEY (k, id));
            INSERT INTO {name} SELECT n * {shards} % {KEYS // shards * shards} + {number}, n,
              md5(n::text) FROM generate_series(1, {40_000 // tables}) n; ANALYZE {name}"""
                           for name in names))
    fleet.configure(dict.fromkeys(names, "k"), key={"hash": "none", "buckets": KEYS}, owns={
        f"s{n}": [f"{b}..{b + 1}" for b in range(n, KEYS, shards)] for n in range(shards)})
    commands = {"init": ["init"], "check": ["check"], "stats": ["stats", "--window", "0"],
                "plan": ["plan"], "status": ["status"], "locate": ["locate", "1"],
                "hot --sample 100ms": ["hot", "--sample", "100ms"],
                "move": ["move", "0..4096", "--to", "s1"] if shards < 4 else
                        ["move", *(f"{b}..{b + 1}" for b in range(0, 4096, shards)), "--to", "s1"],
                "cleanup": ["cleanup", "--grace", "0"]}
    times = {name: timed(partial(fleet.run, *words, timeout=600))
             for name, words in commands.items()}
    times["proxy: start, and a read of all shards"] = timed(
        lambda: Proxy(fleet).connect().execute("SELECT count(*) FROM t0"))
    address = f"127.0.0.1:{free_port()}"
    fleet.spawn("serve", "--listen", address).wait_for(address)
    times["dashboard's data"] = timed(
        lambda: urllib.request.urlopen(f"http://{address}/api/state").read())
    for process in fleet.processes:
        process.kill()
    return times


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with Lab(durable=True) as lab:
        servers = [lab.server() for _ in range(3)]
        columns = {f"{shards} shards, {tables} tables": measure(lab, servers, shards, tables)
                   for shards, tables in ((3, 1), (32, 1), (3, 200))}
    print(f"{'seconds':<40}" + "".join(f"{name:>22}" for name in columns))
    for command in next(iter(columns.values())):
        print(f"{command:<40}" + "".join(f"{times[command]:>22}" for times in columns.values()))


if __name__ == "__main__":
    main()
