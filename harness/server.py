"""One PostgreSQL server on a loopback port."""

import fcntl
import functools
import hashlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import psycopg

from harness.database import Database, close_readers
from harness.waiting import wait_until
from harness.workspace import ROOT, clean_environment, free_port, new_folder

Settings = Mapping[str, object]

# `ballast` has just the privileges that the documentation asks for, and `app` has none.
ROLES = """\
CREATE ROLE ballast LOGIN REPLICATION IN ROLE pg_monitor
GRANT SET ON PARAMETER session_replication_role TO ballast
CREATE ROLE app LOGIN
"""

COMMON: Settings = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "wal_level": "logical",
    "max_slot_wal_keep_size": "8GB",  # So ballast's slots are permanent.
    "max_prepared_transactions": 4,
    "max_wal_senders": 20,
    "max_replication_slots": 20,
    "log_line_prefix": "%m [%p] %a %d ",
}

# A crash of the server loses nothing without fsync; only a crash of the machine would.
CHEAP: Settings = {
    "fsync": "off",
    "shared_buffers": "32MB",
    "jit": "off",
    "autovacuum": "off",
    "max_logical_replication_workers": 0,
    "wal_retrieve_retry_interval": "100ms",
    "log_checkpoints": "off",
}


class MissingPostgres(Exception):
    """That major version is not installed."""


def postgres_bin(version: int = 15) -> Path:
    """The folder of that version's programs."""
    own = Path(os.environ.get(f"BALLAST_PG{version}", ROOT / ".tools" / f"pg{version}"))
    for folder in (own / "bin", own, Path(f"/usr/lib/postgresql/{version}/bin")):
        if (folder / "postgres").is_file():
            return folder.resolve()
    raise MissingPostgres(f"PostgreSQL {version} is not installed: see docs/testing.md")


def _as_owner() -> dict[str, Any]:
    """Arguments for subprocess that run a server's program, which refuses root."""
    user = {"user": "postgres", "group": "postgres", "extra_groups": []}
    return {"cwd": "/", "env": clean_environment(), **(user if os.geteuid() == 0 else {})}


def _give_to_owner(path: Path) -> None:
    if os.geteuid() == 0:
        shutil.chown(path, "postgres", "postgres")


def _run(*command: str | Path, stdin: str = "") -> None:
    done = subprocess.run(command, input=stdin, text=True, capture_output=True, **_as_owner())
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} failed: {done.stderr}")


