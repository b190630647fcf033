"""A new key, onto new databases, with the whole fleet switching at one version."""

import itertools
import random
import threading
from collections import Counter
from contextlib import contextmanager

import psycopg
import pytest

from harness import STANDARD_TABLE, Writers, accepts_writes, rows, stray_rows, wait_until
from harness.guide import Guide
from tests.integration.move.support import (
    CLEANUP, FAST, ROLLBACK, assert_no_leftovers, behind_the_fence, frozen_at, kill_at, writable)

REKEY = ("rekey", "new.toml", *FAST)
HASHED = {"hash": "postgres", "buckets": 16}


def with_new_shards(lab, fleet, tables, key=HASHED):
    for index, name in enumerate("xyz"):
        fleet.shards[name] = lab.database(lab.shared_server(index))
    fleet.configure(tables, key=key, shards="xyz", placement="even", file="new.toml")
    return fleet


@pytest.fixture
def rehashed(lab):
    """The same column under another function, so that the usual writers can follow."""
    fleet = with_new_shards(lab, lab.standard_fleet(), {"t": "k"})
    for name in "xyz":
        fleet[name].sql(STANDARD_TABLE)
    return fleet


def owners(fleet):
    return set(fleet.owners(range(300)).values())


def stages(fleet):
    return {stage for stage, in fleet.catalog.sql("SELECT stage FROM ballast.move")}


@pytest.mark.one_in(3)
@pytest.mark.parametrize("step, arrival", [
    ("rekey.furnished", 2), ("copying", 2), ("chunk-half-committed", 1), ("chunk-compared", 5),
    ("ready", 4), ("locked", 1), ("sealed", 2), ("released", 1), ("map-published", 1),
    ("granted", 1), ("handed-over", 2)])
def test_killed_then_run_again(rehashed, step, arrival):
    fleet = rehashed
    with Writers(fleet, rate=200) as writers:
        result = fleet.run(*REKEY, fault=f"{step}:kill:{arrival}", check=False)
        assert result.returncode == -9
        wait_until(lambda: not fleet.catalog.sql("SELECT FROM ballast.live_claim"))
        assert step == "rekey.furnished" or len(writable(fleet)) <= 1
        fleet.run(*REKEY)
        assert owners(fleet) == set("xyz") and fleet.json("status")["version"] == 2
        assert writable(fleet) == [fleet.owner(150)]
        assert_no_leftovers(fleet)
        writers.wait_for(10)


@pytest.mark.parametrize("step", ["chunk-committed", "released"])
def test_killed_then_aborted_then_begun_anew(rehashed, step):
    fleet = rehashed
    with Writers(fleet, rate=200) as writers:
        kill_at(fleet, step, REKEY)
        fleet.run("abort", 5)
        assert stages(fleet) == {"aborted"} and owners(fleet) == set("ab")
        assert accepts_writes(fleet["a"], 150) and accepts_writes(fleet["b"], 250)
        assert not any(rows(fleet[name]) for name in "xyz")
        assert_no_leftovers(fleet)
        fleet.run(*REKEY)
        writers.wait_for(10)


def test_a_new_shard_crashes_in_the_switch(lab):
    fleet = with_new_shards(lab, lab.standard_fleet(), {"t": "k"})
    fleet.shards["y"] = lab.database(lab.server())
    fleet.configure({"t": "k"}, key=HASHED, shards="xyz", placement="even", file="new.toml")
    with Writers(fleet, rate=200) as writers:
        with frozen_at(fleet, "locked", REKEY) as worker:
            fleet["y"].server.restart(crash=True)
        assert "trying again" in worker.wait().stderr
        assert owners(fleet) == set("xyz")
        writers.wait_for(10)


def test_a_rollback_keeps_the_new_writes(rehashed):
    fleet = rehashed
    fleet.run("move", "--key", 7, "--to", "b")
    assert "cleanup" in fleet.fails(*REKEY)
    fleet.run(*CLEANUP)
    with Writers(fleet, rate=200) as writers:
        fleet.run(*REKEY, "--hold")
        assert "rekey is under way" in fleet.fails("move", "0..10", "--to", "b")
        fleet.run("cutover", 4)
        assert "already" in fleet.run(*REKEY).stdout
        writers.wait_for(60)
        assert writers.acknowledged.keys() >= set("xyz")
        kill_at(fleet, "released", ROLLBACK)
        fleet.run(*ROLLBACK)
        assert owners(fleet) == set("ab") and fleet.owner(7) == "b"
        assert "already" in fleet.run(*ROLLBACK).stdout
        writers.wait_for(20)
        fleet.run(*CLEANUP)
    assert stages(fleet) == {"done"} and not stray_rows(fleet)
    fleet.run("check")


