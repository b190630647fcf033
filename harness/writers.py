"""An application that keeps its own ledger of the writes that were acknowledged."""

import hashlib
import random
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psycopg

from harness.database import Connection
from harness.fleet import Fleet
from harness.waiting import wait_until

RowId = tuple[int, int]  # (k, id)
State = dict[RowId, str | None]  # None where there is no such row.

FIRST_NEW_ID = 1_000_000_000


@dataclass(frozen=True)
class Write:
    key: int
    statement: str
    before: State
    after: State


class Writer(threading.Thread):
    """Changes only its own rows, so that it knows what each of them must hold."""

    def __init__(self, team: "Writers", number: int, rows: dict[RowId, str]) -> None:
        super().__init__(daemon=True)
        self.rows = rows
        self.in_doubt: list[Write] = []  # No answer came. Their rows are left alone from then on.
        self.acknowledged: Counter[str] = Counter()
        self.errors: list[str] = []
        self.redirects = 0
        self.turned_away = 0  # By an offline move.
        self.busy = threading.Lock()
        self._team = team
        self._random = random.Random(f"{team.seed} {number}")
        self._next_id = FIRST_NEW_ID + number
        self._connections: dict[str, Connection] = {}

    def run(self) -> None:
        try:
            while not self._team.stopping.wait(self._team.pause):
                with self.busy:
                    self._attempt(self._choose())
        except Exception as error:
            self.errors.append(f"a writer died: {error!r}")
        finally:
            for connection in self._connections.values():
                connection.close()

    def _choose(self) -> Write:
        table_of, owners = self._team.table_of, self._team.owners
        self._next_id += len(self._team.writers)
        fresh = self._next_id
        kind = self._random.choice(["insert", "insert", "delete", "delete", "id", "key",
                                    "update", "update", "update", "update"])
        if kind == "insert" or not self.rows:
            key = self._random.choice(self._team.keys)
            insert = f"INSERT INTO {table_of(key)} (k, id, v) VALUES ({key}, {fresh}, '{fresh}')"
            return Write(key, insert, {(key, fresh): None}, {(key, fresh): str(fresh)})
        old = key, row_id = self._random.choice(list(self.rows))
        table, where = table_of(key), f"WHERE k = {key} AND id = {row_id}"
        if kind == "delete":
            return Write(key, f"DELETE FROM {table} {where}", {old: self.rows[old]}, {old: None})
        new = old
        if kind == "id":
            new = (key, fresh)
        elif kind == "key" and not self._team.via:
            other = self._random.choice(self._team.keys)
            near = owners[other] == owners[key] and table_of(other) == table
            new = (other, fresh) if near else old
        # Each value depends on the one before, so no later write can hide a lost one.
        value = hashlib.md5(f"{self.rows[old]}{fresh}".encode()).hexdigest()
        moved = f"k = {new[0]}, " if new[0] != key else ""
        update = f"UPDATE {table} SET {moved}id = {new[1]}, v = md5(v || '{fresh}') {where}"
        return Write(key, update, {new: None, old: self.rows[old]}, {old: None, new: value})

    def _attempt(self, write: Write) -> None:
        shard = self._team.owners[write.key]
        try:
            connection = self._connect(self._team.via or self._team.fleet[shard].url)
        except psycopg.OperationalError:
            return
        try:
            self._send(connection, shard, write)
        except psycopg.Error as error:
            if connection.closed:
                self.in_doubt.append(write)
                self._record(dict.fromkeys(write.before))
            elif error.sqlstate == "BA001" and not self._team.via:
                self._redirect()
            elif error.sqlstate == "25006" and self._team.expects_offline:
                self.turned_away += 1
            else:
                self.errors.append(f"{write.statement} failed on {shard}: {error}")

    def _send(self, connection: Connection, shard: str, write: Write) -> None:
        if self._team.via:
            changed, owned = connection.execute(write.statement).rowcount, True
        else:
            # No trigger fires where cleanup has removed the row, so ask whose the key is.
            (changed, owned), = connection.execute(
                f"WITH changed AS ({write.statement} RETURNING 1) "
                f"SELECT count(*), ballast.owns({write.key}) FROM changed").fetchall()
        if changed == 1:
            self._record(write.after)
            self.acknowledged[shard] += 1
        elif changed == 0 and not owned:
            self._redirect()
        else:
            self.errors.append(f"{write.statement} changed {changed} rows on {shard}")

    def _connect(self, url: str) -> Connection:
        if url not in self._connections or self._connections[url].closed:
            self._connections[url] = psycopg.connect(url, autocommit=True, prepare_threshold=None,
                                                     application_name="writer")
        return self._connections[url]

    def _record(self, state: State) -> None:
        for row, value in state.items():
            if value is None:
                self.rows.pop(row, None)
            else:
                self.rows[row] = value

    def _redirect(self) -> None:
        self.redirects += 1
        try:
            self._team.reload_map()
        except psycopg.OperationalError:
            pass  # The catalog is down. The next refusal asks again.


