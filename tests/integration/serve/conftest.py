import json
import shutil
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
TOKEN = "a-token-for-the-tests"


class Served:
    """A running `ballast serve`, and a client of it."""

    def __init__(self, fleet, host="127.0.0.1", token=TOKEN):
        fleet.env.pop("BALLAST_TOKEN", None)
        fleet.env.update({"BALLAST_TOKEN": token} if token else {})
        self.process = fleet.spawn("serve", "--listen", f"{host}:0", "--json")
        self.process.wait_until(lambda: self.process.stdout.endswith("}\n"), "listening")
        printed = json.loads(self.process.stdout)
        self.url = printed["url"].replace(host, "127.0.0.1")
        self.token = printed.get("token", token)

    def request(self, path, method="GET", **headers):
        """Gives the status and the body."""
        request = urllib.request.Request(self.url + path, method=method, headers=headers)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(request) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def post(self, path):
        return self.request(path, "POST", Authorization=f"Bearer {self.token}")

    def state(self):
        return json.loads(self.request("api/state")[1])

    def stages(self):
        return [move["stage"] for move in self.state()["moves"]]

    def metrics(self):
        lines = [line for line in self.request("metrics")[1].splitlines() if line[0] != "#"]
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def wait_until(self, condition, what):
        self.process.wait_until(condition, what)


@pytest.fixture
def serve():
    return Served


@pytest.fixture(scope="session")
def promtool(tmp_path_factory):
    """Debian has it only in the server's package, and installing that would start a server."""
    if found := shutil.which("promtool", path=f"{ROOT / '.tools'}:/usr/local/bin:/usr/bin"):
        return found
    folder = tmp_path_factory.mktemp("prometheus")
    subprocess.run(["apt-get", "download", "-qq", "prometheus"], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder], check=True)
    return folder / "usr" / "bin" / "promtool"
