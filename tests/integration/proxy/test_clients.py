"""Real clients, beside psycopg, which the other tests use."""

import subprocess
from pathlib import Path

import pytest

from harness import postgres_bin, stray_rows
from tests.integration.router.node import node_command

HERE = Path(__file__).parent


def output(*command, stdin=""):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_psql(fleet, proxy):
    printed = output(postgres_bin() / "psql", "-XAt", "-v", "ON_ERROR_STOP=1", proxy.url, stdin=(
        "\\d t\n\\dt+\n\\df\n\\l\n\\copy t from stdin csv\n1,9,one\n250,9,two\n\\.\n"
        "SELECT string_agg(v, '') FROM t WHERE k = 250 AND id = 9;\nSELECT count(*) FROM t;\n"))
    assert "k|bigint" in printed and printed.endswith("COPY 2\ntwo\n1502\n")


@pytest.mark.parametrize("mode", ["simple", "extended", "prepared"])
def test_pgbench(fleet, proxy, tmp_path, mode):
    add = "UPDATE t SET v = v || '+' WHERE k = :k AND id = 1;\n"
    pipeline = ("", "") if mode == "simple" else ("\\startpipeline\n", "\\endpipeline\n")
    script = tmp_path / "script.sql"
    script.write_text(f"\\set k random(0, 299)\n{add}BEGIN;\n{add}SELECT * FROM t WHERE k = :k;\n"
                      f"END;\n{pipeline[0]}{add}{add}{pipeline[1]}")
    printed = output(postgres_bin() / "pgbench", "-n", "-M", mode, "-c4", "-t50", "-f", script,
                     proxy.url)
    assert "processed: 200/200" in printed
    assert sum(shard.value("SELECT sum(length(v) - 32) FROM t")
               for shard in fleet.shards.values()) == 800


def test_jdbc(fleet, proxy):
    assert output("java", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/postgresql.jar",
                  HERE / "JdbcClient.java", str(proxy.port)).split() == [
        "read=1500", "batch=20", "fetched=25", "refused=0A000", "count=1520", "copied=2",
        "cancelled=57014", "columns=3"]
    assert not stray_rows(fleet)


def test_node_postgres(fleet, proxy):
    url = f"postgres://ballast:secret@127.0.0.1:{proxy.port}/fleet"
    assert output(*node_command("through-proxy.js"), url, "1", "250") == "1 6\n250 6\nall 1502\n"
    assert not stray_rows(fleet)
