"""Routers across a rekey, and through a move whose application writes to both shards."""

import itertools
import json
import threading
from contextlib import contextmanager

import psycopg
import pytest

from harness import Fleet, rows, wait_until
from harness.proxy import Proxy
from tests.integration.tables.library import Failure, Library
from tests.integration.tables.support import CLEANUP, FAST, PEOPLE, USERS, Tally, bucket_of


@contextmanager
def repeating(step):
    """Calls `step` over and over on a thread, and gives a function that waits for more calls."""
    stopping, errors, calls = threading.Event(), [], []

    def run():
        try:
            while not stopping.wait(0.003):
                calls.append(step(len(calls)))
        except Exception as error:
            errors.append(repr(error))

    def wait_for(more):
        goal = len(calls) + more
        wait_until(lambda: errors or len(calls) >= goal, "calls")

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield wait_for
    finally:
        stopping.set()
        thread.join()
    assert not errors


def test_routers_follow_a_rekey_and_its_rollback(lab):
    old = lab.fleet("a", "b")
    old.everywhere(USERS)
    old.init({"users": "user_id"}, {"a": ["..8"], "b": ["8.."]})
    old.set(double_read_window="0")
    # The same names, for other databases.
    new = Fleet({name: lab.database(old[name].server) for name in "ab"}, old.catalog)
    lab.fleets.append(new)
    new.configure({"users": ["region", "user_id"]}, {"a": ["0..8"], "b": ["8..16"]},
                  key={"hash": "crc32", "buckets": 16})
    exported = old.folder / "map.json"
    old.spawn("map", "export", "--out", exported, "--follow").wait_for("version 1")
    proxy = Proxy(old, "--cache-hot-reads", "1s")
    own = [person for person in PEOPLE if person[0] == "eu"]

    with Library(old) as library, Library(old) as by_text, proxy.connect() as loader, \
            Tally(proxy, [person for person in PEOPLE if person not in own]) as tally:
        def count(call):
            _, user = person = own[call % 10]
            key, where = {"region": "eu", "user_id": user}, f"region = 'eu' AND user_id = {user}"
            library.write(key, Tally.ADD % ("'eu'", user))
            tally.counts[person] += 1
            assert library.read(key, f"SELECT n FROM users WHERE {where}") == [
                str(tally.counts[person])]

        with repeating(count) as wait_for:
            # These rows arrive under one key, and are placed under the other.
            with loader.cursor().copy("COPY users FROM STDIN") as copy:
                for person in own[10:]:
                    copy.write_row((*person, 1))
                old.run("rekey", new.config, *FAST)
            tally.counts.update(own[10:])
            wait_for(30)
            tally.wait_for(100)
            with pytest.raises(Failure, match="rekey has changed the shard columns"):
                by_text.read(3, "SELECT 1")
            wait_until(lambda: json.loads(exported.read_text())["key"].get("parts"))
            assert json.loads(exported.read_text())["tables"] == {"users": ["region", "user_id"]}
            for name, shard in new.shards.items():
                assert {bucket_of(*person) < 8 for person in shard.sql(
                    "SELECT region, user_id FROM users")} == {name == "a"}

            old.run("rollback", *FAST)
            wait_for(30)
            tally.wait_for(100)
        assert by_text.read(12, "SELECT n FROM users WHERE region = 'eu' AND user_id = 12") == ["1"]
    tally.assert_placed(old.shards, lambda _, user: "a" if user < 8 else "b")


def test_the_library_writes_both_shards_of_a_move(fleet):
    fleet.everywhere("ALTER TABLE t ADD version bigint NOT NULL DEFAULT 0")
    fleet.set(double_read_window="0")
    move = ("move", "100..200", "--to", "b", "--dual-write", "version", *FAST)
    with Library(fleet):
        assert "writes to one shard only" in fleet.fails(*move)

    ledger, versions = {}, itertools.count()
    with Library(fleet, "ballast_router_open_writing_both") as library:
        def write(_):
            call = next(versions)
            row = key, number = 100 + call % 7, 10 + call % 5
            library.write(key, f"""INSERT INTO t VALUES ({key}, {number}, '{call}', {call + 1})
                ON CONFLICT (k, id) DO UPDATE SET v = excluded.v, version = excluded.version
                WHERE t.version < excluded.version""", "ballast_write_both")
            ledger[row] = str(call)
            assert library.read(key, f"SELECT v FROM t WHERE k = {key} AND id = {number}",
                                "ballast_read_with_fallback") == [str(call)]

        with repeating(write) as wait_for:
            wait_for(10)
            fleet.run(*move)
            wait_for(40)
        assert rows(fleet["a"], "t", "k >= 100") == rows(fleet["b"], "t", "k < 200")

        fleet["a"].sql("INSERT INTO t VALUES (150, 99, 'only here')")
        query = "SELECT v FROM t WHERE k = 150 AND id = 99"
        assert library.read(150, query) == []
        assert library.read(150, query, "ballast_read_with_fallback") == ["only here"]
        with pytest.raises(Failure, match='BA004 key 150 was written to shard "b" only'):
            library.write(150, "INSERT INTO t VALUES (150, 99, 'clashes')", "ballast_write_both")
        with pytest.raises(Failure, match="0A000 cannot write to one shard"):
            library.write(150, "DELETE FROM t WHERE k = 150")
        with Proxy(fleet).connect() as client:
            for statement in ("DELETE FROM t WHERE k = 150", "/* shard: b */ DELETE FROM t"):
                with pytest.raises(psycopg.errors.FeatureNotSupported, match="writes on two"):
                    client.execute(statement)
            assert client.execute("DELETE FROM t WHERE k = 250").rowcount == 5
            assert client.execute(query).fetchall() == [("clashes",)]

        with repeating(write) as wait_for:
            fleet.run(*CLEANUP)
            wait_for(10)
    assert not rows(fleet["a"], "t", "k >= 100")
    assert {(key, number): value for key, number, value in fleet["b"].sql(
        "SELECT k, id, v FROM t WHERE k < 107 AND id >= 10")} == ledger
