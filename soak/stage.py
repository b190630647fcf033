"""The fleet that the soak breaks."""

from collections.abc import Mapping
from typing import Any

from harness import STANDARD_TABLE, Database, Fleet, Lab, Server
from harness.dual_writers import VERSIONED, DualWriters

KEYS = 300

# One shard for each way of capturing changes.
SERVERS: Mapping[str, Mapping[str, object]] = {
    "catalog": {},
    "a": {},
    "b": {"max_slot_wal_keep_size": -1},
    "c": {"wal_level": "replica"},
}
SHARDS = list(SERVERS)[1:]
REKEYED = {"x": "b", "y": "c"}  # The shards of a rekey, and whose servers they are on.

SETTINGS = {"chunk_size": "32kB", "claim_lease": "700ms", "double_read_window": "0", "grace": "0"}

PARTITION_KEYS = 50
# Padded, since a partition must have a megabyte to be loaded whole.
PARTITIONED = f"""{STANDARD_TABLE} PARTITION BY RANGE (k); CREATE INDEX ON t (v);
    ALTER TABLE t ADD pad text DEFAULT repeat('x', 1900);""" + "".join(
    f"CREATE TABLE p{low} PARTITION OF t FOR VALUES FROM ({low}) TO ({low + PARTITION_KEYS});"
    for low in range(0, KEYS, PARTITION_KEYS))


def _partitioned_fleet(lab: Lab, **databases: Any) -> Fleet:
    fleet = lab.fleet(*SHARDS, **databases)
    fleet.everywhere(PARTITIONED)
    for name, first, last in ("a", 0, 199), ("b", 200, KEYS - 1):
        fleet[name].sql(f"""INSERT INTO t SELECT k, id, md5(k || ' ' || id)
            FROM generate_series({first}, {last}) k, generate_series(1, 14) id""")
    fleet.init({"t": "k"}, {"a": ["..200"], "b": ["200.."]}, shards=SHARDS)
    return fleet


class Stage:
    """Three shards and a catalog, each on a server of its own with a streaming standby."""

    def __init__(self, lab: Lab, seed: int, version: int, partitioned: bool) -> None:
        self._lab = lab
        # Keeping WAL lets a standby follow across its primary's crashes and checkpoints.
        databases = {name: lab.database(lab.server(version, {"wal_keep_size": "32MB", **settings}))
                     for name, settings in SERVERS.items()}
        self.standbys = {each.server: lab.standby(each.server) for each in databases.values()}
        self.fleet = (_partitioned_fleet(lab, **databases) if partitioned
                      else lab.standard_fleet(rows_per_key=4, names=SHARDS, **databases))
        self.fleet.set(**SETTINGS)
        for name, neighbour in REKEYED.items():
            self.fleet.shards[name] = lab.database(databases[neighbour].server)
            self.fleet[name].sql(STANDARD_TABLE)
        self.fleet.everywhere(VERSIONED)
        self.fleet.configure({"t": "k"}, key={"hash": "postgres", "buckets": 16}, shards=REKEYED,
                             placement="even", file="new.toml")
        self.writers = DualWriters(self.fleet, range(KEYS), rate=60, threads=3, seed=seed)
        self.writers.mirrors = False

    def database(self, name: str) -> Database:
        return self.fleet.catalog if name == "catalog" else self.fleet[name]

    def promote(self, server: Server) -> None:
        server.fail_over(self.standbys[server])
        self.standbys[server] = self._lab.standby(server)
