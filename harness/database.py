"""One database of a test server."""

import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import psycopg

if TYPE_CHECKING:
    from harness.server import Server

Row = tuple[Any, ...]
Connection = psycopg.Connection[Row]

# A new session costs more than most queries, so plain reads borrow one. Their name keeps the
# throttle from taking them for an application.
READER = "ballast harness"
_idle_readers: dict[str, Connection] = {}
_lock = threading.Lock()


def close_readers() -> None:
    with _lock:
        while _idle_readers:
            _idle_readers.popitem()[1].close()


@dataclass(frozen=True)
class Database:
    server: "Server"
    name: str
    user: str = "ballast"
    options: str = ""  # More of libpq's keywords.

    @property
    def url(self) -> str:
        return (f"host=127.0.0.1 port={self.server.port} dbname={self.name} user={self.user} "
                f"{self.options}").strip()

    @property
    def superuser(self) -> "Database":
        return self.as_user("postgres")

    def as_user(self, user: str) -> "Database":
        return replace(self, user=user, options="")

    def connect(self, name: str = "harness") -> Connection:
        """A connection in autocommit mode: send BEGIN to open a transaction."""
        return psycopg.connect(self.url, autocommit=True, prepare_threshold=None,
                               application_name=name)

    def sql(self, statements: str, *parameters: object) -> list[Row]:
        """Runs statements as if in a new session, and gives the last one's rows."""
        reads = statements.lstrip().startswith("SELECT") and ";" not in statements
        if "DATABASE" in statements or "ROLE" in statements:
            close_readers()
        with (self.reader if reads else self._session)() as connection:
            cursor = connection.execute(statements, parameters or None)
            while cursor.nextset():
                pass
            # `description` would also be empty for rows without columns.
            selected = cursor.pgresult and cursor.pgresult.status == psycopg.pq.ExecStatus.TUPLES_OK
            return cursor.fetchall() if selected else []

    def value(self, query: str, *parameters: object) -> Any:
        """The first column of the first row, or None if there is no row."""
        found = self.sql(query, *parameters)
        return found[0][0] if found else None

    @contextmanager
    def _session(self) -> Iterator[Connection]:
        with self.connect() as connection:
            yield connection

    @contextmanager
    def reader(self) -> Iterator[Connection]:
        """A borrowed session, which is reset afterwards."""
        with _lock:
            connection = _idle_readers.pop(self.url, None)
        # An idle session has nothing to say, unless the server has ended it.
        if connection is not None and select.select([connection], [], [], 0)[0]:
            connection.close()
        if connection is None or connection.closed:
            connection = self.connect(READER)
        try:
            yield connection
            connection.execute("DISCARD ALL")
        except BaseException:
            connection.close()
            raise
        with _lock:
            if _idle_readers.setdefault(self.url, connection) is not connection:
                connection.close()
