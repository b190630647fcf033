"""Moves between servers of other versions, WAL levels and ways of logging in."""

import subprocess

import pytest

from harness import Database, Writers
from tests.integration.move.support import CLEANUP, MOVE, ROLLBACK, assert_tidy, held, recorded


def there_and_back(fleet):
    fleet.set(chunk_size="16kB")
    with Writers(fleet, range(90, 210), rate=400) as writers:
        fleet.run(*MOVE)
        assert fleet.owner(150) == "b" and recorded(fleet, "rows_repaired") == 0
        writers.wait_for(30)
        fleet.run(*ROLLBACK)
        fleet.run(*CLEANUP)
    assert fleet.owner(150) == "a"
    assert_tidy(fleet)


@pytest.mark.parametrize("source, target", [(15, 18), (18, 15), (18, 18)])
def test_between_versions(lab, source, target):
    there_and_back(lab.standard_fleet(a=lab.database(lab.shared_server(0, source)),
                                      b=lab.database(lab.shared_server(1, target))))


@pytest.mark.parametrize("version, settings", [
    (15, {"wal_level": "replica"}), (18, {"wal_level": "minimal", "max_wal_senders": 0})])
def test_trigger_capture_where_the_wal_is_not_logical(lab, version, settings):
    there_and_back(lab.standard_fleet(version=version, settings=settings, private=True))


def test_trigger_capture_works_for_a_role_without_privileges(fleet):
    fleet.set(capture="triggers")
    fleet.everywhere("GRANT ALL ON t TO app")
    fleet.run(*MOVE, "--hold")
    assert not fleet["a"].sql("SELECT FROM pg_replication_slots")
    fleet["a"].as_user("app").sql("SET search_path = '';"
                                  "UPDATE public.t SET v = 'app' WHERE k = 150")
    fleet.run("cutover")
    assert fleet["b"].sql("SELECT DISTINCT v FROM t WHERE k = 150") == [("app",)]


def test_shards_and_catalog_on_one_server(lab):
    there_and_back(lab.standard_fleet(a=lab.database(), b=lab.database(), catalog=lab.database()))


def test_tls_and_scram(lab, tmp_path):
    key, certificate, passwords = (tmp_path / name for name in ("key", "certificate", "pgpass"))
    subprocess.run(["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:prime256v1", "-subj", "/CN=127.0.0.1", "-keyout", key,
                    "-out", certificate], check=True, capture_output=True)
    passwords.write_text("*:*:*:ballast:sécret\n")
    passwords.chmod(0o600)
    shards = {}
    for name in "a", "b":
        server = lab.server()
        server.admin.sql("ALTER ROLE ballast PASSWORD 'sécret'")
        server.write_file("server.key", key.read_text())
        server.write_file("server.crt", certificate.read_text())
        server.write_file("pg_hba.conf", "hostssl all ballast 127.0.0.1/32 scram-sha-256\n"
                                         "hostnossl all postgres 127.0.0.1/32 trust\n")
        server.configure({"ssl": "on"})
        shards[name] = Database(server, lab.database(server).name, options=(
            f"sslmode=verify-full sslrootcert={certificate} channel_binding=require "
            f"passfile={passwords}"))
    fleet = lab.standard_fleet(**shards)
    there_and_back(fleet)
    assert not any("sécret" in process.stdout + process.stderr for process in fleet.processes)


def test_a_queue_with_no_worker_stops_growing_and_the_gap_is_repaired(fleet):
    fleet.set(capture="triggers", wal_budget="64kB")
    with held(fleet, repairs=True):
        fleet["a"].sql("INSERT INTO t SELECT 150, id, 'v' FROM generate_series(10, 2000) id")
        assert 0 < fleet["a"].value("SELECT pg_relation_size('ballast.queue_1')") < 100_000
