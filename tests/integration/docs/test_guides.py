"""Types the guides' commands into a shell. Other guides are followed beside their subject."""

import json

from harness import STANDARD_TABLE, Writers, free_port, leftovers, owned_rows, rows, stray_rows
from harness.guide import Guide


def test_a_first_rebalance_evens_out_the_fleet_under_writers(lab):
    fleet = lab.fleet("a", "b", "c")
    for name, first, last in ("a", 0, 239), ("b", 240, 299):
        fleet[name].sql(f"""{STANDARD_TABLE}; INSERT INTO t SELECT k, id, 'v'
            FROM generate_series({first}, {last}) k, generate_series(1, 50) id""")
    port = free_port()
    guide = Guide("first-rebalance.md", fleet, {"6432": port, '"app"': '"ballast"'})
    guide.run("1. Describe the fleet", "2. Adopt it", "3. Let the application follow the map")
    fleet.set(double_read_window="0", max_rate="unlimited")
    guide.run("4. Add a shard, and plan")
    proxy = f"host=127.0.0.1 port={port} user=ballast password=secret"
    with Writers(fleet, rate=20, via=proxy) as writers:
        guide.run("5. Move", "6. Clean up")
        writers.wait_for(5)

    assert all(4400 < rows(shard).total() < 5700 for shard in fleet.shards.values())
    assert not stray_rows(fleet) and not leftovers(fleet)


def test_adopting_and_changing_a_fleet(lab):
    fleet = lab.fleet("a", "b", "c")
    for name, residue in ("a", 0), ("b", 1):
        fleet[name].sql(f"""{STANDARD_TABLE}; INSERT INTO t
            SELECT k, 1 FROM generate_series({residue}, 999, 2) k""")
    before = rows(fleet["a"]) + rows(fleet["b"])
    Guide("adopting.md", fleet).run("Adopting a fleet")
    assert (fleet.owner(10), fleet.owner(11)) == ("a", "b")

    guide = Guide("fleet.md", fleet, {'"host=db3 dbname=app user=ballast"': "service=c",
                                      '"host=db1-standby dbname=app user=ballast"': "service=a"})
    guide.run("Adding a shard")
    assert "c" in [shard["name"] for shard in fleet.json("shard", "list")["shards"]]
    guide.run("Removing a shard", "After a failover")
    assert "c" not in [shard["name"] for shard in fleet.json("shard", "list")["shards"]]
    assert owned_rows(fleet) == before


def test_moving_and_planning(lab):
    fleet = lab.standard_fleet(names=("a", "b", "c", "d"))
    before = owned_rows(fleet)
    fleet.set(max_rate="unlimited")
    moving = Guide("moving.md", fleet, {"0..64 128..192": "0..8", "--key 42": "--key 9"})
    moving.run("Moving data")
    assert (fleet.owner(1), fleet.owner(9)) == ("b", "c") and rows(fleet["d"])

    fleet.run("cleanup", "--grace", "0")
    (fleet.folder / "sizes.csv").write_text("vnode_id,shard_id,bytes_used\n" + "".join(
        f"{node},{node % 3},1000\n" for node in range(30)))
    Guide("planning.md", fleet).run("Planning", "Planning from a file")
    assert {fleet.owner(key) for key in range(0, 300, 7)} == {"a", "b"}
    assert owned_rows(fleet) == before


def test_serving_and_routing(fleet):
    stores = " --redis redis://127.0.0.1 --etcd http://127.0.0.1:2379"
    Guide("routing.md", fleet, {stores: ""}).run("Exporting the map")
    assert json.loads((fleet.folder / "map.json").read_text())["shards"] == ["a", "b"]
    Guide("proxy.md", fleet, {"6432": free_port()}).run("The proxy")
    assert [router["name"] for router in fleet.json("status")["routers"]] == ["proxy"]
    printed = Guide("serve.md", fleet, {
        "ballast serve   ": "ballast serve --listen 127.0.0.1:0"}).run("ballast serve")
    assert "Dashboard: http://127.0.0.1:" in printed
    assert fleet.json("config", "show")["settings"]["autopilot"]["value"] == "on"


def test_salting_a_key(fleet):
    before = owned_rows(fleet)
    Guide("hot-keys.md", fleet, {"--ways 4": "--ways 2"}).run("Salting a key")
    assert [(move["from"], move["to"]) for move in fleet.json("status")["moves"]] == [
        ("a", "b"), ("b", "a")]
    assert owned_rows(fleet) == before


def test_steering_the_throttle(fleet):
    before = owned_rows(fleet)
    page = Guide("throttle.md", fleet, {"0..64 --to b": "0..64 --to b --hold", " 3": " 1"})
    page.run("The throttle")
    assert fleet.owner(1) == "b" and owned_rows(fleet) == before
    assert fleet.catalog.value("SELECT max_rate FROM ballast.move") == "50000rows"
    assert "Sat-Sun" in fleet.json("config", "show")["settings"]["move_windows"]["value"]


def test_moving_a_range_of_time(lab):
    fleet = lab.fleet("a", "archive")
    fleet.everywhere("CREATE TABLE t (k timestamptz PRIMARY KEY)")
    fleet["a"].sql("INSERT INTO t SELECT generate_series('2022-01-01 00:00Z'::timestamptz,"
                   " '2024-12-31 00:00Z', '24 hours')")
    fleet.init({"t": "k"}, {"a": [".."]}, shards=("a", "archive"))
    Guide("keys.md", fleet).run("Ranges of time")
    assert rows(fleet["archive"]) == rows(fleet["a"], where="extract(year FROM k) = 2023")
    assert rows(fleet["archive"]).total() == 365
