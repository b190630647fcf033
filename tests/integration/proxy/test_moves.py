"""No error, no stale read and no lost write while keys move."""

import os
import re
import signal
import threading

import psycopg
import pytest

from harness import Process, owned_rows, postgres_bin, wait_until
from harness.proxy import Proxy
from tests.integration.proxy.wire import Wire, query

# Each client checks that it reads its own write, in and out of a transaction.
SCRIPT = """\\set k random(90, 209)
UPDATE c SET {n} = {n} + 1 WHERE k = :k RETURNING {n} AS written \\gset
SELECT 1 / ({n} >= :written)::int AS ok FROM c WHERE k = :k \\gset
BEGIN ISOLATION LEVEL {isolation};
SELECT 1 / ({n} >= :written)::int AS ok FROM c WHERE k = :k \\gset
COMMIT;
"""
TRANSACTION = """\\set k random(90, 209)
BEGIN;
SELECT {n} AS before FROM c WHERE k = :k FOR UPDATE \\gset
UPDATE c SET {n} = :before + 1 WHERE k = :k RETURNING k \\gset
COMMIT;
"""
CLIENTS = 3


class Pgbench:
    """Adds 1 to its own column of table c in each transaction, until it is stopped."""

    def __init__(self, fleet, proxy, column, mode, isolation):
        self.fleet, self.column = fleet, column
        files = []
        for index, script in enumerate([SCRIPT, TRANSACTION]):
            files += ["-f", fleet.folder / f"{column}{index}.sql"]
            files[-1].write_text(script.format(n=column, isolation=isolation))
        self.process = Process([postgres_bin() / "pgbench", "-n", "-M", mode, f"-c{CLIENTS}",
                                "-T3000", "-R60", *files, proxy.url], fleet.env, fleet.folder)
        fleet.processes.append(self.process)

    def stop(self, check=True):
        """Gives the acknowledged and the stored number of writes."""
        if check:
            self.process.signal(signal.SIGALRM)
        printed = self.process.wait(check).stdout
        assert "number of failed transactions: 0 " in printed
        stored = sum(shard.value(f"SELECT coalesce(sum({self.column}), 0) FROM c"
                                 " WHERE ballast.owns(k)") for shard in self.fleet.shards.values())
        return int(re.search(r"actually processed: (\d+)", printed)[1]), stored


