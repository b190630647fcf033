"""A key that is spread over shards by a second column."""

import threading

import psycopg
import pytest

from tests.integration.proxy.wire import COPY_DONE, SYNC, Wire, copy_data, query, run, same_replies


def test_a_salted_key_is_routed_by_both_columns(fleet, proxy, whole):
    fleet.run("salt", 150, "--by", "id", "--ways", 2)
    wires = Wire(proxy), Wire(whole)
    same_replies(
        *wires, *(run("INSERT INTO t VALUES ($1, $2, 'x')", 150, n) + SYNC for n in range(10, 20)),
        *(query(f"UPDATE t SET v = 'y' WHERE k = 150 AND id = '0{n}'") for n in range(1, 15)),
        (query("COPY t FROM STDIN"), "G"),
        copy_data("".join(f"150\t{n}\tz\n" for n in range(20, 30))) + COPY_DONE,
        *(run("SELECT DISTINCT v FROM t WHERE k = 150 AND id = $1", n) + SYNC for n in range(30)),
        query("SELECT * FROM t WHERE k = 150 ORDER BY id"), query("SELECT count(*) FROM t"))
    assert 0 < fleet["b"].value("SELECT count(*) FROM t WHERE k = 150 AND id >= 10") < 20
    with proxy.connect() as client:
        for sql in ("DELETE FROM t WHERE k = 150", "SELECT k, count(*) FROM t GROUP BY k",
                    "SELECT count(*) FROM t JOIN t u USING (k) WHERE k = 150"):
            with pytest.raises(psycopg.NotSupportedError, match="salted"):
                client.execute(sql)
    assert fleet.json("map", "export")["salts"]["150"]["column"] == "id"


def test_salt_and_unsalt_under_traffic(fleet, proxy):
    done, failures = threading.Event(), []

    def write_and_count():
        try:
            with proxy.connect() as client:
                for n in range(6, 10**9):
                    client.execute("INSERT INTO t VALUES (150, %s)", [n])
                    assert client.execute("SELECT count(*) FROM t WHERE k = 150").fetchone() == (n,)
                    if done.wait(0.005):
                        return
        except Exception as failure:
            failures.append(failure)

    thread = threading.Thread(target=write_and_count)
    thread.start()
    try:
        fleet.run("salt", 150, "--by", "id", "--ways", 2)
        fleet.run("unsalt", 150)
    finally:
        done.set()
        thread.join()
    assert not failures
