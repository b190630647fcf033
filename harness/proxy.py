"""A running `ballast proxy`."""

import json
from collections.abc import Mapping
from typing import Any

import psycopg

from harness.database import Connection
from harness.fleet import Fleet

PASSWORD = "secret"


class Proxy:
    """Starts at once, and ends with its fleet. By default it lets in `ballast` and `app`."""

    def __init__(self, fleet: Fleet, *options: object,
                 users: Mapping[str, str] | None = None) -> None:
        self.auth_file = fleet.folder / f"users{len(fleet.processes)}.txt"
        self.write_users(users or {"ballast": PASSWORD, "app": PASSWORD})
        self.process = fleet.spawn("proxy", "--listen", "127.0.0.1:0", "--json",
                                   "--auth-file", self.auth_file, *options)
        self.process.wait_for("}")
        self.port: int = json.loads(self.process.stdout)["port"]
        self.url = f"host=127.0.0.1 port={self.port} dbname=fleet user=ballast password={PASSWORD}"

    def write_users(self, users: Mapping[str, str]) -> None:
        self.auth_file.write_text("".join(f'"{name}" "{secret}"\n'
                                          for name, secret in users.items()), encoding="utf-8")

    def connect(self, **options: Any) -> Connection:
        """In autocommit mode, unless `options` say otherwise."""
        options.setdefault("autocommit", True)
        connection: Connection = psycopg.connect(self.url, **options)
        return connection
