"""What a team would do without ballast."""

import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from bench.ledger import MOVED_SQL, Trial
from harness import Database


def poll(database: Database, query: str) -> None:
    with database.superuser.connect() as connection:
        while not connection.execute(query).fetchall():
            time.sleep(0.02)


@contextmanager
def subscription(trial: Trial, tables: str = f"ledger WHERE ({MOVED_SQL})") -> Iterator[float]:
    """Logical replication with a row filter. Gives the seconds that its first copy took."""
    start = time.monotonic()
    trial.source.sql(f"CREATE PUBLICATION moved FOR TABLE {tables}")
    # The launcher starts a worker at most once in this interval, which is no part of a copy.
    trial.target.server.configure({"wal_retrieve_retry_interval": "10ms"})
    trial.target.superuser.sql(f"CREATE SUBSCRIPTION moved CONNECTION '{trial.source.url}' "
                               "PUBLICATION moved WITH (binary = true)")
    poll(trial.target,
         "SELECT FROM pg_subscription_rel HAVING every(srsubstate IN ('f', 's', 'r'))")
    yield time.monotonic() - start
    trial.target.superuser.sql("DROP SUBSCRIPTION moved")


def checksums_agree(trial: Trial) -> bool:
    query = ("SELECT md5(string_agg(md5(l::text), '' ORDER BY account_id, id)) "
             f"FROM ledger l WHERE {MOVED_SQL}")
    with ThreadPoolExecutor() as pool:
        sums = pool.map(lambda side: str(side.value(query)), (trial.source, trial.target))
        return len(set(sums)) == 1


def delete_in_batches(source: Database) -> None:
    with source.connect() as connection:
        batch = f"SELECT ctid FROM ledger WHERE {MOVED_SQL} LIMIT 5000"
        while connection.execute(f"DELETE FROM ledger WHERE ctid = ANY (ARRAY({batch}))").rowcount:
            pass
        connection.execute("VACUUM ledger")


def _runs_of_pages(database: Database, count: int) -> list[str]:
    """Conditions that share the moved rows among that many equal runs of pages."""
    pages = database.value("SELECT pg_relation_size('ledger') / 8192 + 1")
    bounds = [pages * index // count for index in range(count + 1)]
    return [f"ctid >= '({low},0)' AND ctid < '({high},0)' AND ({MOVED_SQL}) IS TRUE"
            for low, high in zip(bounds, bounds[1:])]


def copy_pipes(trial: Trial, pipes: int) -> None:
    """Binary COPY from one psql into another, each pair over its own run of pages."""
    psql = trial.source.server.bin / "psql"

    def pipe(rows: str) -> None:
        query = f"COPY (SELECT * FROM ledger WHERE {rows}) TO STDOUT (FORMAT binary)"
        with subprocess.Popen([psql, "-Xq", trial.source.url, "-c", query],
                              stdout=subprocess.PIPE) as reader:
            subprocess.run([psql, "-Xq", trial.target.url, "-c",
                            "COPY ledger FROM STDIN (FORMAT binary)"],
                           stdin=reader.stdout, check=True)

    with ThreadPoolExecutor(pipes) as pool:
        list(pool.map(pipe, _runs_of_pages(trial.source, pipes)))


def bare_sums_agree(trial: Trial, sessions: int) -> bool:
    """The cheapest checksum there is, and too weak to trust: it misses values that change rows."""
    def total(side: Database, rows: str) -> int:
        return int(side.value("SELECT coalesce(sum(hash_record_extended(l, 0)), 0) FROM ledger l "
                              f"WHERE {rows}"))

    with ThreadPoolExecutor(sessions) as pool:
        sums = [pool.map(partial(total, side), _runs_of_pages(side, sessions * 4))
                for side in (trial.source, trial.target)]
        return sum(sums[0]) == sum(sums[1])


def delete_by_pages(source: Database, sessions: int) -> None:
    with ThreadPoolExecutor(sessions) as pool:
        list(pool.map(lambda rows: source.sql(f"DELETE FROM ledger WHERE {rows}"),
                      _runs_of_pages(source, sessions)))
    source.sql("VACUUM ledger")


def load_bare(trial: Trial, partition: str) -> None:
    """The least that PostgreSQL must do for a whole partition: one COPY, and then its indexes."""
    psql = trial.source.server.bin / "psql"
    query = f"COPY {partition} TO STDOUT (FORMAT binary)"
    load = [f"--command=CREATE TABLE bare_{partition} (LIKE ledger)",
            f"--command=COPY bare_{partition} FROM STDIN (FORMAT binary, FREEZE)",
            f"--command=ALTER TABLE bare_{partition} ADD PRIMARY KEY (account_id, id)",
            f"--command=CREATE INDEX ON bare_{partition} (updated_at)"]
    with subprocess.Popen([psql, "-Xq", trial.source.url, "-c", query],
                          stdout=subprocess.PIPE) as reader:
        subprocess.run([psql, "-Xq1", "--set=ON_ERROR_STOP=1", trial.target.url, *load],
                       stdin=reader.stdout, check=True)


def upsert_script(trial: Trial, rows: int) -> None:
    """Pages through the source by key, and upserts 5,000 rows a transaction."""
    last = (-1, -1)
    with trial.source.connect() as source, trial.target.connect() as target:
        for _ in range(rows // 5000):
            batch = source.execute(
                f"SELECT * FROM ledger WHERE {MOVED_SQL} AND (account_id, id) > (%s, %s) "
                "ORDER BY account_id, id LIMIT 5000", last).fetchall()
            with target.transaction():
                target.cursor().executemany(
                    "INSERT INTO ledger VALUES (%s, %s, %s, %s, %s, %s) "
                    "ON CONFLICT (account_id, id) DO UPDATE SET amount = excluded.amount, "
                    "payload = excluded.payload, row_version = excluded.row_version, "
                    "updated_at = excluded.updated_at", batch)
            last = (batch[-1][0], batch[-1][1])