ORDERS = """
CREATE TABLE currencies (code text PRIMARY KEY); INSERT INTO currencies VALUES ('EUR');
CREATE TABLE orders (account_id int NOT NULL, id serial, region text NOT NULL,
  user_id bigint NOT NULL, total int, currency text DEFAULT 'EUR' REFERENCES currencies,
  PRIMARY KEY (account_id, id))"""


@pytest.fixture
def orders(lab):
    fleet = lab.fleet("a", "b")
    fleet.everywhere(ORDERS)
    for name, first in ("a", 0), ("b", 10):
        fleet[name].sql(f"""INSERT INTO orders (account_id, region, user_id, total)
            SELECT {first} + n % 10, (ARRAY['eu', 'u s'])[n % 2 + 1], n % 37, n
            FROM generate_series(1, 400) n""")
    fleet.init({"orders": "account_id"}, {"a": ["..10"], "b": ["10.."]}, reference=["currencies"])
    return fleet


def all_orders(fleet, names):
    return Counter(row for name in names for row in fleet[name].sql(
        "SELECT account_id, id, region, user_id, total FROM orders"))


@contextmanager
def ordering(fleet, ledger):
    """Offers each new order to every shard in turn, and notes the one that took it."""
    def work():
        chance = random.Random(1)
        for name in itertools.cycle(fleet.shards):
            order = chance.randrange(20), chance.choice(["eu", "u s"]), chance.randrange(50)
            if stop.wait(0.002):
                return
            idle = False
            try:
                with fleet[name].connect() as connection, connection.transaction():
                    idle, = connection.execute(
                        "SELECT isempty(owned) FROM ballast.shard").fetchone()
                    row = connection.execute(
                        "INSERT INTO orders (account_id, region, user_id, total) VALUES (%s, %s,"
                        " %s, -1) RETURNING account_id, id, region, user_id, total",
                        order).fetchone()
                ledger[row] += 1
            except psycopg.Error as error:
                # On a shard that owns nothing, an index may refuse the row before the fence does.
                if error.sqlstate not in ("BA001", "42P01", "23505" if idle else ""):
                    errors.append(error)

    stop, errors = threading.Event(), []
    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield lambda: wait_until(lambda goal=ledger.total() + 10: ledger.total() >= goal)
    finally:
        stop.set()
        thread.join()
    assert not errors


def test_the_guide_to_a_composite_key_and_back(lab, orders):
    fleet = with_new_shards(lab, orders, {"orders": "user_id"})
    guide = Guide("resharding.md", fleet, {"ballast cleanup": "true"})
    ledger = all_orders(fleet, "ab")
    guide.run("A new key")
    with ordering(fleet, ledger) as some_orders:
        some_orders()
    assert all_orders(fleet, "xyz") == ledger
    for name in "xyz":
        keys = {key for key, in fleet[name].sql("SELECT ROW(region, user_id)::text FROM orders")}
        assert set(fleet.owners(keys).values()) == {name}
    assert fleet.json("locate", "(eu,4)")["shard"] == fleet.owner("(eu,4)")

    # An order goes to another user, and so to another shard, under the same primary key.
    for name, other in itertools.permutations("xyz", 2):
        old, = fleet[name].sql("DELETE FROM orders WHERE ctid = (SELECT min(ctid) FROM orders)"
                               " RETURNING account_id, id, region, user_id, total")
        user, = fleet[other].sql("SELECT region, user_id FROM orders LIMIT 1")
        new = (*old[:2], *user, old[4])
        fleet[other].sql("INSERT INTO orders VALUES (%s, %s, %s, %s, %s)", *new)
        ledger.update({old: -1, new: 1})
    with ordering(fleet, ledger) as some_orders:
        guide.run("Going back")
        some_orders()
    assert all_orders(fleet, "ab") == +ledger
    assert max(Counter(row[:2] for row in +ledger).values()) == 1


def rekey_by(fleet, column):
    fleet.configure({"orders": column}, key=HASHED, shards="xyz", placement="even",
                    file="new.toml", reference=["currencies"])
    return REKEY


def test_a_rekey_begun_anew_keeps_the_sequences_apart(lab, orders):
    fleet = with_new_shards(lab, orders, {"orders": "user_id"})
    kill_at(fleet, "chunk-committed", rekey_by(fleet, "user_id"))
    fleet.run("abort", 1)
    fleet.run(*REKEY)
    issued = [fleet[name].value("SELECT nextval('orders_id_seq')") for name in "xyz" * 20]
    assert len(set(issued)) == len(issued) and min(issued) > 400
    assert max(issued) - min(issued) < 2 * len(issued)


