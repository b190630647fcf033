"""Routes by the file that `ballast map export --out map.json --follow` keeps current.

It assumes an integer key with hash = "none"; put your own key function in position().
usage: own_routing.py CATALOG_URL map.json < keys
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import psycopg


class Router:
    def __init__(self, catalog_url: str, map_file: Path) -> None:
        self.catalog_url, self.map_file = catalog_url, map_file
        self.map: dict[str, Any] = {"version": 0}
        self.connections: dict[str, psycopg.Connection[Any]] = {}
        self.reload()

    def reload(self) -> None:
        latest = json.loads(self.map_file.read_text())
        if latest["version"] > self.map["version"]:
            self.map = latest
            # Cleanup keeps the moved rows until this router has the new version.
            with psycopg.connect(self.catalog_url) as catalog:
                catalog.execute("SELECT ballast.acknowledge('python', %s)", [latest["version"]])

    def position(self, key: int) -> int:
        function = self.map["key"]
        position: int = key >> function["shift"]
        buckets: int = function["buckets"]
        return position % buckets if buckets else position

    def owner(self, key: int) -> str:
        for span in self.map["ranges"]:
            end = span["range"].split("..")[1]
            if not end or self.position(key) < int(end):
                return str(self.map["pins"].get(str(key), span["shard"]))
        raise KeyError(key)

    def run(self, key: int, sql: str) -> list[Any]:
        """Runs a statement on the key's owner, wherever a move has just taken it."""
        deadline = time.monotonic() + 20
        while True:
            address = self.map["addresses"][self.owner(key)]
            if address not in self.connections:
                self.connections[address] = psycopg.connect(address, autocommit=True)
            connection = self.connections[address]
            try:
                with connection.transaction():
                    connection.execute("SELECT ballast.guard(%s)", [key])
                    return connection.execute(sql, {"key": key}).fetchall()
            except psycopg.Error as error:
                if error.sqlstate != "BA001" or time.monotonic() > deadline:
                    raise
            time.sleep(0.005)
            self.reload()


if __name__ == "__main__":
    router = Router(sys.argv[1], Path(sys.argv[2]))
    for line in sys.stdin:
        rows = router.run(int(line), "SELECT count(*) FROM t WHERE k = %(key)s")
        print(router.owner(int(line)), rows[0][0], flush=True)
