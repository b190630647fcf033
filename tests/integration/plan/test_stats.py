"""What `stats` says of a fleet, against plain counts."""

import pytest

from harness import STANDARD_TABLE, Writers


def measure(fleet, window=0):
    stats = fleet.json("stats", "--window", window)
    return stats, {shard["name"]: shard for shard in stats["shards"]}


def test_small_tables_are_exact_and_only_owned_rows_count(fleet):
    _, before = measure(fleet)
    fleet.run("move", "100..200", "--to", "b")
    fleet.run("move", "--key", 7, "--to", "b")
    stats, shards = measure(fleet)
    assert [(shard["rows"], shard["foreign_rows"], shard["exact"], shard["error_bytes"])
            for shard in shards.values()] == [(495, 505, True, 0), (1005, 0, True, 0)]
    assert [(span["range"], span["shard"], span["rows"]) for span in stats["ranges"]] == [
        ("..100", "a", 495), ("100..200", "b", 500), ("200..", "b", 500)]
    assert [(key["key"], key["shard"], key["rows"]) for key in stats["keys"]
            if key["pinned"]] == [("7", "b", 5)]
    assert shards["a"]["bytes"] + shards["a"]["foreign_bytes"] == before["a"]["bytes"]
    assert fleet.catalog.value("SELECT count(DISTINCT measurement) FROM ballast.range_history") == 2


def test_writes_are_counted_where_they_go(fleet):
    with Writers(fleet, keys=range(200, 300)):
        _, shards = measure(fleet, "2s")
    assert shards["a"]["writes_per_s"] == 0 < shards["b"]["writes_per_s"]


MISLEADING = {
    "never analysed": f"""{STANDARD_TABLE};
        INSERT INTO t SELECT n / 400, n, repeat('x', n % 600) FROM generate_series(0, 39999) n""",
    "bloated": f"""{STANDARD_TABLE};
        INSERT INTO t SELECT n % 100, n, repeat('x', 300) FROM generate_series(0, 39999) n;
        DELETE FROM t WHERE id < 25000 OR id % 3 = 0""",
    "mostly toast": f"""{STANDARD_TABLE}; ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
        INSERT INTO t SELECT n % 100, n, repeat('x', 50000) FROM generate_series(0, 199) n""",
    "partitioned": """CREATE TABLE t (k bigint, id bigint, v text, PRIMARY KEY (k, id))
        PARTITION BY LIST (id);
        DO $$ BEGIN FOR n IN 1..1000 LOOP
          EXECUTE format('CREATE TABLE t%s PARTITION OF t FOR VALUES IN (%1$s)', n);
        END LOOP; END $$;
        INSERT INTO t SELECT k, id, 'x' FROM generate_series(1, 9) k, generate_series(1, 990) id""",
}


@pytest.mark.parametrize("kind", MISLEADING)
def test_b40_misleading_tables_fall_within_the_stated_error(lab, kind):
    fleet = lab.fleet("a")
    fleet["a"].sql(MISLEADING[kind])
    fleet.init({"t": "k"}, {"a": [".."]})
    exact = measure(fleet)[1]["a"]
    count, values = fleet["a"].sql("SELECT count(*), sum(length(v)) FROM t")[0]
    assert exact["exact"] and exact["rows"] == count
    assert values + 40 * count < exact["bytes"] < values + 100 * count

    fleet.set(stats_sample="1MB")
    sampled = measure(fleet)[1]["a"]
    assert sampled["exact"] == (kind in ("mostly toast", "partitioned"))
    assert abs(sampled["bytes"] - exact["bytes"]) <= sampled["error_bytes"] < exact["bytes"] / 10


def test_b40_an_unreachable_shard_is_named_and_not_taken_for_empty(fleet):
    measure(fleet)
    fleet["b"].server.admin.sql(f"ALTER DATABASE {fleet['b'].name} ALLOW_CONNECTIONS false")
    for command in "stats", "plan", "apply":
        assert 'shard "b"' in fleet.fails(command)


def test_a_plan_measures_again_only_when_it_must(fleet):
    def measurements():
        return fleet.catalog.value("SELECT max(id) FROM ballast.measurement")

    for shard in fleet.shards.values():
        shard.sql("SELECT pg_stat_force_next_flush()")
    total = fleet.json("plan")["total_bytes"]
    fleet.run("plan")
    assert measurements() == 1
    fleet["b"].sql("INSERT INTO t SELECT 250, id, '' FROM generate_series(10, 999) id")
    assert fleet.json("plan")["total_bytes"] > total
    fleet.run("split", 50)
    fleet.run("plan")
    fleet.set(stats_max_age=0)
    fleet.run("plan")
    assert measurements() == 4


def spans(fleet):
    return [(span["range"], span["rows"]) for span in measure(fleet)[0]["ranges"]]


def test_split_and_merge_move_no_data_and_can_be_repeated(fleet):
    for command in ("split", "..200"), ("split", 250), ("merge", "100..200", "..100"):
        assert fleet.json(*command)["added"]
        assert not fleet.json(*command)["added"]
        if command == ("split", 250):
            assert spans(fleet) == [("..100", 500), ("100..200", 500), ("200..250", 250),
                                    ("250..", 250)]
    assert 'shards "a" and "b" both own' in fleet.fails("merge", "150..250")
    assert "not a range of the map" in fleet.fails("split", "10..20")
    assert fleet.json("merge", "--all") == {"version": 5, "removed": ["200..250", "250.."],
                                            "added": ["200.."]}


def test_the_dynamic_and_proportional_placements_split_and_merge(fleet):
    assert "no range was named" in fleet.fails("split")
    fleet.set(placement="dynamic", split_size=measure(fleet)[1]["b"]["bytes"] * 6 // 10)
    fleet.run("split")
    assert [rows for _, rows in spans(fleet)] == [250] * 6
    fleet["a"].sql("DELETE FROM t WHERE k < 100")
    fleet.set(stats_max_age=0)
    fleet.run("merge")
    assert [rows for _, rows in spans(fleet)] == [0, 250, 250, 250, 250]

    fleet.set(placement="proportional", partitions_per_shard=4)
    fleet["b"].sql("DELETE FROM t WHERE k = 299")
    fleet.run("apply")
    assert [span["shard"] for span in measure(fleet)[0]["ranges"]] == [*"aaaabbbb"]
