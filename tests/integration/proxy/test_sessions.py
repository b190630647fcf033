"""Logging in, settings, limits and shutting down."""

import hashlib
import resource
import signal
import socket
import struct
import subprocess

import psycopg
import pytest

from harness import wait_until
from harness.proxy import Proxy
from tests.integration.proxy.wire import Wire, message, query, text

UNUSUAL = "pa\u0308ß \ufb01x"  # SASLprep changes it.


def value(client, sql):
    return client.execute(sql).fetchone()[0]


@pytest.fixture
def certificate(tmp_path):
    files = tmp_path / "cert.pem", tmp_path / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=127.0.0.1", "-out",
                    files[0], "-keyout", files[1]], check=True, capture_output=True)
    return files


def test_b45_scram_and_tls_on_both_sides(lab, certificate):
    fleet = lab.standard_fleet(private=True)
    fleet.set(double_read_window="0")
    for shard in fleet.shards.values():
        shard.superuser.sql(f"ALTER ROLE app PASSWORD '{UNUSUAL}'; GRANT ALL ON t TO app")
        shard.server.write_file("server.crt", certificate[0].read_text())
        shard.server.write_file("server.key", certificate[1].read_text())
        shard.server.write_file("pg_hba.conf", "hostssl all app 127.0.0.1/32 scram-sha-256\n"
                                "host all ballast,postgres 127.0.0.1/32 trust\n")
        shard.server.configure({"ssl": "on"})
    verifiers = [shard.superuser.value("SELECT rolpassword FROM pg_authid WHERE rolname = 'app'")
                 for shard in fleet.shards.values()]
    assert verifiers[0] != verifiers[1]
    proxy = Proxy(fleet, "--tls-cert", certificate[0], "--tls-key", certificate[1],
                  "--require-tls", users={"app": UNUSUAL})
    login = {"user": "app", "password": UNUSUAL}
    with proxy.connect(**login, channel_binding="require", sslmode="verify-full",
                       sslrootcert=certificate[0]) as client:
        big = "x" * 3_000_000
        client.execute("UPDATE t SET v = %s WHERE k = 150", [big])
        fleet["a"].superuser.sql("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
                                 " WHERE usename = 'app'")
        assert value(client, "SELECT count(*) FROM t WHERE k = 150") == 5
        fleet.run("move", "100..200", "--to", "b")
        assert client.execute("SELECT v, current_user FROM t WHERE k = 150").fetchall() == [
            (big, "app")] * 5
    for wrong, complaint in [({"password": "pass"}, "password authentication failed"),
                             ({"user": "nobody"}, "password authentication failed"),
                             ({"sslmode": "disable"}, "only TLS")]:
        with pytest.raises(psycopg.OperationalError, match=complaint):
            proxy.connect(**{**login, **wrong})

    hashed = Proxy(fleet, users={"app": verifiers[0]})
    with pytest.raises(psycopg.OperationalError, match='shard "." as role "app"'):
        hashed.connect(**login)
    with pytest.raises(psycopg.OperationalError, match="channel binding"):
        hashed.connect(**login, channel_binding="require")
    assert "pa\u0308" not in proxy.process.stderr + hashed.process.stderr


def test_the_auth_file_is_required_and_followed(fleet):
    assert "--auth-file" in fleet.fails("proxy", "--listen", "127.0.0.1:0")
    (fleet.folder / "bad.txt").write_text('"app" "ok"\napp hunter2\n')
    complaint = fleet.fails("proxy", "--listen", "127.0.0.1:0", "--auth-file", "bad.txt")
    assert "line 2" in complaint and "hunter2" not in complaint

    proxy = Proxy(fleet, users={"ballast": ""})
    with pytest.raises(psycopg.OperationalError):
        proxy.connect()
    proxy.write_users({"ballast": "md5" + hashlib.md5(b"secretballast").hexdigest(),
                       "app": 'a""b'})
    wait_until(lambda: can_log_in(proxy, user="app", password='a"b'))
    assert can_log_in(proxy) and not can_log_in(proxy, password="other")


def can_log_in(proxy, **login):
    try:
        proxy.connect(**login).close()
    except psycopg.OperationalError:
        return False
    return True