def test_no_sequence_issues_an_old_value_and_what_stays_behind_is_named(lab, orders):
    fleet = with_new_shards(lab, orders, {"orders": "user_id"})
    for residue, name in enumerate("ab"):
        fleet[name].sql(f"""
            ALTER SEQUENCE orders_id_seq INCREMENT BY 16 RESTART WITH {1600 + residue};
            CREATE SEQUENCE tickets; SELECT setval('tickets', {5000 * (residue + 1)});
            CREATE TABLE history AS SELECT 1 AS step; CREATE PUBLICATION feed""")
    said = fleet.run(*rekey_by(fleet, "user_id")).stderr
    assert "table public.history has rows" in said and "publication feed" in said
    for sequence, floor in ("orders_id_seq", 1601), ("tickets", 10000):
        issued = [fleet[name].value(f"SELECT nextval('{sequence}')") for name in "xyz" * 5]
        assert len(set(issued)) == len(issued) and min(issued) > floor


def test_a_file_with_another_column_is_not_taken_for_the_rekey_under_way(lab, orders):
    fleet = with_new_shards(lab, orders, {"orders": "user_id"})
    kill_at(fleet, "copying", rekey_by(fleet, "id"))
    assert "abort" in fleet.fails(*rekey_by(fleet, "user_id"))
    assert "switched" not in stages(fleet)


def test_large_objects_are_not_left_behind(lab):
    fleet = with_new_shards(lab, lab.standard_fleet(), {"t": "k"})
    for name in "ab":
        fleet[name].sql("ALTER TABLE t ADD scan oid")
    attach = "UPDATE t SET scan = lo_from_bytea(0, 'x') WHERE (k, id) = (5, 1)"
    fleet["a"].sql(attach)
    assert "large objects" in fleet.fails(*REKEY)
    fleet["a"].sql("UPDATE t SET scan = NULL")
    fleet.run(*REKEY, "--hold")
    fleet["a"].sql(attach)
    assert "large objects" in fleet.fails("cutover")


def test_a_new_column_under_load_and_the_old_shards_are_emptied(lab, orders):
    fleet = with_new_shards(lab, orders, {"orders": "user_id"})
    # The new shards take the old ones' names.
    fleet.configure({"orders": "user_id"}, key=HASHED, shards="xyz", placement="even",
                    file="new.toml", reference=["currencies"],
                    extra={"x": {"name": "b"}, "y": {"name": "a"}})
    ledger = all_orders(fleet, "ab")
    with ordering(fleet, ledger) as some_orders:
        fleet.run(*REKEY)
        some_orders()
    assert all_orders(fleet, "xyz") == ledger
    assert max(Counter(row[:2] for row in ledger).values()) == 1
    assert "grace period" in fleet.run("cleanup").stdout and all_orders(fleet, "ab")
    fleet.run(*CLEANUP)
    assert not all_orders(fleet, "ab") and all_orders(fleet, "xyz") == ledger
    assert "cleanup has deleted" in fleet.fails("rollback")
    fleet.run("move", "0..2", "--to", "z")
    fleet.run("plan")


def test_a_rollback_tells_old_shards_from_new_ones_of_the_same_names(rehashed):
    fleet = rehashed
    fleet.configure({"t": "k"}, key=HASHED, shards="xyz", placement="even", file="new.toml",
                    extra={"x": {"name": "b"}, "y": {"name": "a"}})
    before = rows(fleet["a"]) + rows(fleet["b"])
    fleet.run(*REKEY)
    fleet.run(*ROLLBACK)
    fleet.run(*CLEANUP)
    assert rows(fleet["a"]) + rows(fleet["b"]) == before
    assert not any(rows(fleet[name]) for name in "xyz")


def test_no_row_gets_onto_a_new_shard_before_its_fence(rehashed):
    with frozen_at(rehashed, "rekey.furnished", REKEY) as worker:
        assert not accepts_writes(rehashed["x"])
        rehashed["y"].sql("INSERT INTO t VALUES (150, 99, 'early')")
    assert worker.wait(check=False).returncode == 1
    assert 'shard "y": table "t" has rows' in worker.stderr
    assert owners(rehashed) == set("ab") and rows(rehashed["y"]).total() == 1


