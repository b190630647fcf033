"""Hands out servers, databases and fleets, and takes them back."""

import itertools
import shutil
from collections.abc import Sequence
from typing import Any, Literal

from harness.database import Database, close_readers
from harness.fleet import Fleet
from harness.server import Server, Settings
from harness.waiting import wait_until

Slots = Literal["permanent", "temporary"]

STANDARD_TABLE = "CREATE TABLE t (k bigint, id bigint, v text, PRIMARY KEY (k, id))"

# These live as long as the process.
_shared: dict[tuple[int, int, str], Server] = {}
_numbers = itertools.count(1)


class Lab:
    """A context manager. `durable` gives private servers with PostgreSQL's default settings."""

    def __init__(self, durable: bool = False) -> None:
        self.durable = durable
        self.fleets: list[Fleet] = []
        self._private: list[Server] = []
        self._databases: list[Database] = []

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        close_readers()
        for fleet in self.fleets:
            for process in fleet.processes:
                process.remove()
            shutil.rmtree(fleet.folder)
        for server in self._private:
            server.remove()
        for database in self._databases:
            if database.server not in self._private:
                _drop(database)

    def server(self, version: int = 15, settings: Settings | None = None) -> Server:
        """A private server, which may be broken or reconfigured."""
        self._private.append(Server(version, settings, durable=self.durable))
        return self._private[-1]

    def shared_server(self, index: int = 0, version: int = 15,
                      settings: Settings | None = None) -> Server:
        """A server that later tests use too, so change nothing outside your own databases."""
        key = (index, version, repr(sorted((settings or {}).items())))
        if key not in _shared or not _shared[key].running:
            _shared[key] = Server(version, settings)
        return _shared[key]

    def standby(self, primary: Server, name: str = "standby",
                settings: Settings | None = None) -> Server:
        """A streaming standby, known to `primary` as `name`."""
        self._private.append(Server(primary.version, settings, primary=primary, name=name))
        wait_until(lambda: primary.admin.value(
            "SELECT true FROM pg_stat_replication WHERE application_name = %s "
            "AND state = 'streaming' AND replay_lsn IS NOT NULL", name), "a standby to stream")
        return self._private[-1]

    def database(self, server: Server | None = None, options: str = "") -> Database:
        """An empty database that the role `ballast` owns. `options` go to CREATE DATABASE."""
        database = Database(server or self.shared_server(), f"db{next(_numbers)}")
        database.server.admin.sql(f"CREATE DATABASE {database.name} OWNER ballast "
                                  f"TEMPLATE template0 STRATEGY file_copy {options}")
        self._databases.append(database)
        return database

    def fleet(self, *names: str, version: int = 15, slots: Slots = "permanent",
              private: bool = False, settings: Settings | None = None,
              catalog: Database | None = None, **given: Database) -> Fleet:
        """Empty shards, each on a server of its own, and any `given` by name.

        The catalog is in the first shard's database, unless one is given.
        """
        if slots == "temporary":
            settings = {"max_slot_wal_keep_size": -1, **(settings or {})}
        shards = {name: given.get(name) or self.database(
                      self.server(version, settings) if private or self.durable
                      else self.shared_server(index, version, settings))
                  for index, name in enumerate(names or given)}
        self.fleets.append(Fleet(shards, catalog))
        return self.fleets[-1]

    def standard_fleet(self, rows_per_key: int = 5, names: Sequence[str] = ("a", "b"),
                       **options: Any) -> Fleet:
        """Table t(k, id, v), adopted, with keys 0..200 on a, 200..300 on b, and none elsewhere."""
        fleet = self.fleet(*names, **options)
        fleet.everywhere(STANDARD_TABLE)
        for name, first, last in ("a", 0, 199), ("b", 200, 299):
            fleet[name].sql(f"""INSERT INTO t SELECT k, id, md5(k || ' ' || id)
                FROM generate_series(1, {rows_per_key}) id, generate_series({first}, {last}) k
                ORDER BY id, k; ANALYZE t""")
        fleet.init({"t": "k"}, {"a": ["..200"], "b": ["200.."]}, shards=names)
        return fleet


def _drop(database: Database) -> None:
    name = database.name
    with database.server.admin.connect() as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        prepared = admin.execute("SELECT gid FROM pg_prepared_xacts WHERE database = %s", [name])
        for gid, in prepared.fetchall():
            database.superuser.sql(f"ROLLBACK PREPARED '{gid}'")
        wait_until(lambda: not admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s",
            [name]).fetchall(), f"the sessions of {name} to end")
        admin.execute(f"DROP DATABASE {name} (FORCE)")
