"""Judges a fleet by its real rows, never by ballast's checksums."""

from collections import Counter

from psycopg import sql

from harness.database import Database
from harness.fleet import Fleet

# Each row is its columns' text, in order of column name, with None for NULL.
Rows = Counter[tuple[str | None, ...]]

SAME_TEXT_EVERYWHERE = """
SET datestyle = 'ISO'; SET intervalstyle = 'postgres'; SET timezone = 'UTC';
SET extra_float_digits = 3; SET bytea_output = 'hex'; SET search_path = public;
SET client_encoding = 'UTF8'; SET statement_timeout = 0
"""

COLUMNS = """
SELECT attname FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attname
"""

LEFTOVERS = """
SELECT 'slot ' || slot_name FROM pg_replication_slots
WHERE database = current_database() AND slot_name LIKE 'ballast%'
UNION ALL SELECT 'publication ' || pubname FROM pg_publication WHERE pubname LIKE 'ballast%'
UNION ALL SELECT 'origin ' || roname FROM pg_replication_origin WHERE roname LIKE 'ballast%'
UNION ALL SELECT 'trigger ' || tgname FROM pg_trigger WHERE tgname ~ '^ballast_(queue|gate)'
UNION ALL SELECT 'schema ' || nspname FROM pg_namespace WHERE nspname ~ '^ballast_twin_'
UNION ALL SELECT 'queue ' || relname FROM pg_class
WHERE relnamespace = to_regnamespace('ballast') AND relname ~ '^queue_[0-9]+$'
"""


def _select(database: Database, table: str, where: str, first: str = "") -> Rows:
    with database.superuser.reader() as connection:
        connection.execute(SAME_TEXT_EVERYWHERE)
        names = [name for name, in connection.execute(COLUMNS, [table])]
        columns = sql.SQL(", ").join(sql.SQL("{}::text").format(sql.Identifier(name))
                                     for name in ([first] if first else []) + names)
        query = f"SELECT {columns.as_string(connection)} FROM {table} WHERE {where}"
        return Counter(connection.execute(query).fetchall())


def rows(database: Database, table: str = "t", where: str = "true") -> Rows:
    """Read as a superuser, so that row security hides nothing. `table` is SQL."""
    return _select(database, table, where)


def _placed(fleet: Fleet, table: str, column: str, on_owner: bool) -> Rows:
    found: Rows = Counter()
    for name, shard in fleet.shards.items():
        keyed = _select(shard, table, "true", first=column)
        owners = fleet.owners({row[0] for row in keyed} - {None})
        found.update({row[1:]: count for row, count in keyed.items()
                      if (row[0] is None or owners[row[0]] == name) == on_owner})
    return found


def owned_rows(fleet: Fleet, table: str = "t", column: str = "k") -> Rows:
    """The table as the application sees it: from each shard, the rows that the map gives it."""
    return _placed(fleet, table, column, True)


def stray_rows(fleet: Fleet, table: str = "t", column: str = "k") -> Rows:
    """The rows on a shard that does not own their key."""
    return _placed(fleet, table, column, False)


def leftovers(fleet: Fleet) -> list[str]:
    """The slots, publications, origins, triggers and queues of moves."""
    return [f"{name}: {what}" for name, shard in fleet.shards.items()
            for what, in shard.superuser.sql(LEFTOVERS)]
