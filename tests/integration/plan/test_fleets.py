"""Whole changes of a fleet, under traffic."""

import random
import subprocess
import threading
from collections import Counter

import psycopg

from harness import STANDARD_TABLE, Writers, leftovers, stray_rows, wait_until


class Teller(threading.Thread):
    """pgbench's update of an account, sent where the map says."""

    def __init__(self, fleet, accounts):
        super().__init__(daemon=True)
        self.fleet, self.accounts = fleet, accounts
        self.ledger, self.shards = Counter(), Counter()
        self.stopping = threading.Event()
        self.failure = None

    def run(self):
        chance = random.Random(1)
        connections = {name: shard.connect() for name, shard in self.fleet.shards.items()}
        try:
            while not self.stopping.wait(0.003):
                self.deposit(connections, chance.randint(1, self.accounts), chance.randint(1, 999))
        except Exception as error:
            self.failure = error

    def deposit(self, connections, account, amount):
        owner, = connections["a"].execute("SELECT ballast.locate(%s)", [account]).fetchone()
        try:
            connections[owner].execute(
                f"SELECT ballast.guard({account}); UPDATE pgbench_accounts "
                f"SET abalance = abalance + {amount} WHERE aid = {account}")
        except psycopg.Error as error:
            if error.sqlstate != "BA001":
                raise
        else:
            self.ledger[account] += amount
            self.shards[owner] += 1


def test_pgbench_sharded_mod_4_gains_a_fifth_shard(lab):
    accounts = 100_000
    fleet = lab.fleet(*"abcde")
    for remainder, name in enumerate("abcd"):
        shard = fleet[name]
        subprocess.run([shard.server.bin / "pgbench", "-iq", "-I", "dtp", shard.url], check=True,
                       capture_output=True)
        shard.sql(f"INSERT INTO pgbench_accounts SELECT aid, 1, 0, '' "
                  f"FROM generate_series(1, {accounts}) aid WHERE mod(aid, 4) = {remainder}")
    fleet.init({"pgbench_accounts": "aid"}, key={"hash": "none", "buckets": 1024}, shards="abcd",
               placement="modulo", ignore=["pgbench_history"])
    fleet.run("shard", "add", "e", fleet["e"].url)
    teller = Teller(fleet, accounts)
    teller.start()
    wait_until(lambda: teller.failure or teller.ledger, "a write")
    moves = fleet.json("apply")["moves"]
    fleet.run("cleanup", "--grace", 0)
    wait_until(lambda: teller.failure or teller.shards["e"] >= 10, "writes on the new shard")
    teller.stopping.set()
    teller.join()
    assert not teller.failure

    assert sorted((move["from"], move["to"]) for move in moves) == [(name, "e") for name in "abcd"]
    held = {name: dict(shard.sql("SELECT aid, abalance FROM pgbench_accounts"))
            for name, shard in fleet.shards.items()}
    assert 0.18 * accounts <= len(held["e"]) <= 0.2 * accounts
    assert all(len(rows) <= 0.22 * accounts for rows in held.values())
    owners = fleet.owners(range(1, accounts + 1))
    assert sorted((aid, name, balance) for name in held for aid, balance in held[name].items()) == [
        (aid, owners[str(aid)], teller.ledger[aid]) for aid in range(1, accounts + 1)]


def test_the_founding_case(lab, exhaustive):
    """Eight shards, one at 2.3 times its siblings because of two large accounts."""
    names = [f"s{number}" for number in range(10 if exhaustive else 8)]
    servers = [lab.shared_server(number % 3) for number in range(len(names))]
    fleet = lab.fleet(**{name: lab.database(server) for name, server in zip(names, servers)})
    for number, name in enumerate(names[:8]):
        fleet[name].sql(f"""{STANDARD_TABLE}; INSERT INTO t SELECT k, id, md5(k || ' ' || id)
            FROM generate_series({number * 400}, {number * 400 + 399}) k,
                 generate_series(1, CASE WHEN k IN (100, 300) THEN 6525
                                         WHEN {number} IN (3, 6) THEN 23 ELSE 25 END) id""")
    edges = ["", *range(400, 3200, 400), ""]
    fleet.init({"t": "k"}, {names[at]: [f"{edges[at]}..{edges[at + 1]}"] for at in range(8)})

    def rows(shards):
        return [fleet[name].value("SELECT count(*) FROM t WHERE ballast.owns(k)")
                for name in shards]

    def assert_inside_the_band(shards):
        held = rows(shards)
        assert all(abs(count * len(held) / sum(held) - 1) <= 0.1 for count in held), held
        assert not fleet.json("plan")["moves"]
        fleet.run("cleanup", "--grace", 0)

    with Writers(fleet, keys=range(0, 3200, 7), rate=50) as writers:
        full = fleet.json("stats", "--window", 0)["shards"][0]["bytes"]
        canary, *others = fleet.json("apply", "--from", "s0", "--to", "s3", "--to", "s6",
                                     "--max-bytes", full * 2 // 7, "--canary", full // 100)["moves"]
        assert canary["rows_copied"] <= 250 and canary["version"] == 2
        assert sorted(move["to"] for move in others) == ["s3", "s6"]
        left, one, other = rows(["s0", "s3", "s6"])
        assert abs(left / 23_000 - 5 / 7) < 0.015 and abs(one / other - 1) < 0.05

        fleet.run("cleanup", "--grace", 0)
        fleet.run("apply")
        assert_inside_the_band(names[:8])

        if exhaustive:
            for name in names[8:]:
                fleet.run("shard", "add", name, fleet[name].url)
            fleet.run("apply")
            assert_inside_the_band(names)

        fleet.run("shard", "drain", *names[7:])
        fleet.run("apply")
        assert_inside_the_band(names[:7])
        writers.wait_for(20)
    assert set(rows(names[7:])) == {0} and not stray_rows(fleet) and not leftovers(fleet)
    for name in names[7:]:
        fleet.run("shard", "remove", name)