@functools.cache
def _template(programs: Path, segment_mb: int) -> Path:
    """A data folder to copy, kept between runs because initdb costs more than most tests."""
    recipe = f"{programs} {(programs / 'postgres').stat().st_mtime} {segment_mb} {ROLES}"
    cache = Path(tempfile.gettempdir()) / f"ballast-templates-{os.geteuid()}"
    cache.mkdir(mode=0o700, exist_ok=True)
    _give_to_owner(cache)
    template = cache / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    lock = os.open(cache, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not template.exists():
            draft = cache / "draft"
            shutil.rmtree(draft, ignore_errors=True)
            _run(programs / "initdb", "--no-sync", "--auth=trust", "--username=postgres",
                 "--encoding=UTF8", "--locale=C.UTF-8", f"--wal-segsize={segment_mb}", draft)
            # At epoch 1, a 32-bit transaction id differs from its 64-bit form.
            _run(programs / "pg_resetwal", "--epoch=1", draft)
            _run(programs / "postgres", "--single", "-F", "-D", draft, "postgres", stdin=ROLES)
            draft.rename(template)
    finally:
        os.close(lock)
    return template


class Server:
    """Starts at once. `durable` keeps PostgreSQL's defaults, fsync included, for benchmarks."""

    def __init__(self, version: int = 15, settings: Settings | None = None, *,
                 durable: bool = False, primary: "Server | None" = None,
                 name: str = "standby") -> None:
        self.version = version
        self.bin = postgres_bin(version)
        self.port = free_port()
        self.folder = new_folder("server", on_disk=durable)
        self.admin = Database(self, "postgres", user="postgres")
        self._process: subprocess.Popen[bytes] | None = None
        _give_to_owner(self.folder)
        if primary is None:
            _run("cp", "-a", f"{_template(self.bin, 16 if durable else 1)}/.", self.folder)
            self.configure({**COMMON, **({} if durable else CHEAP)})
        else:
            _run(self.bin / "pg_basebackup", "--pgdata", self.folder, "--checkpoint=fast",
                 "--no-sync", "--no-manifest", "--dbname", primary.admin.url)
            self.write_file("standby.signal", "")
            self.write_file("server.log", "")
            self.configure({"primary_conninfo": f"{primary.admin.url} application_name={name}",
                            "synchronous_standby_names": ""})
        self.configure(settings or {})
        self.start()

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def log(self) -> str:
        return (self.folder / "server.log").read_text(errors="replace")

    def write_file(self, name: str, text: str) -> None:
        """Replaces a file of the data folder, such as pg_hba.conf or server.key."""
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o600)
        _give_to_owner(path)

    def configure(self, settings: Settings) -> None:
        """Changes settings. A running server has reloaded them on return."""
        with (self.folder / "postgresql.conf").open("a") as file:
            for name, value in settings.items():
                quoted = str(value).replace("'", "''")
                file.write(f"{name} = '{quoted}'\n")
        if self.running:
            loaded = self.admin.value("SELECT pg_conf_load_time()")
            self.admin.sql("SELECT pg_reload_conf()")
            close_readers()
            wait_until(lambda: self.admin.value("SELECT pg_conf_load_time()") > loaded, "a reload")

    def start(self) -> None:
        with (self.folder / "server.log").open("ab") as log:
            _give_to_owner(self.folder / "server.log")
            self._process = subprocess.Popen(
                [self.bin / "postgres", "-D", self.folder, "-p", str(self.port)],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, **_as_owner())
        wait_until(self._accepts_connections, "a server to start")

    def stop(self) -> None:
        self._end(signal.SIGINT)

    def crash(self) -> None:
        """Stops with no checkpoint, losing whatever WAL is still in memory."""
        self._end(signal.SIGQUIT)

    def restart(self, crash: bool = False, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Calls `meanwhile` again and again while the server shuts down."""
        self._end(signal.SIGQUIT if crash else signal.SIGINT, meanwhile)
        self.start()

    def remove(self) -> None:
        self.crash()
        shutil.rmtree(self.folder, ignore_errors=True)

    def wait_for_replay(self, standby: "Server") -> None:
        # The commit flushes whatever asynchronous commits came before it.
        position = self.admin.value("SET synchronous_commit = local;"
                                    "SELECT pg_logical_emit_message(true, 'harness', '')")
        wait_until(lambda: standby.admin.value("SELECT pg_last_wal_replay_lsn() >= %s", position),
                   "a standby to catch up")

    def fail_over(self, standby: "Server") -> None:
        """Crashes this server, and promotes `standby` to take its place and its address."""
        self.remove()
        if not standby.running:
            standby.start()
        standby.admin.sql("SELECT pg_promote(false)")
        wait_until(lambda: not standby.admin.value("SELECT pg_is_in_recovery()"), "a promotion")
        standby.crash()
        self.folder, standby.folder = standby.folder, self.folder
        self.start()

    def _accepts_connections(self) -> bool:
        if not self.running:
            raise RuntimeError(f"the server did not start:\n{self.log}")
        try:
            return bool(self.admin.value("SELECT true"))
        except psycopg.OperationalError:
            return False

    def _end(self, how: signal.Signals, meanwhile: Callable[[], None] = lambda: None) -> None:
        def ended() -> bool:
            meanwhile()
            return not self.running

        close_readers()
        if self._process is not None:
            self._process.send_signal(how)
        wait_until(ended, "a server to stop")
