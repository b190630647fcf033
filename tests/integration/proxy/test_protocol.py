"""The wire protocol, message by message, beside a direct connection."""

import threading

import psycopg
import pytest

from harness import owned_rows, rows, stray_rows, wait_until
from harness.proxy import Proxy
from tests.integration.proxy.wire import (
    COPY_DONE, FLUSH, SYNC, Wire, bind, close, copy_data, describe, execute, message, parse, query,
    run, same_replies, text)

READ = "SELECT id, v FROM t WHERE k = $1 ORDER BY id"
WRITE = "UPDATE t SET v = $2 WHERE k = $1"


def waits_for(shard, event):
    return shard.superuser.value("SELECT count(*) FROM pg_stat_activity WHERE wait_event = %s"
                                 " AND datname = current_database()", event)


@pytest.mark.parametrize("version, moving", [(15, False), (15, True), (18, True)])
def test_replies_are_those_of_a_direct_connection(lab, whole, version, moving):
    fleet = lab.standard_fleet(version=version)
    if moving:
        fleet.run("move", "200..", "--to", "a", "--hold")
    same_replies(
        Wire(Proxy(fleet, "--pool-size", 1)), Wire(whole),
        query(""), query(";"), SYNC, run("") + SYNC, query("COMMIT"), query("BEGIN; BEGIN; END"),
        run(READ, 250) + run(WRITE, 251, "x") + run(READ, 251) + SYNC,
        run(WRITE, 252, "undone") + run("SELECT 1 / 0") + run(READ, 252) + SYNC,
        query("SELECT v FROM t WHERE k = 252 ORDER BY id; SELECT nothing FROM t WHERE k = 252"),
        # The unnamed statement outlives its request, but not a Query.
        parse("", READ) + describe("S") + SYNC, bind("", 250) + execute() + SYNC,
        bind("", 5) + execute() + SYNC, query("SELECT 1"), bind("", 5) + execute() + SYNC,
        # A series that is only flushed starts on one shard and goes on on another.
        (parse("s", READ) + describe("S", "s") + FLUSH, "T"),
        (bind("s", 250) + execute(rows=2) + FLUSH, "s"), execute() + close("P", "") + SYNC,
        (run("SELECT 1 / 0") + FLUSH, "E"), run(READ, 5) + SYNC,
        parse("s", "SELECT 2") + SYNC, close("S", "s") + close("S", "s") + SYNC,
        run(WRITE, 253, "undone") + bind("s") + execute() + SYNC, run(READ, 253) + SYNC,
        # What comes before a transaction's first key is carried over to that key's shard.
        query("BEGIN"), query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"),
        query("SAVEPOINT a"), query("SELECT 1 / 0"), query("SELECT 1"), query("ROLLBACK TO a"),
        run("SELECT set_config('app.x', 'y', true)") + SYNC, run(WRITE, 254, "kept") + SYNC,
        query("SHOW transaction_isolation; SHOW app.x"), query("SAVEPOINT b"),
        query("INSERT INTO t VALUES (255, 1)"), run(READ, 255) + SYNC, query("ROLLBACK TO b"),
        query("DECLARE c CURSOR FOR SELECT id FROM t WHERE k = 255 ORDER BY 1"), query("FETCH 2 c"),
        query("COMMIT AND CHAIN"), run(READ, 254) + SYNC, query("COMMIT"),
        run("BEGIN") + run(WRITE, 256, "y") + SYNC, run("ROLLBACK") + SYNC, run(READ, 256) + SYNC,
        query("BEGIN ISOLATION LEVEL SERIALIZABLE; DELETE FROM t WHERE k = 257; COMMIT"),
        query("BEGIN"), bind("none") + SYNC, query("SELECT 1"), query("COMMIT"),
        query("COPY (SELECT id FROM t WHERE k = 258 ORDER BY 1) TO STDOUT"),
        query("SELECT repeat(v, 9000) FROM t WHERE k = 259 ORDER BY id"),
        run("BEGIN") + run("SELECT count(*) FROM t") + SYNC, query("COMMIT"),
        (parse("n", "SELECT max(k) FROM t") + describe("S", "n") + FLUSH, "T"),
        bind("n") + execute() + SYNC, query("DISCARD ALL"), bind("n") + SYNC)


def test_an_error_keeps_its_position_behind_a_guard(proxy, whole):
    wires = Wire(proxy), Wire(whole)
    same_replies(*wires, query("BEGIN; SELECT nothing FROM t WHERE k = 1"))
    assert wires[0].last_error["P"] == wires[1].last_error["P"]