@pytest.mark.timeout(900)
def test_many_cutovers_behind_two_proxies(lab, exhaustive):
    before, frozen, after = (40, 10, 50) if exhaustive else (6, 2, 6)
    fleet = lab.fleet("a", "b")
    for name, keys in ("a", "0, 199"), ("b", "200, 299"):
        fleet[name].sql(f"""CREATE TABLE c (k int PRIMARY KEY, one int, two int, three int, n int);
                            INSERT INTO c SELECT generate_series({keys}), 0, 0, 0, 0""")
    fleet.init({"c": "k"}, {"a": ["..200"], "b": ["200.."]})
    fleet.set(double_read_window="0", router_lease="2s", wait_limit="60s")
    steady, other = Proxy(fleet, "--threads", 2), Proxy(fleet)
    one = Pgbench(fleet, steady, "one", "prepared", "REPEATABLE READ")
    two = Pgbench(fleet, other, "two", "simple", "READ COMMITTED")
    writer, failures, done = steady.connect(), [], threading.Event()

    def read_across_proxies(reader):
        try:
            while not done.wait(0.03):
                n = writer.execute("UPDATE c SET n = n + 1 WHERE k = 150 RETURNING n").fetchone()
                assert reader.execute("SELECT n FROM c WHERE k = 150").fetchone() == n
                assert reader.execute("SELECT count(*), sum(n) FROM c").fetchone() == (300, *n)
        except Exception as failure:
            failures.append(failure)

    def switch(times, reader):
        done.clear()
        thread = threading.Thread(target=read_across_proxies, args=[reader.connect()])
        thread.start()
        try:
            for _ in range(times // 2):
                fleet.run("move", "100..200", "--to", "b")
                fleet.run("rollback")
        finally:
            done.set()
            thread.join()
        assert not failures

    switch(before, other)
    other.process.signal(signal.SIGSTOP)
    switch(frozen, steady)
    other.process.kill()
    acknowledged, stored = two.stop(check=False)
    assert 0 < acknowledged <= stored <= acknowledged + CLIENTS
    again = Proxy(fleet)
    three = Pgbench(fleet, again, "three", "extended", "READ COMMITTED")
    switch(after, again)
    for pgbench in one, three:
        acknowledged, stored = pgbench.stop()
        assert acknowledged == stored > 0
    assert fleet.json("status")["version"] == 1 + before + frozen + after


def test_a_proxy_that_thaws_gives_no_stale_answer(fleet):
    fleet.set(router_lease="1s", wait_limit="60s")
    proxy = Proxy(fleet)
    reader, writer, counter, holder = (Wire(proxy) for _ in range(4))
    holder.ask(query("BEGIN; UPDATE t SET v = 'lost' WHERE k = 151"))
    proxy.process.signal(signal.SIGSTOP)
    fleet.run("move", "100..200", "--to", "b")
    fleet["b"].sql("INSERT INTO t VALUES (150, 6, 'new'), (150, 7, 'new')")
    reader.send(query("SELECT FROM t WHERE k = 150 AND id = 6"))
    writer.send(query("UPDATE t SET v = 'newer' WHERE k = 150 AND id = 7"))
    counter.send(query("SELECT FROM t WHERE id = 6"))
    proxy.process.thaw()
    assert ("C", b"SELECT 1\0") in reader.read() and ("C", b"SELECT 1\0") in counter.read()
    assert ("C", b"UPDATE 1\0") in writer.read()
    assert ("C", b"COMMIT\0") not in holder.ask(query("COMMIT"))


def test_an_unguarded_answer_is_checked_when_it_arrives(fleet, proxy):
    reader, writer, other = (Wire(proxy) for _ in range(3))
    for sql in "BEGIN; SELECT FROM t WHERE k = 1", "COMMIT":
        for wire in reader, writer:
            wire.ask(query(sql))
    backends = [pid for pid, in fleet["a"].sql(
        "SELECT pid FROM pg_stat_activity WHERE application_name = 'ballast proxy'"
        " AND datname = current_database()")]
    try:
        for pid in backends:
            os.kill(pid, signal.SIGSTOP)
        # Both are on their way to the old owner before the move begins.
        reader.send(query("SELECT FROM t WHERE k = 150 AND id = 6"))
        writer.send(query("DELETE FROM t WHERE k = 150 AND id = 7"))
        other.ask(query("SELECT FROM t WHERE k = 250"))
        fleet.run("move", "100..200", "--to", "b")
        fleet["b"].sql("INSERT INTO t VALUES (150, 6), (150, 7)")
    finally:
        for pid in backends:
            os.kill(pid, signal.SIGCONT)
    assert ("C", b"SELECT 1\0") in reader.read()
    assert ("C", b"DELETE 1\0") in writer.read()


def test_an_idle_transaction_outlasts_the_silence_limit(fleet):
    fleet.set(router_lease="2s")
    with Proxy(fleet).connect() as client:
        client.execute("BEGIN; DELETE FROM t WHERE k = 1")
        wait_until(lambda: fleet["a"].value(
            "SELECT now() - xact_start > '5s' FROM pg_stat_activity WHERE backend_xid IS NOT NULL"
            " AND datname = current_database()") is not False)
        client.execute("COMMIT")
    assert fleet["a"].value("SELECT count(*) FROM t WHERE k = 1") == 0


def test_it_serves_with_the_catalog_down(lab):
    catalog = lab.database(lab.server())
    fleet = lab.standard_fleet(catalog=catalog)
    fleet.set(double_read_window="0", router_lease="1s")
    proxy = Proxy(fleet)
    catalog.server.crash()
    proxy.process.wait_for("serving map version 1")
    last_query = ("SELECT string_agg(query, ' ') FROM pg_stat_activity"
                  " WHERE application_name = 'ballast proxy' AND datname = current_database()")
    with proxy.connect(prepare_threshold=None) as client:
        def guarded():
            assert client.execute("UPDATE t SET v = 'x' WHERE k = 150").rowcount == 5
            return "ballast.guard" in fleet["a"].value(last_query)

        wait_until(guarded, "the lease to run out")
        assert client.execute("SELECT count(*) FROM t").fetchone() == (1500,)
        catalog.server.start()
        wait_until(lambda: not guarded(), "a new lease")
        fleet.run("move", "100..200", "--to", "b")
        assert client.execute("DELETE FROM t WHERE k = 150 AND v = 'x'").rowcount == 5
    assert fleet["b"].value("SELECT count(*) FROM t WHERE k = 150") == 0


def test_reads_on_a_moving_slice_are_sampled(fleet):
    fleet.run("move", "100..200", "--to", "b", "--hold")
    with Proxy(fleet).connect() as client:
        for key in range(300):
            client.execute("SELECT FROM t WHERE k = %s", [key])
    wait_until(lambda: fleet.catalog.sql("SELECT key FROM ballast.sampled_key ORDER BY 1")
               == [("100",), ("150",)])


def test_a_key_that_a_statement_computes_meets_the_fence(fleet, proxy):
    before = owned_rows(fleet)
    with proxy.connect() as client, pytest.raises(psycopg.Error, match="not own key 1001"):
        client.execute("UPDATE t SET k = k + 1000 WHERE k = 1")
    assert owned_rows(fleet) == before