def test_identities_that_would_collide_are_named_and_nothing_switches(lab):
    fleet = lab.fleet("a", "b")
    fleet.everywhere("CREATE TABLE t (k int NOT NULL, id int PRIMARY KEY)")
    fleet["a"].sql("INSERT INTO t VALUES (1, 1), (2, 77)")
    fleet["b"].sql("INSERT INTO t VALUES (200, 2), (201, 77)")
    fleet.init({"t": "k"}, {"a": ["..200"], "b": ["200.."]})
    with_new_shards(lab, fleet, {"t": "id"})
    said = fleet.fails(*REKEY)
    assert "t_pkey" in said and "(id)=(77)" in said
    assert fleet.json("status")["version"] == 1
    fleet["b"].sql("UPDATE t SET id = 78 WHERE id = 77")
    fleet.run(*REKEY)
    assert sorted(row for name in "xyz" for row in fleet[name].sql("SELECT id FROM t")) == [
        (1,), (2,), (77,), (78,)]


def test_what_cannot_work_is_refused_before_anything_changes(lab, fleet):
    with_new_shards(lab, fleet, {"t": "v"}, {"hash": "crc32", "buckets": 16})
    assert "SET NOT NULL" in fleet.fails(*REKEY)

    def refusal(**changes):
        fleet.configure({"t": "id"}, **{"key": HASHED, "shards": "xyz", "placement": "even",
                                        "file": "new.toml", **changes})
        return fleet.fails(*REKEY)

    assert 'is shard "b"' in refusal(shards="xb")
    assert "another catalog" in refusal(catalog=fleet["x"].url)
    assert "same database" in refusal(extra={"y": {"url": fleet["x"].url}})
    fleet["z"].sql(f"{STANDARD_TABLE}; INSERT INTO t VALUES (1, 1)")
    assert "has rows" in refusal()
    assert not stages(fleet) and not fleet["x"].value("SELECT to_regnamespace('ballast')")


def test_nothing_that_the_moves_do_not_carry_is_left_behind(lab, orders):
    fleet = with_new_shards(lab, orders, {"orders": "user_id"})
    fleet.configure({"orders": "user_id"}, key=HASHED, shards="xy", placement="even",
                    file="new.toml", reference=["currencies"])
    fleet.run(*REKEY, "--hold")
    for name in "ab":
        fleet[name].sql("INSERT INTO currencies VALUES ('USD')")
    assert 'reference table "currencies" has different rows' in fleet.fails("cutover")
    for name in "xy":
        fleet[name].sql("INSERT INTO currencies VALUES ('USD')")
    fleet["a"].sql("ALTER TABLE orders ALTER user_id DROP NOT NULL;"
                   "INSERT INTO orders (account_id, region) VALUES (1, 'eu')")
    assert "is NULL" in fleet.fails("cutover")
    fleet["a"].sql("DELETE FROM orders WHERE user_id IS NULL")
    fleet.run("cutover")


def test_a_last_round_that_fails_leaves_every_key_with_an_owner(rehashed):
    fleet = rehashed
    for name in "xyz":
        fleet[name].sql("ALTER TABLE t ADD CHECK (v <> 'poison')")
    with frozen_at(fleet, "locked", REKEY) as worker:
        behind_the_fence(fleet["b"], "UPDATE t SET v = 'poison' WHERE k = 250")
    assert "violates check" in worker.wait(check=False).stderr
    assert writable(fleet, 150) == ["a"] and writable(fleet, 250) == ["b"]


def test_a_shard_that_is_gone_for_good_can_be_written_off(lab):
    fleet = with_new_shards(lab, lab.standard_fleet(b=lab.database(lab.server())), {"t": "k"})
    fleet.run(*REKEY)
    assert "No move" in fleet.run("write-off").stdout
    fleet["b"].server.crash()
    assert fleet.json("write-off")["ended"] == [4, 5, 6]
    fleet.run(*CLEANUP)
    fleet.run("move", "0..2", "--to", "z")


def test_a_rekey_to_an_expression_while_serve_runs(lab, rehashed):
    fleet = rehashed
    fleet.configure({"t": "k"}, key={"sql": "key / 7", "buckets": 3}, shards="xyz",
                    placement="even", file="new.toml")
    fleet.set(grace="0", max_rate="unlimited")
    serve = fleet.spawn("serve", "--listen", "127.0.0.1:0")
    serve.wait_until(lambda: serve.stdout, "listening")
    with Writers(fleet, rate=200) as writers:
        fleet.run(*REKEY)
        writers.wait_for(10)
    assert fleet.owners(range(300)) == {str(key): "xyz"[key // 7 % 3] for key in range(300)}
    serve.wait_until(lambda: stages(fleet) == {"done"}, "cleaning up")
    assert not rows(fleet["a"]) and not rows(fleet["b"]) and not stray_rows(fleet)
