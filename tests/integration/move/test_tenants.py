"""Tenants of a realistic schema, moved while they work."""

import hashlib
import itertools
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from harness import rows, wait_until
from tests.integration.move.support import CLEANUP, FAST, assert_no_leftovers

SCHEMA = Path(__file__).with_name("tenants.sql").read_text()
TENANTS = [str(uuid.UUID(hashlib.md5(bytes([n])).hexdigest())) for n in range(12)]
SHARDED = """SELECT attrelid::regclass::text FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
             WHERE attname = 'tenant_id' AND relkind IN ('r', 'p') AND NOT relispartition"""
# Whatever business_day() makes up differs between two runs of it.
MADE_UP = ["id", "Id", "token", "at", "invoice_id", "payment_id", "ticket_id", "comment_id"]


class Application:
    """Runs business days on each tenant's owner, and counts those that were acknowledged."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.days = Counter()
        self.stopping = threading.Event()

    def run(self):
        connections = {}
        for tenant in itertools.cycle(TENANTS):
            if self.stopping.wait(0.01):
                return
            shard = self.fleet.owner(tenant)
            if shard not in connections:
                connections[shard] = self.fleet[shard].connect()
            try:
                (day,), = connections[shard].execute("SELECT business_day(%s)", [tenant])
            except psycopg.Error as error:
                assert error.sqlstate == "BA001", error
            else:
                self.days[tenant] += 1
                assert day == self.days[tenant]


def contents(databases, tables):
    query = " UNION ALL ".join(f"SELECT '{table}', (to_jsonb(x) - %s::text[])::text FROM {table} x"
                               for table in tables)
    return Counter(row for database in databases
                   for row in database.sql(query, *[MADE_UP] * len(tables)))


@pytest.mark.one_in(2)
@pytest.mark.parametrize("capture", ["auto", "triggers"])
def test_tenants_move_under_load(lab, capture):
    fleet = lab.fleet("a", "b")
    fleet["a"].sql(SCHEMA)
    tables = [name for name, in fleet["a"].sql(SHARDED)]
    assert len(tables) >= 30
    fleet["a"].sql("SELECT sign_up(t) FROM unnest(%s::uuid[]) t", TENANTS)
    fleet.init(dict.fromkeys(tables, "tenant_id"), {"a": ["0..8"]},
               key={"hash": "postgres", "buckets": 8}, reference=["currencies", "plans"])
    fleet.set(capture=capture)
    fleet.run("shard", "add", "b", fleet["b"].url)
    assert rows(fleet["b"], "plans") == rows(fleet["a"], "plans")
    # The application's own functions are not part of any table.
    fleet["b"].sql("CREATE OR REPLACE " + SCHEMA[SCHEMA.index("FUNCTION business_day"):])

    application = Application(fleet)
    with ThreadPoolExecutor() as pool:
        load = pool.submit(application.run)
        try:
            for command in (("move", "--key", TENANTS[0], "--to", "b"),
                            ("move", "0..5", "--to", "b"), ("rollback",),
                            ("move", "3..8", "--to", "b")):
                goal = application.days.total() + len(TENANTS)
                wait_until(lambda: load.done() or application.days.total() >= goal)
                fleet.run(*command, *FAST)
            fleet.run(*CLEANUP)
        finally:
            application.stopping.set()
        load.result()

    # The oracle is the same work, done on one database that ballast never saw.
    alone = lab.database()
    alone.sql(f"{SCHEMA}; CREATE SCHEMA ballast; CREATE FUNCTION ballast.guard(uuid) RETURNS bool "
              "RETURN true")
    alone.sql("SELECT sign_up(t) FROM unnest(%s::uuid[]) t", TENANTS)
    alone.sql("SELECT business_day(t) FROM unnest(%s::uuid[]) t", list(application.days.elements()))
    assert contents(fleet.shards.values(), tables) == contents([alone], tables)
    owners = fleet.owners(TENANTS)
    for name, shard in fleet.shards.items():
        here = shard.sql(" UNION ".join(f"SELECT tenant_id::text FROM {table}" for table in tables))
        assert here and {owners[tenant] for tenant, in here} == {name}
    assert_no_leftovers(fleet)
