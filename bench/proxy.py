"""Point reads by pgbench: direct, through PgBouncer unrouted, and through the proxy routed.

All three read the same rows of one shard. The proxy authenticates, finds each key, and counts heat.
"""

import argparse
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from bench.contest import Figures, contest, report
from harness import Fleet, Lab, Process, free_port, postgres_bin
from harness.proxy import Proxy

ROWS = 100_000
POOL = 20


def start_pgbouncer(fleet: Fleet) -> tuple[Process, str]:
    port = free_port()
    config = fleet.folder / "pgbouncer.ini"
    config.write_text(f"""[databases]
fleet = {fleet["a"].url}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = {POOL}
max_client_conn = 1000
{"user = postgres" if os.geteuid() == 0 else ""}
""")
    process = Process([shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", config], fleet.env,
                      fleet.folder)
    fleet.processes.append(process)
    process.wait_for("process up")
    return process, f"host=127.0.0.1 port={port} dbname=fleet user=ballast"


def entry(name: str, url: str, process: Process | None, mode: str, script: Path,
          options: argparse.Namespace) -> Callable[[], Figures]:
    def run() -> Figures:
        before = process.cpu_seconds if process else 0
        printed = subprocess.run(
            [postgres_bin() / "pgbench", "-n", "-M", mode, f"-c{options.clients}",
             f"-T{options.seconds}", "-f", script, url],
            check=True, capture_output=True, text=True).stdout
        figures = {f"{mode}: {name}, reads/s": float(re.findall(r"tps = ([\d.]+)", printed)[0])}
        if process:
            reads = int(re.findall(r"actually processed: (\d+)", printed)[0])
            figures[f"{mode}: {name}, CPU us/read"] = (process.cpu_seconds - before) / reads * 1e6
        return figures

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--modes", nargs="+", default=["simple", "extended", "prepared"])
    options = parser.parse_args()
    with Lab(durable=True) as lab:
        fleet = lab.fleet("a", "b")
        fleet.everywhere("CREATE TABLE accounts (id int PRIMARY KEY, balance int, filler char(84))")
        fleet["a"].sql(f"INSERT INTO accounts SELECT generate_series(1, {ROWS}), 0, ''")
        fleet["a"].sql("VACUUM ANALYZE accounts")
        fleet.init({"accounts": "id"}, {"a": [f"..{ROWS + 1}"], "b": [f"{ROWS + 1}.."]})
        script = fleet.folder / "read.sql"
        script.write_text(f"\\set id random(1, {ROWS})\n"
                          "SELECT balance FROM accounts WHERE id = :id;\n")
        proxy = Proxy(fleet, "--pool-size", POOL)
        pgbouncer, pgbouncer_url = start_pgbouncer(fleet)
        for mode in options.modes:
            entries = [entry("direct", fleet["a"].url, None, mode, script, options),
                       entry("ballast", proxy.url, proxy.process, mode, script, options)]
            # Debian 12's PgBouncer cannot pool named prepared statements.
            if mode != "prepared":
                entries.append(entry("PgBouncer", pgbouncer_url, pgbouncer, mode, script, options))
            report(contest(entries, options.runs), {
                f"{mode}: ballast / PgBouncer, {unit}":
                    (f"{mode}: ballast, {unit}", f"{mode}: PgBouncer, {unit}")
                for unit in ("reads/s", "CPU us/read")})


if __name__ == "__main__":
    main()
