"""Applications that route for themselves: the library, the examples and the exported map."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest

from harness import BALLAST, Process, free_port, stray_rows, wait_until
from tests.integration.router.node import EXAMPLES, node_command


@contextlib.contextmanager
def conversation(*command):
    """Gives a function that sends the program a key, and returns its answer."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as app:
        def ask(key):
            print(key, file=app.stdin, flush=True)
            return app.stdout.readline().strip()

        ask.process = app
        try:
            yield ask
        finally:
            app.send_signal(signal.SIGCONT)
    assert app.returncode == 0


def routers(fleet):
    return fleet.catalog.sql("SELECT name, version FROM ballast.router ORDER BY 1")


def uri(database):
    return f"postgres://ballast@127.0.0.1:{database.server.port}/{database.name}"


def test_the_c_library_follows_moves_even_when_frozen(fleet, tmp_path):
    fleet.set(double_read_window="0", router_lease="1s", routers="append")
    fleet.everywhere("GRANT ALL ON t TO app")
    subprocess.run(["cc", "-Wall", "-Werror", EXAMPLES / "c" / "append.c",
                    *os.environ.get("CFLAGS", "").split(), "-o", tmp_path / "append",
                    f"-I{EXAMPLES.parent}/src/router", "-I/usr/include/postgresql",
                    f"-L{BALLAST.parent}", f"-Wl,-rpath,{BALLAST.parent}", "-lballast", "-lpq"],
                   check=True)
    with conversation(tmp_path / "append", fleet.catalog.url, "user=app") as ask:
        assert [ask(150), ask(250), ask(999), ask("x")] == [
            "a 6", "b 6", "failed: 25P02", "failed:"]
        assert "append" in fleet.run("status").stdout
        fleet.run("move", "100..200", "--to", "b")
        assert ask(150) == "b 7"
        fleet.set(routers="")
        ask.process.send_signal(signal.SIGSTOP)
        fleet.run("rollback")
        ask.process.send_signal(signal.SIGCONT)
        assert ask(150) == "a 8"
    assert routers(fleet) == []


def test_the_python_and_node_examples_follow_a_move(fleet):
    exported = fleet.folder / "map.json"
    exporter = fleet.spawn("map", "export", "--out", exported, "--follow")
    exporter.wait_for("version 1")
    with conversation(sys.executable, EXAMPLES / "python" / "own_routing.py", fleet.catalog.url,
                      exported) as python, \
            conversation(*node_command("own-routing.js"), uri(fleet.catalog),
                         *(f"{name}={uri(shard)}" for name, shard in fleet.shards.items())) as node:
        assert [python(150), node(150), python(250), node(250)] == ["a 5", "a 5", "b 5", "b 5"]
        fleet.run("move", "100..200", "--to", "b")
        fleet["b"].sql("INSERT INTO t VALUES (150, 6)")
        wait_until(lambda: routers(fleet) == [("node", 2), ("python", 1)])
        held = fleet.run("cleanup", "--grace", "0", check=False)
        assert 'router "python"' in held.stdout + held.stderr and stray_rows(fleet)
        assert [python(150), node(150)] == ["b 6", "b 6"]
    fleet.run("cleanup", "--grace", "0")
    assert not stray_rows(fleet)
    exporter.signal(signal.SIGTERM)
    exporter.wait()


def test_a_retired_router_can_be_forgotten(fleet):
    fleet.catalog.as_user("app").sql("SELECT ballast.acknowledge('old', 1)")
    fleet.run("move", "100..200", "--to", "b")
    assert "--yes" in fleet.fails("router", "forget", "old", yes=False)
    assert [fleet.json("router", "forget", "old")["forgotten"] for _ in range(2)] == [1, 0]
    fleet.run("cleanup", "--grace", "0")
    assert not stray_rows(fleet)


def test_the_exported_map_holds_no_password(lab):
    fleet = lab.fleet("a")
    fleet.everywhere("CREATE TABLE t (k bigint PRIMARY KEY)")
    fleet.init({"t": "k"}, {"a": [".."]},
               extra={"a": {"url": fleet["a"].url + " password=hunter2"}})
    printed = fleet.run("map", "export").stdout
    assert json.loads(printed)["ranges"] == [{"range": "..", "shard": "a"}]
    assert "hunter2" not in printed + fleet.fails(
        "map", "export", "--redis", f"redis://:hunter2@127.0.0.1:{free_port()}")


class Redis:
    def __init__(self):
        self.port = free_port()
        self.option = "--redis", f"redis://:p%40ss@127.0.0.1:{self.port}/2"
        self.command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port),
                        "--requirepass", "p@ss", "--save", ""]
        self.client = ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), "-a", "p@ss",
                       "-n", "2"]
        self.get, self.put, self.ready = ["get"], ["set"], "Ready to accept"


class Etcd:
    def __init__(self):
        url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.option = "--etcd", url
        self.command = ["etcd", "--listen-client-urls", url, "--advertise-client-urls", url,
                        "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
                        "--initial-cluster", f"default={peer}", "--data-dir", "etcd"]
        self.client = ["etcdctl", "--endpoints", url, "--command-timeout=60s"]
        self.get, self.put, self.ready = ["get", "--print-value-only"], ["put"], "serving insecure"


@pytest.mark.parametrize("kind", [Redis, Etcd])
def test_export_follows_the_map_into_a_store(fleet, kind):
    store = kind()

    def start():
        fleet.processes.append(Process(store.command, fleet.env, fleet.folder))
        fleet.processes[-1].wait_for(store.ready)
        return fleet.processes[-1]

    def client(*words):
        return subprocess.run([*store.client, *words], env=fleet.env, capture_output=True,
                              text=True, check=True).stdout

    server = start()
    exporter = fleet.spawn("map", "export", *store.option, "--follow")
    exporter.wait_for("version 1")
    assert json.loads(client(*store.get, "ballast/map")) == fleet.json("map", "export")
    server.kill()
    fleet.run("move", "--key", "7", "--to", "b")
    exporter.wait_for("trying again")
    start()
    exporter.wait_for("version 2")
    assert json.loads(client(*store.get, "ballast/map"))["pins"] == {"7": "b"}

    client(*store.put, "ballast/map/version", f"{9:020}")
    assert "version 9" in fleet.fails("map", "export", *store.option)