class Writers:
    """Inserts, updates and deletes rows of `keys` in a table with columns k, id and v.

    Writes go straight to the shards and follow BA001, or else all go to the address `via`.
    With `buckets`, each of them has a table, and `table` holds `{bucket}`.
    As a context manager it starts, and at the end stops and verifies.
    """

    writer_type = Writer
    mirrors = False
    expects_offline = False  # Otherwise a write that is refused as read-only is an error.

    def __init__(self, fleet: Fleet, keys: Iterable[int] = range(300), *, table: str = "t",
                 rate: float = 100, threads: int = 2, seed: int = 1, via: str = "",
                 buckets: int = 0) -> None:
        self.fleet, self.keys, self.table, self.seed, self.via = fleet, list(keys), table, seed, via
        self.buckets = buckets
        self.pause = threads / rate
        self.stopping = threading.Event()
        self.owners: dict[int, str] = {}
        start = sorted(self._read().items())
        self.writers = [self.writer_type(self, n, dict(start[n::threads])) for n in range(threads)]

    def __enter__(self) -> "Writers":
        for writer in self.writers:
            writer.start()
        self.wait_for(len(self.writers))
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is not None:
            self.stopping.set()
            return
        self.stop()
        self.verify()

    @property
    def acknowledged(self) -> Counter[str]:
        """The number of acknowledged writes, by shard."""
        return sum((Counter(dict(w.acknowledged)) for w in self.writers), Counter[str]())

    @property
    def redirects(self) -> int:
        return sum(writer.redirects for writer in self.writers)

    @property
    def errors(self) -> list[str]:
        return [error for writer in self.writers for error in writer.errors]

    def table_of(self, key: int) -> str:
        return self.table.format(bucket=key % (self.buckets or 1))

    def wait_for(self, writes: int) -> None:
        """Waits until that many more writes are acknowledged."""
        goal = self.acknowledged.total() + writes
        wait_until(lambda: self.errors or self.acknowledged.total() >= goal, f"{writes} writes")
        if self.errors:
            raise AssertionError("\n".join(self.errors[:10]))

    @contextmanager
    def paused(self) -> Iterator[None]:
        for writer in self.writers:
            writer.busy.acquire()
        try:
            yield
        finally:
            for writer in self.writers:
                writer.busy.release()

    def stop(self) -> None:
        self.stopping.set()
        wait_until(lambda: not any(w.is_alive() for w in self.writers), "the writers to stop")

    def reload_map(self) -> None:
        self.owners = {int(key): shard for key, shard in self.fleet.owners(self.keys).items()}

    def verify(self) -> None:
        """Requires that no write failed, and that the owners hold exactly the ledger's rows."""
        found = self._read()
        faults = self.errors
        for write in (write for writer in self.writers for write in writer.in_doubt):
            state = {row: found.pop(row, None) for row in write.before}
            if state not in (write.before, write.after):
                faults.append(f"{state} is neither before nor after {write}")
        ledger = {row: value for writer in self.writers for row, value in writer.rows.items()}
        faults += [f"row {row} holds {found.get(row)!r}, but the ledger says {ledger.get(row)!r}"
                   for row in sorted(ledger.keys() | found.keys())
                   if found.get(row) != ledger.get(row)]
        if faults:
            raise AssertionError(f"{len(faults)} faults:\n" + "\n".join(faults[:10]))

    def _read(self) -> dict[RowId, str]:
        self.reload_map()
        found: dict[RowId, str] = {}
        for name, table in {(self.owners[key], self.table_of(key)) for key in self.keys}:
            keys = [key for key in self.keys if self.owners[key] == name]
            for key, row_id, value in self.fleet[name].superuser.sql(
                    f"SELECT k, id, v FROM {table} WHERE k = ANY(%s)", keys):
                if (key, row_id) in found:
                    raise AssertionError(f"row {(key, row_id)} is doubled on {name}")
                found[key, row_id] = value
        return found