def test_b46_settings_stay_with_their_client(lab):
    fleet = lab.standard_fleet(private=True)
    fleet.set(double_read_window="0")
    for shard in fleet.shards.values():
        shard.superuser.sql("GRANT app TO ballast; GRANT ALL ON t TO app")
    proxy = Proxy(fleet, "--pool-size", 1)
    state = """SELECT current_user, current_setting('work_mem'), current_setting('timezone'),
        coalesce(current_setting('app.tenant', true), ''), current_setting('search_path'),
        current_setting('lock_timeout'), current_setting('application_name')
        FROM t WHERE k = 150 AND id = 1"""
    with proxy.connect(options="-c lock_timeout=7s", application_name="é'\\") as first, \
            proxy.connect() as second:
        defaults = second.execute(state).fetchone()
        for sql in ["SET work_mem = '9MB'", "SET lock_timeout = 1000", "RESET lock_timeout",
                    "BEGIN", "SET timezone = 'Asia/Tokyo'", "SET ROLE app",
                    "SELECT set_config('app.tenant', 'é''s', false) FROM t WHERE k = 250",
                    "SAVEPOINT s", "SET work_mem = '1MB'", "ROLLBACK TO s",
                    "SET LOCAL search_path = nowhere", "COMMIT",
                    "BEGIN", "SET timezone = 'Asia/Dubai'", "ROLLBACK",
                    "/* shard: a */ DO $$BEGIN SET work_mem = '9MB'; END$$"]:
            first.execute(sql)
        for _ in "before", "after":
            assert second.execute(state).fetchone() == defaults
            assert first.execute(state).fetchone() == (
                "app", "9MB", "Asia/Tokyo", "é's", defaults[4], "7s", "??'\\")
            assert first.info.parameter_status("TimeZone") == "Asia/Tokyo"
            fleet.run("move", "100..200", "--to", "b")
        first.execute("DISCARD ALL")
        assert first.execute(state).fetchone() == (*defaults[:5], "7s", "??'\\")
        assert first.info.parameter_status("TimeZone") == defaults[2]
        first.execute("/* shard: b */ DO $$BEGIN SET work_mem = '5MB'; END$$")
        second.execute("SET client_min_messages = notice")
        assert second.execute(state).fetchone() == defaults
    with pytest.raises(psycopg.OperationalError, match="work_mem"):
        proxy.connect(options="-c work_mem=much")


def test_begin_takes_no_server_and_waiting_for_one_is_bounded(fleet):
    proxy = Proxy(fleet, "--pool-size", 1, "--pool-timeout", "2s")
    with proxy.connect() as idle, proxy.connect() as holder, proxy.connect() as late:
        idle.execute("BEGIN")
        holder.execute("BEGIN; SELECT FROM t WHERE k = 1")
        with pytest.raises(psycopg.errors.TooManyConnections, match='shard "a"'):
            late.execute("SELECT FROM t WHERE k = 1")
        holder.execute("DELETE FROM t WHERE k = 1")
        holder.close()
        assert value(late, "SELECT count(*) FROM t WHERE k = 1") == 5


def test_limits(fleet):
    proxy = Proxy(fleet, "--max-message", "1MB", "--max-clients", 2,
                  "--transaction-idle-timeout", "100ms")
    wires = Wire(proxy), Wire(proxy)
    with pytest.raises(psycopg.OperationalError, match="too many clients"):
        proxy.connect()
    assert wires[0].ask(b"Q" + struct.pack("!I", 2**30)) == [("E", "54000")]
    wires[1].ask(query("BEGIN; DELETE FROM t WHERE k = 1"))
    assert wires[1].read() == [("E", "57P05")]
    assert Wire(proxy).ask(message("?")) == Wire(proxy).ask(message("B", b"x")) == [("E", "08P01")]
    assert Wire(Proxy(fleet, "--idle-timeout", "100ms")).read() == [("E", "57P05")]
    assert fleet["a"].value("SELECT count(*) FROM t WHERE k = 1") == 5


def test_it_holds_5000_idle_clients(fleet):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < 5200:
        pytest.skip("too few open files are allowed")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    proxy = Proxy(fleet, "--trust")
    clients = [socket.create_connection(("127.0.0.1", proxy.port), 60) for _ in range(5000)]
    try:
        for request in message("", struct.pack("!I", 3 << 16) + text("user", "ballast", "")), \
                query("SELECT v FROM t WHERE k = 250 AND id = 1"):
            for client in clients:
                client.sendall(request)
            for client in clients:
                received = b""
                while not received.endswith(message("Z", b"I")):
                    received += client.recv(4096) or pytest.fail(str(received))
                assert b"ERROR" not in received
    finally:
        for client in clients:
            client.close()


def test_sigterm_lets_transactions_finish(fleet, proxy):
    idle = Wire(proxy)
    with proxy.connect() as busy:
        busy.execute("BEGIN; DELETE FROM t WHERE k = 1")
        proxy.process.signal(signal.SIGTERM)
        assert idle.read() == [("E", "57P01")]
        assert not can_log_in(proxy)
        busy.execute("DELETE FROM t WHERE k = 2")
        busy.execute("COMMIT")
        proxy.process.wait()
    assert fleet["a"].value("SELECT count(*) FROM t WHERE k IN (1, 2)") == 0
    assert fleet.catalog.value("SELECT count(*) FROM ballast.router") == 0


def test_a_shard_that_is_down_fails_only_its_own_keys(lab):
    fleet = lab.standard_fleet(private=True)
    proxy = Proxy(fleet)
    with proxy.connect() as client, proxy.connect() as writer:
        writer.execute("BEGIN; DELETE FROM t WHERE k = 1")
        fleet["a"].server.crash()
        with pytest.raises(psycopg.OperationalError):
            writer.execute("COMMIT")
        for sql in "SELECT FROM t WHERE k = 1", "SELECT count(*) FROM t":
            with pytest.raises(psycopg.OperationalError, match='shard "a"'):
                client.execute(sql)
        assert value(client, "SELECT count(*) FROM t WHERE k = 250") == 5
        assert can_log_in(proxy, application_name="new")
        fleet["a"].server.start()
        assert value(client, "SELECT count(*) FROM t WHERE k = 1") == 5