def test_b42_prepared_statements_stay_with_their_client_and_follow_the_key(fleet, whole):
    proxy = Proxy(fleet, "--pool-size", 1)
    first, second = (Wire(proxy), Wire(whole)), (Wire(proxy), Wire(whole))
    same_replies(*first, parse("s1", READ) + SYNC)
    same_replies(*second, parse("s1", "SELECT nothing FROM t") + SYNC, bind("s1") + SYNC,
                 parse("s1", WRITE) + SYNC)
    fleet.run("move", "100..200", "--to", "b")
    same_replies(*second, bind("s1", 150, "new") + execute() + SYNC, query("DEALLOCATE s1"),
                 bind("s1", 150, "newer") + execute() + SYNC, query("DEALLOCATE s1"))
    same_replies(*first, *(bind("s1", key) + describe("P") + execute() + SYNC for key in (150, 50)))
    assert rows(fleet["b"], where="k = 150") == rows(whole, where="k = 150")


def test_servers_keep_a_bounded_number_of_statements(fleet):
    wire = Wire(Proxy(fleet, "--pool-size", 1))
    for n in range(1500):
        wire.ask(parse(f"s{n}", f"SELECT {n}"), SYNC)
    assert ("D", b"\0\1\0\0\0\x010") in wire.ask(bind("s0"), execute(), SYNC)
    assert ("D", b"\0\1\0\0\0\1t") in wire.ask(
        query("SELECT count(*) BETWEEN 700 AND 1001 FROM pg_prepared_statements"))


def test_a_statement_can_be_prepared_again_after_its_table_has_changed(fleet, proxy):
    old, new = Wire(proxy), Wire(proxy)
    use = bind("s", 1) + execute() + SYNC
    old.ask(parse("s", "SELECT * FROM t WHERE k = $1"), use)
    fleet["a"].sql("ALTER TABLE t ADD c int")
    assert ("E", "0A000") in old.ask(use)
    assert ("C", b"SELECT 5\0") in new.ask(parse("s", "SELECT * FROM t WHERE k = $1"), use)


def test_b43_a_late_cancel_hits_no_other_client(fleet):
    proxy = Proxy(fleet, "--pool-size", 1)
    done = threading.Event()
    outcomes = set()

    def cancel_own_queries():
        wire = Wire(proxy)
        while not done.is_set():
            wire.send(query("SELECT pg_sleep(0.002) FROM t WHERE k = 1 AND id = 1"))
            wire.connection.cancel()
            outcomes.add(("E", "57014") in wire.read())

    canceller = threading.Thread(target=cancel_own_queries)
    canceller.start()
    try:
        with proxy.connect() as client:
            for _ in range(200):
                client.execute("SELECT pg_sleep(0.002) FROM t WHERE k = 2 AND id = 1")
    finally:
        done.set()
        canceller.join()
    assert True in outcomes


@pytest.mark.parametrize("threads", [1, 3])
def test_b43_a_running_query_is_cancelled(fleet, threads):
    wire = Wire(Proxy(fleet, "--threads", threads))
    for sql in "SELECT pg_sleep(90) FROM t WHERE k = 250", "SELECT pg_sleep(90) FROM t":
        wire.send(query(sql))
        wait_until(lambda: waits_for(fleet["b"], "PgSleep"))
        wire.connection.cancel()
        assert wire.read()[-2:] == [("E", "57014"), ("Z", b"I")]
        wait_until(lambda: not waits_for(fleet["a"], "PgSleep") + waits_for(fleet["b"], "PgSleep"))


def test_b43_a_write_cancelled_at_the_fence_never_runs(fleet):
    fleet.run("move", "100..200", "--to", "b", "--hold")
    wire = Wire(Proxy(fleet))
    with fleet["a"].connect() as cutover:
        cutover.execute("SELECT pg_advisory_lock(1650551916, 1)")
        wire.send(query("UPDATE t SET v = 'cancelled' WHERE k = 150"))
        wait_until(lambda: waits_for(fleet["a"], "advisory"))
        wire.connection.cancel()
        assert wire.read() == [("E", "57014"), ("Z", b"I")]
    fleet.run("cutover")
    assert ("C", b"SELECT 0\0") in wire.ask(
        query("SELECT FROM t WHERE k = 150 AND v = 'cancelled'"))


