"""Keys of several columns."""

import json
import random
import subprocess
import uuid

import psycopg
import pytest

from harness import BALLAST
from harness.proxy import Proxy
from tests.integration.tables.support import (CLEANUP, FAST, PEOPLE, USERS, Tally, bucket_of,
                                              key_of)

KEY = {"hash": "crc32", "buckets": 16}
OWNS = {"a": ["0..8"], "b": ["8..16"]}
TABLES = {"users": ["region", "user_id"]}


def first_owner(*person):
    return "a" if bucket_of(*person) < 8 else "b"


@pytest.fixture
def fleet(lab):
    fleet = lab.fleet("a", "b", "c")
    for name in OWNS:
        fleet[name].sql(USERS)
    fleet.init(TABLES, OWNS, key=KEY)
    return fleet


@pytest.mark.parametrize("version", [15, 18])
def test_cpp_spells_keys_as_postgres_does(lab, version):
    chance = random.Random(1)
    alphabet = [*map(chr, range(1, 48)), "\\", "a", "\x7f", "\x85", "\xa0", "à", "\u2003", "😀"]
    rows = [["".join(chance.choices(alphabet, k=chance.randrange(4))),
             f" {chance.randint(-99, 99):+05}", uuid.UUID(int=chance.getrandbits(128)).hex.upper()]
            for _ in range(2000)]
    rows = [[None if chance.random() < 0.05 else value for value in row] for row in rows]
    spelled = subprocess.run([BALLAST.parent / "key_positions"], text=True, check=True,
                             input=json.dumps({"parts": ["text", "bigint", "uuid"], "rows": rows}),
                             stdout=subprocess.PIPE).stdout
    assert json.loads(spelled) == [key for key, in lab.fleet("a", version=version)["a"].sql(
        "SELECT ROW(r ->> 0, (r ->> 1)::int, (r ->> 2)::uuid)::text FROM json_array_elements(%s) r",
        json.dumps(rows))]


def test_ranges_and_keys_move_under_load(fleet):
    pinned = next(person for person in PEOPLE if person[0] == "new york" and bucket_of(*person) > 7)
    assert fleet.json("locate", f"(new york, 00{pinned[1]})")["position"] == bucket_of(*pinned)
    fleet.set(double_read_window="0")
    with Tally(Proxy(fleet, "--no-heat")) as tally:
        assert fleet.json("hot", "--sample", "0.3s")["keys"][0]["key"] in {
            key_of(*person) for person in PEOPLE}
        fleet.run("shard", "add", "c", fleet["c"].url)
        fleet.run("move", "2..6", "--to", "c", *FAST)
        fleet.run("move", "--key", key_of(*pinned), "--to", "a", *FAST)
        tally.wait_for(200)
    fleet.run(*CLEANUP)
    tally.assert_placed(fleet.shards, lambda *person: (
        "a" if person == pinned else "c" if 2 <= bucket_of(*person) < 6 else first_owner(*person)))
    with pytest.raises(psycopg.Error, match="does not own key"):
        fleet["b"].sql("INSERT INTO users VALUES (%s, %s)", *pinned)
    with pytest.raises(psycopg.Error, match="does not own key"):
        fleet["b"].sql("UPDATE users SET region = %s, user_id = %s WHERE ctid = "
                       "(SELECT min(ctid) FROM users)", *pinned)
    fleet.run("check")
    assert sum(shard["rows"] for shard in fleet.json("stats")["shards"]) == len(tally.counts)
    assert "composite" in fleet.fails("salt", "(eu,1)", "--by", "n", "--ways", "2")


def test_the_proxy_places_copy_rows_lists_and_hints(fleet):
    with Proxy(fleet).connect() as client:
        for people, options in (PEOPLE[::2], ""), (PEOPLE[1::2], "(FORMAT binary)"):
            with client.cursor().copy(f"COPY users (user_id, region) FROM STDIN {options}") as copy:
                copy.set_types(["int4", "text"])
                for person in people:
                    copy.write_row(person[::-1])
        for name in OWNS:
            assert set(fleet[name].sql("SELECT region, user_id FROM users")) == {
                person for person in PEOPLE if first_owner(*person) == name}
        assert client.execute("SELECT count(*) FROM users WHERE region = ANY (%s) AND user_id IN "
                              "(1, '02')", [["eu", "é"]]).fetchall() == [(4,)]
        assert client.execute("/* sharding_key: (eu,3) */ UPDATE users SET n = 1").rowcount == sum(
            first_owner(*person) == first_owner("eu", 3) for person in PEOPLE)
        with pytest.raises(psycopg.errors.FeatureNotSupported, match=r"\(region, user_id\)"):
            client.execute("DELETE FROM users WHERE user_id = 1")


def test_obstacles_consider_every_column(lab):
    fleet = lab.fleet("a", "b")
    fleet.everywhere(f"""{USERS}; CREATE TABLE days (region text, day date);
        CREATE TABLE posts (region text, author int, id int, PRIMARY KEY (region, id),
                            FOREIGN KEY (region, author) REFERENCES users);
        CREATE TABLE likes (user_id int, region text, PRIMARY KEY (region, user_id))""")
    for tables, key, complaint in [({**TABLES, "days": ["region", "day"]}, KEY, "every session"),
                                   ({**TABLES, "posts": "author"}, KEY, "as many shard columns"),
                                   ({"users": ["region", "region"]}, KEY, "each of them once"),
                                   ({**TABLES, "posts": ["id", "region"]}, KEY, "has type"),
                                   (TABLES, {"buckets": 16}, "composite key")]:
        fleet.configure(tables, OWNS, key=key)
        assert complaint in fleet.fails("init")
    fleet.init({**TABLES, "posts": ["region", "author"]}, OWNS, key=KEY)
    for name in OWNS:
        person = next(p for p in PEOPLE if p[0] == "eu" and first_owner(*p) == name)
        fleet[name].sql("INSERT INTO users VALUES (%s, %s)", *person)
        fleet[name].sql("INSERT INTO posts VALUES (%s, %s, 7)", *person)
    found = fleet.fails("check")
    assert "(region, id) = (eu, 7)" in found and "table add likes region,user_id" in found
    assert "foreign key" not in found and "days" not in found
    fleet["b"].sql("UPDATE posts SET id = 8")
    fleet.run("table", "add", "likes", "region,user_id")
    fleet.run("check")
