"""Looking at, and interfering with, a fleet in the middle of a move."""

import psycopg

from harness.database import READER, Database
from harness.waiting import wait_until


def accepts_writes(shard: Database, key: int = 150, table: str = "t") -> bool:
    """Whether the fence lets a write to the table through. One that has to wait does not count."""
    with shard.connect() as connection:
        try:
            connection.execute("BEGIN; SET LOCAL lock_timeout = '50ms';"
                               f"INSERT INTO {table} (k, id) VALUES ({key}, -1); ROLLBACK")
        except psycopg.Error as error:
            if error.sqlstate not in ("BA001", "55P03", "25006"):
                raise
            return False
    return True


def _terminate(database: Database, pids: str) -> int:
    with database.superuser.connect() as connection:
        ended = [pid for pid, _ in connection.execute(
            f"SELECT pid, pg_terminate_backend(pid) FROM ({pids} OFFSET 0) chosen(pid)")]
        wait_until(lambda: not connection.execute(
            "SELECT 1 FROM pg_stat_activity WHERE pid = ANY(%s)", [ended]).fetchall(),
            "the sessions to end")
    return len(ended)


def cut_connections(database: Database, where: str = "true") -> int:
    """Ends ballast's sessions on that database, and says how many there were."""
    return _terminate(database, "SELECT pid FROM pg_stat_activity WHERE application_name ~ "
                                f"'^ballast' AND application_name <> '{READER}' "
                                f"AND datname = current_database() AND {where}")


def drop_slots(database: Database) -> int:
    """Drops that database's replication slots from under their readers, and counts them."""
    slots = "FROM pg_replication_slots WHERE database = current_database()"
    count: int = database.value(f"SELECT count(*) {slots}")
    _terminate(database, f"SELECT active_pid {slots} AND active")
    database.sql(f"SELECT pg_drop_replication_slot(slot_name) {slots}")
    return count