def test_b44_copy_in_every_way_that_it_can_end(fleet, whole):
    proxy = Proxy(fleet, "--pool-size", 1, "--pool-timeout", "20s")
    wires = Wire(proxy), Wire(whole)
    extended = (run("COPY t FROM STDIN") + SYNC, "G")
    simple = (query("COPY t FROM STDIN"), "G")
    long = "".join(f"{n % 300}\t{n + 100}\t{'x' * 200}\n" for n in range(30_000))
    for requests in [
        (extended, copy_data("1\t10\ta\n25") + SYNC + copy_data("0\t10\tb\n") + COPY_DONE + SYNC),
        (simple, copy_data("250\t1\ttwin\n" + long) + copy_data(long) + COPY_DONE),
        (extended, copy_data("250\t1\ttwin\n" + long) + copy_data(long) + COPY_DONE + SYNC),
        (simple, copy_data(long) + message("f", text("changed my mind"))),
        (extended, copy_data("2\t10\tc\n") + message("f", text("no")) + SYNC),
        (simple, copy_data("3\t10\td\nx\t1\te\n") + COPY_DONE),
        (simple, COPY_DONE),
        (query("BEGIN"), simple, copy_data("251\t10\tf\n") + COPY_DONE, query("COMMIT")),
    ]:
        same_replies(*wires, *requests)
        with proxy.connect() as other:
            assert other.execute("SELECT count(*) FROM t").fetchone() == (
                whole.value("SELECT count(*) FROM t"),)
    assert owned_rows(fleet) == rows(whole) and not stray_rows(fleet)


def test_b44_copy_formats_are_routed(fleet, proxy, whole):
    for target in proxy, whole:
        with target.connect() as client, client.cursor() as cursor:
            with cursor.copy("COPY t (v, id, k) FROM STDIN (FORMAT binary)") as copy:
                copy.set_types(["text", "int8", "int8"])
                for key in 1, 250:
                    copy.write_row((None, 20, key))
            for options, data in [
                ("CSV HEADER", 'v,id,k\r\n"a,\r\n""5",21,1\r\n,21,"250"'),
                (r"(FORMAT csv, DELIMITER E'\t', QUOTE '|', ESCAPE '\')", "|\\|\t|\t22\t250\n"),
                ("DELIMITER AS ';'", "a\\;\\\n;23;\\0625\\x30\n\\N;23;1\n\\.\n"),
            ]:
                with cursor.copy(f"COPY t (v, id, k) FROM STDIN {options}") as copy:
                    for character in data:
                        copy.write(character)
    assert owned_rows(fleet) == rows(whole) and not stray_rows(fleet)


def test_b44_a_copy_in_a_transaction_names_the_key_of_another_shard(fleet, proxy):
    before = owned_rows(fleet)
    with proxy.connect(autocommit=False) as client:
        with pytest.raises(psycopg.NotSupportedError, match='key 250 on shard "b"'):
            with client.cursor().copy("COPY t FROM STDIN") as copy:
                copy.write("1\t30\ta\n250\t30\tb\n")
    assert owned_rows(fleet) == before


def test_b44_a_copy_follows_a_cutover(fleet, proxy):
    with proxy.connect() as client, client.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write_row((150, 30, "before"))
        fleet.run("move", "100..200", "--to", "b")
        copy.write_row((150, 31, "after"))
    assert fleet["b"].value("SELECT count(*) FROM t WHERE k = 150") == 7


def test_b47_batches_run_atomically_on_one_shard_or_not_at_all(fleet, proxy, whole):
    wire = Wire(proxy)
    same_replies(
        wire, Wire(whole), query("SELECT 1; UPDATE t SET v = 'x' WHERE k = 250"),
        query("UPDATE t SET v = 'undone' WHERE k = 251; SELECT 1 / 0"),
        query("UPDATE t SET v = '; k = 1' /* ; */ WHERE k = 252 -- ; TRUNCATE t\n; SELECT $$;$$"),
        query("SELECT * FROM t WHERE k IN (50, 250) ORDER BY k, id"))
    for batch in (query("DELETE FROM t WHERE k = 50; DELETE FROM t WHERE k = 250"),
                  run(WRITE, 50, "x") + run(WRITE, 250, "x") + SYNC):
        assert wire.ask(batch) == [("E", "0A000"), ("Z", b"I")]
        assert 'key 50 on shard "a", key 250 on shard "b"' in wire.last_error["M"]
    wire.ask(query("BEGIN; DELETE FROM t WHERE k = 50"))
    assert wire.ask(query("DELETE FROM t WHERE k = 250")) == [("E", "0A000"), ("Z", b"E")]
    assert "key 50" in wire.last_error["M"] and "key 250" in wire.last_error["M"]
    assert wire.ask(query("COMMIT")) == [("C", b"ROLLBACK\0"), ("Z", b"I")]
    assert owned_rows(fleet) == rows(whole)
