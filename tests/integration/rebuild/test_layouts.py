"""What repartition makes of its options, and what reclaim gives back."""

from harness import Writers, owned_rows, rows
from harness.guide import Guide
from tests.integration.move.support import FAST, adopt
from tests.integration.rebuild.rebuilding import RECLAIM, assert_no_twins, by_hash, oid, partitions


def repartition(fleet, rule, *more):
    """Runs it twice, since the second time must find nothing to do."""
    command = ("repartition", "t", "--by", rule, *more, *FAST)
    assert [entry["rebuilt"] for entry in fleet.json(*command)["tables"]] == [True, True]
    assert fleet.run(*command).stdout.count("already partitioned") == 2
    assert partitions(fleet["a"]) == partitions(fleet["b"])
    return partitions(fleet["a"])


def test_each_layout_takes_every_row(fleet):
    with Writers(fleet, rate=200) as writers:
        assert repartition(fleet, "RANGE (id)", "--value", 2, "--value", 4) == {
            "t_p0": "FOR VALUES FROM (MINVALUE) TO ('2')",
            "t_p1": "FOR VALUES FROM ('2') TO ('4')", "t_default": "DEFAULT"}
        writers.wait_for(20)
        assert repartition(fleet, "map") == {"t_p0": "FOR VALUES FROM (MINVALUE) TO ('200')",
                                             "t_p1": "FOR VALUES FROM ('200') TO (MAXVALUE)"}
        assert repartition(fleet, "list(id)", "--partitions", 6)["t_p4"] == "FOR VALUES IN ('5')"
        writers.wait_for(20)
        thirds = repartition(fleet, "range(k)", "--partitions", 3)
    for name in thirds:
        assert 400 < sum(rows(shard, name).total() for shard in fleet.shards.values()) < 700
    assert_no_twins(fleet)


def test_rows_without_a_key_and_values_that_need_quoting(lab):
    fleet = adopt(lab.fleet("a", "b"),
                  """CREATE TABLE t (k bigint, id serial, "it's" text);
                     ALTER TABLE t REPLICA IDENTITY FULL""",
                  """INSERT INTO t (k, "it's") SELECT nullif(k, 7), 'o''clock' FROM keys""")
    a = fleet["a"]
    command = ("repartition", "t", "--by", "list(it's)", "--value", "o'clock", "--shard", "a")
    assert 'column "k" identifies its rows and may be NULL' in fleet.fails(*command)
    a.sql("""ALTER TABLE t ADD PRIMARY KEY (id, "it's")""")
    fleet.run(*command, "--hold")
    a.sql("""UPDATE t SET "it's" = 'late' WHERE k IS NULL""")
    before = rows(a)
    fleet.run(*command)
    assert rows(a) == before and a.sql("SELECT k FROM t_default") == [(None,)]


BAD_INPUT = {
    ("t", "--by", "hash k"): 'invalid --by "hash k"',
    ("t", "--by", "hash(k)"): "--partitions N",
    ("t", "--by", "hash(k)", "--partitions", 0): "from 2 to 1024",
    ("t", "--by", "hash(kk)", "--partitions", 2): '"kk"',
    ("t", "--by", "hash(k); DROP TABLE t; --)", "--partitions", 2): "no column",
    ("t", "--by", "hash(v)", "--partitions", 2): 'index "t_pkey"',
    ("t", "--by", "range(k)"): "where to cut",
    ("t", "--by", "range(k)", "--value", 9, "--value", 3): "empty range",
    ("t", "--by", "list(k)", "--value", "x"): "invalid input syntax",
    ("t", "--by", "map", "--partitions", 4): "ballast split",
    ("t", "--by", "map", "--shard", "z"): '"z"',
    ("tt", "--by", "map"): '"tt"',
}


def test_bad_input_changes_nothing(fleet):
    for arguments, complaint in BAD_INPUT.items():
        assert complaint in fleet.fails("repartition", *arguments)
    assert "--yes" in fleet.fails(*by_hash(2), yes=False)
    assert fleet.json("status")["moves"] == [] and partitions(fleet["a"]) == {}
    assert_no_twins(fleet)


def test_reclaim_gives_space_back_if_there_is_room(lab):
    fleet = lab.standard_fleet(rows_per_key=100)
    a = fleet["a"]
    a.sql("DELETE FROM t WHERE id % 10 > 0")
    a.sql("VACUUM t")

    def size():
        return a.value("SELECT pg_total_relation_size('t')")

    def declare(free):
        fleet.catalog.sql("UPDATE ballast.member SET capacity = %s WHERE name = 'a'",
                          a.value("SELECT pg_database_size(current_database())") + free)

    bloated, before = size(), owned_rows(fleet)
    declare(bloated // 20)
    assert 'shard "a" is too full' in fleet.fails(*RECLAIM)
    declare(bloated // 2)
    returned = fleet.json(*RECLAIM)["bytes_returned"]
    assert size() < bloated / 4 and returned == bloated - size()
    assert owned_rows(fleet) == before

    compact = oid(a)
    assert "already compact" in fleet.run(*RECLAIM).stdout and oid(a) == compact


def test_the_guide(lab):
    fleet = lab.fleet("a", "b")
    fleet.everywhere("CREATE TABLE orders (customer_id bigint, placed date, id bigint,"
                     " PRIMARY KEY (customer_id, placed, id))")
    fleet.init({"orders": "customer_id"}, key={"hash": "postgres", "buckets": 64},
               placement="modulo")
    fleet.everywhere("INSERT INTO orders SELECT c, date '2025-06-01' + c, 1"
                     " FROM generate_series(1, 400) c WHERE ballast.owns(c)")
    before = owned_rows(fleet, "orders", "customer_id")
    Guide("repartitioning.md", fleet).run()
    assert owned_rows(fleet, "orders", "customer_id") == before and before.total() == 400
    for name, shard in fleet.shards.items():
        used = [int(leaf[8:]) for leaf in partitions(shard, "orders") if rows(shard, leaf)]
        assert sorted(used) == list(range(name == "b", 16, 2))
    assert_no_twins(fleet)
