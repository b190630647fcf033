"""The fleet's commands where one key is spread over shards."""

from dataclasses import replace

from tests.integration.adopt.common import assert_refuses, obstacles

SALT = ("salt", 7, "--by", "id", "--ways", 2)


def test_maps_checks_and_changes_know_of_a_salted_key(lab):
    fleet = lab.standard_fleet(rows_per_key=20, names=("a", "b", "c"))
    fleet.run(*SALT, "--to", "c")
    assert not obstacles(fleet)
    salt = {"column": "id", "shards": ["a", "c"]}
    assert fleet.json("map", "show")["salts"] == {"7": salt}
    assert fleet.json("locate", 7)["salt"] == salt
    assert [(moved["from"], moved["to"], moved["ways"])
            for moved in fleet.json("map", "diff", 1)["moved"]] == [
        ("a", "c", {"key": "7", "numbers": [1]})]
    fleet.run("cleanup", "--grace", "0")
    for shard in "ac":
        row = fleet[shard].value("SELECT min(id) FROM t WHERE k = 7")
        assert fleet.json("locate", 7, "--salt", row)["shard"] == shard
    assert "salted key 7" in fleet.fails("shard", "remove", "c")

    fleet.everywhere("CREATE TABLE u (k bigint PRIMARY KEY, id bigint)")
    assert "u_pkey" in fleet.fails("table", "add", "u")
    fleet.everywhere("DROP TABLE u; CREATE UNIQUE INDEX by_value ON t (k, v)")
    assert all("by_value" in obstacle["problem"] for obstacle in obstacles(fleet))
    assert len(obstacles(fleet)) == 2


def test_a_lagging_standby_gives_up_the_ways_that_left(lab):
    fleet = lab.standard_fleet(rows_per_key=20, a=lab.database(lab.server()),
                               catalog=lab.database())
    successor = replace(fleet["a"], server=lab.standby(fleet["a"].server))
    successor.server.admin.sql("SELECT pg_promote()")
    fleet.run(*SALT)
    fleet["a"].server.crash()
    assert "key 7 way 1" in fleet.run("shard", "replace", "a", successor.url).stdout
    moved = fleet["b"].value("SELECT array_agg(id) FROM t WHERE k = 7")
    assert_refuses(successor, f"DELETE FROM t WHERE k = 7 AND id = {moved[0]}")
    assert successor.sql("DELETE FROM t WHERE k = 7 AND id <> ALL (%s) RETURNING id", moved)
