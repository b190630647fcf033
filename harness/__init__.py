"""Real PostgreSQL fleets for tests, benchmarks and the soak. See docs/testing.md."""

from harness import steps
from harness.database import Database
from harness.fleet import BALLAST, Fleet
from harness.lab import STANDARD_TABLE, Lab
from harness.oracle import leftovers, owned_rows, rows, stray_rows
from harness.probes import accepts_writes, cut_connections, drop_slots
from harness.process import Process, Result
from harness.server import MissingPostgres, Server, postgres_bin
from harness.waiting import wait_until
from harness.workspace import free_port
from harness.writers import Writers

__all__ = [
    "BALLAST", "STANDARD_TABLE", "Database", "Fleet", "Lab", "MissingPostgres", "Process", "Result",
    "Server", "Writers", "accepts_writes", "cut_connections", "drop_slots", "free_port",
    "leftovers", "owned_rows", "postgres_bin", "rows", "steps", "stray_rows", "wait_until",
]
