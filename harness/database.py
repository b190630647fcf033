"""One database of a test server."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import psycopg

if TYPE_CHECKING:
    from harness.server import Server

Row = tuple[Any, ...]
Connection = psycopg.Connection[Row]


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

    def connect(self) -> Connection:
        """A connection in autocommit mode: send BEGIN to open a transaction."""
        return psycopg.connect(self.url, autocommit=True, prepare_threshold=None,
                               application_name="harness")

    def sql(self, statements: str, *parameters: object) -> list[Row]:
        """Runs statements on a connection of their own, and gives the last one's rows."""
        with self.connect() as connection:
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
