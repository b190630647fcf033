"""What counting heat costs the proxy, and what each remedy of `ballast hot` does."""

import argparse
import shlex
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench.contest import Figures, contest, report
from harness import Fleet, Lab, wait_until
from harness.proxy import Proxy

KEYS = 40_000
SHARDS = "abcd"
ANY_KEY = f"random(0, {KEYS - 1})"

# The key that a request reads, in pgbench's language.
TRAFFIC = {
    "even": ANY_KEY,
    "two hot keys": f"CASE WHEN random(1, 100) <= 50 THEN random(7, 8) ELSE {ANY_KEY} END",
    "one large tenant": f"CASE WHEN random(1, 100) <= 28 THEN 7 ELSE {ANY_KEY} END",
    "a hot range": f"CASE WHEN random(1, 100) <= 50 THEN random(500, 899) ELSE {ANY_KEY} END",
    "a busy shard": f"CASE WHEN random(1, 100) <= 40 THEN random(0, 9999) ELSE {ANY_KEY} END",
}


def new_fleet(lab: Lab) -> Fleet:
    fleet = lab.fleet(*SHARDS)
    owns = {}
    for index, name in enumerate(SHARDS):
        first, end = index * KEYS // len(SHARDS), (index + 1) * KEYS // len(SHARDS)
        fleet[name].sql(f"CREATE TABLE t AS SELECT k::bigint FROM generate_series({first}, "
                        f"{end - 1}) k; ALTER TABLE t ADD PRIMARY KEY (k); ANALYZE t")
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


def read(fleet: Fleet, proxy: Proxy, key: str, requests: int) -> None:
    script = fleet.folder / "read.sql"
    script.write_text(f"\\set k {key}\nSELECT * FROM t WHERE k = :k;\n")
    subprocess.run([fleet["a"].server.bin / "pgbench", "-n", "-M", "prepared", "-c", "8", "-t",
                    str(requests // 8), "-f", script, proxy.url], check=True, capture_output=True)


def busiest_share(fleet: Fleet, key: str) -> float:
    """By the shards' own counts of index scans, which they report when a session ends."""
    def scans() -> list[int]:
        for shard in fleet.shards.values():
            wait_until(lambda: not shard.superuser.sql(
                "SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
                "AND backend_type = 'client backend' AND pid <> pg_backend_pid()"), "sessions")
        return [shard.value("SELECT pg_stat_get_numscans('t_pkey'::regclass)")
                for shard in fleet.shards.values()]

    before = scans()
    with running_proxy(fleet) as proxy:
        read(fleet, proxy, key, 10_000)
    counts = [after - earlier for after, earlier in zip(scans(), before)]
    return max(counts) / sum(counts)


def relieve(name: str, key: str) -> None:
    with Lab() as lab:
        fleet = new_fleet(lab)
        before = busiest_share(fleet, key)
        findings = fleet.json("hot")["findings"]
        commands = [command for finding in findings for command in finding["commands"]]
        for command in commands:
            words = ["apply" if word == "plan" else word for word in shlex.split(command)[1:]]
            if "URL" in words:
                fleet.shards["NEW"] = lab.database()
                words[words.index("URL")] = fleet["NEW"].url
            fleet.run(*words)
        kinds = ", ".join(finding["kind"] for finding in findings) or "no alarm"
        print(f"{name}: {kinds}; the busiest shard had {before:.0%}, and after {commands} it has "
              f"{busiest_share(fleet, key):.0%}", flush=True)


def cpu_per_request(fleet: Fleet, name: str, *options: str) -> Figures:
    def microseconds() -> float:
        return sum(int(path.read_text().split()[0])
                   for path in Path(f"/proc/{proxy.process.pid}/task").glob("*/schedstat")) / 1000

    requests = 40_000
    with running_proxy(fleet, *options) as proxy:
        start = microseconds()
        read(fleet, proxy, "random_zipfian(1, 1000000, 1.1) * 7919 % 1000000", requests)
        return {name: (microseconds() - start) / requests}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["remedies", "cost"])
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()
    if arguments.only != "cost":
        for name, key in TRAFFIC.items():
            relieve(name, key)
    if arguments.only != "remedies":
        counted, plain = "proxy's CPU a request, us", "the same with --no-heat"
        with Lab() as lab:
            fleet = new_fleet(lab)
            report(contest([partial(cpu_per_request, fleet, counted),
                            partial(cpu_per_request, fleet, plain, "--no-heat")], arguments.runs),
                   {"with / without": (counted, plain)})


if __name__ == "__main__":
    main()
