"""Each key hash is the same in SQL, in C++, and in the library that an application would use."""

import hashlib
import random
import uuid
import zlib

import pytest

from harness import Fleet

CHANCE = random.Random(1)
ALPHABET = "abZ09 -_'\\\"%é߷語\U0001F600"
KEYS = {
    "bigint": [0, 1, -1, 2**31 - 1, -2**31, 2**32, 2**63 - 1, -2**63,
               *(CHANCE.randint(-2**bits, 2**bits) for bits in range(1, 63))],
    "text": ["", "\\x41", *("".join(CHANCE.choices(ALPHABET, k=size)) for size in range(1, 70))],
    "uuid": [uuid.UUID(int=bits) for bits in
             (0, 2**128 - 1, *(CHANCE.getrandbits(128) for _ in range(40)))],
    "timestamp": ["0001-01-01 00:00:00", "1969-12-31 23:59:59.5", "2000-01-01 00:00:00",
                  "2024-02-29 12:34:56.000789", "9999-12-31 23:59:59.999999", "infinity",
                  "-infinity"],
    "timestamptz": ["1969-12-31 23:59:59.5+00", "2024-02-29 12:34:56.789+00", "infinity",
                    "-infinity"],
    "date": ["0001-01-01", "1969-12-31", "2000-01-01", "2024-02-29", "infinity", "-infinity"],
}
SHAPES = [{}, {"buckets": 1024}, {"buckets": 1000}, {"shift": 7}, {"shift": 7, "buckets": 12}]
HASHES = ["none", "postgres", "hashtext", "crc32", "murmur3", "java", "md5", "sha1"]


def fits(hash_name, key_type):
    if key_type in ("text", "uuid"):
        return hash_name != "none"
    return key_type == "bigint" or hash_name in ("none", "postgres")


def adopt(lab, database, key_type, key):
    fleet = Fleet({"a": database})
    lab.fleets.append(fleet)
    database.sql(f"DROP TABLE IF EXISTS t; DROP SCHEMA IF EXISTS ballast CASCADE;"
                 f"CREATE TABLE t (k {key_type} PRIMARY KEY)")
    fleet.init({"t": "k"}, key=key, placement="even")
    return fleet


def in_sql(fleet, key_type, keys):
    return [position for position, in fleet["a"].sql(
        f"SELECT ballast.position_of(key::{key_type}) FROM unnest(%s::text[]) key",
        [None if key is None else str(key) for key in keys])]


def signed(value, bits):
    return (value + 2**(bits - 1)) % 2**bits - 2**(bits - 1)


def java(key):
    if isinstance(key, str):
        data = key.encode("utf-16-be")
        units = [int.from_bytes(data[at:at + 2], "big") for at in range(0, len(data), 2)]
        return signed(sum(unit * 31**power for power, unit in enumerate(reversed(units))), 32)
    bits = (key.int ^ key.int >> 64 if isinstance(key, uuid.UUID) else key) % 2**64
    return signed(bits ^ bits >> 32, 32)


APPLICATION = {
    "crc32": lambda key: zlib.crc32(str(key).encode()),
    "md5": lambda key: int(hashlib.md5(str(key).encode()).hexdigest(), 16),
    "sha1": lambda key: int(hashlib.sha1(str(key).encode()).hexdigest(), 16),
    "java": java,
}


@pytest.mark.parametrize("name", APPLICATION)
def test_a_bucket_is_what_the_application_computes(lab, name):
    database = lab.database()
    for key_type in "bigint", "text", "uuid":
        fleet = adopt(lab, database, key_type, {"hash": name, "buckets": 1000})
        keys = KEYS[key_type]
        assert in_sql(fleet, key_type, keys) == [APPLICATION[name](key) % 1000 for key in keys]


@pytest.mark.parametrize("key_type", KEYS)
def test_postgres_is_the_remainder_of_partition_by_hash(lab, key_type):
    database = lab.database()
    fleet = adopt(lab, database, key_type, {"hash": "postgres", "buckets": 7})
    database.sql(f"CREATE TABLE p (k {key_type}) PARTITION BY HASH (k)")
    for key, bucket in zip(KEYS[key_type], in_sql(fleet, key_type, KEYS[key_type])):
        assert database.value(f"SELECT satisfies_hash_partition('p'::regclass, 7, {bucket}, "
                              f"%s::text::{key_type})", str(key))


def test_an_expression_names_the_key_only_outside_quotes(lab):
    fleet = lab.fleet("a", "b")
    fleet.everywhere('CREATE TABLE t ("the key" text PRIMARY KEY)')
    fleet["a"].sql("INSERT INTO t VALUES ('key'), ('keys')")
    fleet.init({"t": "the key"}, {"a": ["0..3"], "b": ["3..7"]}, key={
        "sql": "length(KEY) - length('key') - length($$key$$) + 3 -- key's", "buckets": 7})
    assert fleet.json("locate", "ab")["position"] == 6
    assert [shard["rows"] for shard in fleet.json("stats", "--window", 0)["shards"]] == [2, 0]
    fleet.run("move", "1..2", "--to", "b")
    assert fleet["b"].sql("SELECT * FROM t") == [("keys",)]


def test_ranges_of_time_are_written_as_dates(lab):
    fleet = lab.fleet("a", "b")
    fleet.everywhere("CREATE TABLE t (at timestamptz PRIMARY KEY)")
    fleet["a"].sql("INSERT INTO t VALUES ('-infinity'), ('2022-12-31 23:59:59.9+00'),"
                   "('2023-01-01 00:00+00'), ('2024-01-01 00:59+01')")
    fleet.init({"t": "at"}, {"a": ["..2024-01-01"], "b": ["2024-01-01.."]})
    fleet.run("move", "2023-01-01..2024-01-01", "--to", "b")
    assert fleet["b"].value("SELECT count(*) FROM t") == 2
    assert fleet.json("locate", "2022-12-31 23:00-02")["shard"] == "b"


@pytest.mark.parametrize("version", [15, 18])
def test_sql_equals_cpp(lab, version, key_positions):
    database = lab.fleet("a", version=version)["a"]
    cases = [(key_type, name, shape) for key_type in KEYS for name in HASHES for shape in SHAPES
             if fits(name, key_type)]
    with database.connect() as connection:
        for key_type, name, shape in cases:
            keys = [str(key) for key in KEYS[key_type]]
            schema, positions = key_positions(key_type, name, shape, keys)
            connection.execute(f"DROP SCHEMA IF EXISTS ballast CASCADE; {schema}")
            found = connection.execute(f"SELECT ballast.position_of(key::{key_type}) "
                                       "FROM unnest(%s::text[]) key", [[*keys, None]]).fetchall()
            assert [position for position, in found] == [*positions, None], (key_type, name, shape)
            plan = connection.execute(f"EXPLAIN (VERBOSE) SELECT ballast.position_of(k) FROM "
                                      f"unnest('{{}}'::{key_type}[]) k").fetchall()
            assert "position_of" not in str(plan), f"{key_type} {name} is not inlined"
