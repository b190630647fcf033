"""What the tests of repartition, reclaim and whole leaves share."""

import re
import subprocess
from pathlib import Path

from tests.integration.move.support import FAST, adopt, assert_no_leftovers

RECLAIM = ("reclaim", "t", "--shard", "a", *FAST)


def by_hash(partitions, *more):
    return ("repartition", "t", "--by", "hash(k)", "--partitions", partitions, *more, *FAST)


def on_a(partitions):
    return by_hash(partitions, "--shard", "a")


def furnished(fleet):
    script = Path(__file__).with_name("furnished.sql").read_text()
    return adopt(fleet, "SELECT", script.rstrip(";\n"), ("t", "child", "split_child"),
                 reference=["currency"])


def definitions(database):
    """The application's objects as pg_dump has them, by heading."""
    dump = subprocess.run([database.server.bin / "pg_dump", "--schema-only", "--exclude-schema",
                           "ballast", database.superuser.url],
                          check=True, capture_output=True, text=True).stdout
    dump = re.sub(r"^(SET default_|\\\w*restrict |-- PostgreSQL database dump).*$", "", dump,
                  flags=re.MULTILINE)
    entries = (entry.partition("\n") for entry in dump.split("--\n-- Name: ")[1:])
    return {heading: " ".join(body.split()) for heading, _, body in entries}


def partitions(database, table="t"):
    """The bounds of each partition, by name."""
    return dict(database.sql("SELECT relname, pg_get_expr(relpartbound, oid) FROM pg_class"
                             " JOIN pg_inherits ON inhrelid = oid AND inhparent = %s::regclass",
                             table))


def oid(database, table="t"):
    return database.value("SELECT %s::regclass::oid", table)


def assert_no_twins(fleet):
    assert_no_leftovers(fleet)
    for shard in fleet.shards.values():
        assert shard.sql("SELECT nspname FROM pg_namespace WHERE nspname ~ '^ballast_'") == []
