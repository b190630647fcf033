"""The tables that the move benchmarks share, and fresh copies of them for each trial."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness import Database, Fleet, Lab, Server

ACCOUNTS = 30_000  # On the source. The first third moves.
MOVED = ACCOUNTS // 3
MOVED_SQL = f"account_id < {MOVED}"


@dataclass(frozen=True)
class Shape:
    """A table `ledger` with the primary key (account_id, id)."""
    columns: str
    values: str  # Of the row number g.
    indexes: tuple[str, ...] = ()
    id_type: str = "bigint"
    id_value: str = "g"
    scale: float = 1  # Of the number of rows.
    turn: str = "g"  # Accounts take turns by this number.


PAYMENT = ("amount numeric(18,2) NOT NULL, payload text NOT NULL, row_version bigint NOT NULL, "
           "updated_at timestamptz NOT NULL")
PAYMENT_VALUES = ("g % 100000 / 100.0, repeat(md5(g::text), 4), 1, "
                  "timestamptz '2026-01-01' + make_interval(secs => g)")

SHAPES = {
    "ledger": Shape(PAYMENT, PAYMENT_VALUES, ("updated_at",)),
    "scattered": Shape(PAYMENT, PAYMENT_VALUES, ("updated_at",), turn="abs(hashint8(g)::bigint)"),
    "narrow": Shape("n integer NOT NULL", "g % 1000"),
    "uuid": Shape(PAYMENT, PAYMENT_VALUES, ("updated_at",), "uuid", "md5(g::text)::uuid"),
    "six-indexes": Shape(PAYMENT, PAYMENT_VALUES, ("updated_at", "amount", "id", "left(payload, 8)",
                                                   "account_id, updated_at"), scale=1 / 3),
    "1MB-values": Shape("body bytea NOT NULL", "(SELECT string_agg(sha512(int8send(g * 16384 + n)),"
                        " '') FROM generate_series(1, 16384) n)", scale=1 / 5000),
}

_copies = itertools.count(1)


def _load(database: Database, shape: Shape, numbers: range, account: str,
          partitioning: str) -> None:
    database.sql(f"""
        CREATE TABLE ledger (account_id bigint NOT NULL, id {shape.id_type} NOT NULL,
                             {shape.columns}) {partitioning};
        INSERT INTO ledger SELECT {account}, {shape.id_value}, {shape.values}
        FROM generate_series({numbers.start}::bigint, {numbers.stop - 1}) g;
        ALTER TABLE ledger ADD PRIMARY KEY (account_id, id)""")
    for columns in shape.indexes:
        database.sql(f"CREATE INDEX ON ledger ({columns})")
    database.sql("VACUUM (FREEZE, ANALYZE) ledger")


@dataclass(frozen=True)
class Trial:
    source: Database
    target: Database
    fleet: Fleet

    def adopt(self) -> None:
        self.fleet.init({"ledger": "account_id"}, {"a": [f"..{ACCOUNTS}"], "b": [f"{ACCOUNTS}.."]})


class Ledger:
    """Two servers: a source with `rows` rows, and a target with a third as many of its own."""

    def __init__(self, lab: Lab, rows: int, shape: str = "ledger", version: int = 15,
                 partitioning: str = "") -> None:
        self.lab = lab
        self.rows = round(rows * SHAPES[shape].scale)
        self.servers: list[Server] = [lab.server(version), lab.server(version)]
        self._templates = [lab.database(server) for server in self.servers]
        # Few rows must still spread over all the accounts.
        stride = 1 if self.rows >= ACCOUNTS else 7919
        turn = SHAPES[shape].turn
        _load(self._templates[0], SHAPES[shape], range(self.rows),
              f"{turn} * {stride} % {ACCOUNTS}", partitioning)
        _load(self._templates[1], SHAPES[shape], range(self.rows, self.rows * 4 // 3),
              f"{ACCOUNTS} + {turn} % {MOVED}", partitioning)
        self.moved_rows: int = self._templates[0].value(
            f"SELECT count(*) FROM ledger WHERE {MOVED_SQL}")

    @contextmanager
    def trial(self) -> Iterator[Trial]:
        """Fresh copies of both, just checkpointed, with nothing of ballast installed."""
        copies = [Database(server, f"trial{next(_copies)}") for server in self.servers]
        for copy, template in zip(copies, self._templates):
            copy.server.admin.sql(f"CREATE DATABASE {copy.name} OWNER ballast "
                                  f"TEMPLATE {template.name} STRATEGY file_copy")
        yield Trial(copies[0], copies[1], self.lab.fleet(a=copies[0], b=copies[1]))
        for copy in copies:
            copy.server.admin.sql(f"DROP DATABASE {copy.name} (FORCE)")
