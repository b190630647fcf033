"""What counting heat costs the proxy, and what each remedy of `ballast hot` does."""

import argparse
import os
import shlex
import signal
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from bench.contest import Figures, contest, report
from harness import Fleet, Lab, wait_until
from harness.database import READER
from harness.proxy import Proxy

KEYS = 40_000
ROWS_PER_KEY = 16
SHARDS = "abcd"
REQUESTS = 20_000
ANY_KEY = f"random(0, {KEYS - 1})"

# The key that a request reads, in pgbench's language.
TRAFFIC = {
    "even": ANY_KEY,
    "two hot keys": f"CASE WHEN random(1, 100) <= 50 THEN random(7, 8) ELSE {ANY_KEY} END",
    "one large tenant": f"CASE WHEN random(1, 100) <= 28 THEN 7 ELSE {ANY_KEY} END",
    "one key": f"CASE WHEN random(1, 100) <= 60 THEN 7 ELSE {ANY_KEY} END",
    "a hot range": f"CASE WHEN random(1, 100) <= 50 THEN random(500, 899) ELSE {ANY_KEY} END",
    "a busy shard": f"CASE WHEN random(1, 100) <= 40 THEN random(0, 9999) ELSE {ANY_KEY} END",
}


def new_fleet(lab: Lab) -> Fleet:
    fleet = lab.fleet(*SHARDS)
    owns = {}
    for index, name in enumerate(SHARDS):
        first, end = index * KEYS // len(SHARDS), (index + 1) * KEYS // len(SHARDS)
        fleet[name].sql(f"""
            CREATE TABLE t AS SELECT k::bigint, id::bigint
            FROM generate_series({first}, {end - 1}) k, generate_series(1, {ROWS_PER_KEY}) id;
            ALTER TABLE t ADD PRIMARY KEY (k, id); ANALYZE t""")
        owns[name] = [f"{first if index > 0 else ''}..{end if end < KEYS else ''}"]
    fleet.init({"t": "k"}, owns)
    fleet.set(double_read_window=0)
    return fleet


@contextmanager
def running_proxy(fleet: Fleet, *options: str) -> Iterator[Proxy]:
    proxy = Proxy(fleet, *options)
    yield proxy
    proxy.process.signal(signal.SIGTERM)
    proxy.process.wait()


def reader(fleet: Fleet, proxy: Proxy, key: str) -> list[str]:
    script = fleet.folder / "read.sql"
    script.write_text(f"\\set k {key}\n\\set id random(1, {ROWS_PER_KEY})\n"
                      "SELECT * FROM t WHERE k = :k AND id = :id;\n")
    return [str(fleet["a"].server.bin / "pgbench"), "-n", "-M", "prepared", "-c", "8", "-t",
            str(REQUESTS // 8), "-f", str(script), proxy.url]


def read(command: list[str]) -> None:
    subprocess.run(command, check=True, capture_output=True)


def busiest_share(fleet: Fleet, key: str, *options: str) -> float:
    """By the shards' own counts of index scans, which they report when a session ends."""
    def scans() -> list[int]:
        for shard in fleet.shards.values():
            wait_until(lambda: not shard.superuser.sql(
                "SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
                "AND backend_type = 'client backend' AND application_name <> %s", READER),
                "sessions")
        return [shard.value("SELECT pg_stat_get_numscans('t_pkey'::regclass)")
                for shard in fleet.shards.values()]

    before = scans()
    with running_proxy(fleet, *options) as proxy:
        read(reader(fleet, proxy, key))
    return max(after - earlier for after, earlier in zip(scans(), before)) / REQUESTS


def relieve(name: str, key: str) -> None:
    with Lab() as lab:
        fleet = new_fleet(lab)
        before = busiest_share(fleet, key)
        findings = fleet.json("hot")["findings"]
        commands = [command for finding in findings for command in finding["commands"]]
        for command in commands:
            words = ["apply" if word == "plan" else word for word in shlex.split(command)[1:]]
            words = ["id" if word == "COLUMN" else word for word in words]
            if "URL" in words:
                fleet.shards["NEW"] = lab.database()
                words[words.index("URL")] = fleet["NEW"].url
            fleet.run(*words)
        kinds = ", ".join(finding["kind"] for finding in findings) or "no alarm"
        print(f"{name}: {kinds}; the busiest shard had {before:.0%}, and after {commands} it has "
              f"{busiest_share(fleet, key):.0%}", flush=True)


def relieve_by_cache() -> None:
    with Lab() as lab:
        fleet, key = new_fleet(lab), TRAFFIC["one key"]
        print(f"one key: the busiest shard had {busiest_share(fleet, key):.0%}, and with the cache "
              f"it has {busiest_share(fleet, key, '--cache-hot-reads', '100ms'):.0%}", flush=True)


def cpu_per_request(fleet: Fleet, *names_and_options: tuple[str, ...]) -> Figures:
    """The proxies run at once and on one core, so the machine's drift is the same for each."""
    key = "random_zipfian(1, 1000000, 1.1) * 7919 % 1000000"
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        proxies = {name: stack.enter_context(running_proxy(fleet, *options))
                   for name, *options in names_and_options}
        for proxy in proxies.values():
            for thread in Path(f"/proc/{proxy.process.pid}/task").iterdir():
                os.sched_setaffinity(int(thread.name), {min(os.sched_getaffinity(0))})
        before = {name: proxy.process.cpu_seconds for name, proxy in proxies.items()}
        list(pool.map(read, [reader(fleet, proxy, key) for proxy in proxies.values()]))
        spent = {name: proxy.process.cpu_seconds - before[name] for name, proxy in proxies.items()}
    return {name: seconds / REQUESTS * 1e6 for name, seconds in spent.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["remedies", "cost"])
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()
    if arguments.only != "cost":
        for name, key in TRAFFIC.items():
            relieve(name, key)
        relieve_by_cache()
    if arguments.only != "remedies":
        counted, plain = "proxy's CPU a request, us", "the same with --no-heat"
        with Lab() as lab:
            fleet = new_fleet(lab)
            entry = partial(cpu_per_request, fleet, (counted,), (plain, "--no-heat"))
            report(contest([entry], arguments.runs), {"with / without": (counted, plain)})


if __name__ == "__main__":
    main()
