"""A move loads a partition that lies inside its slice whole, and truncates it afterwards."""

import pytest

from harness import Writers, owned_rows, rows, steps, stray_rows, wait_until
from tests.integration.move import support
from tests.integration.move.support import (
    CLEANUP, MOVE, assert_aborted, assert_tidy, frozen_at, intact, kill_at, recorded, under_load)
from tests.integration.rebuild.rebuilding import assert_no_twins, definitions, oid, partitions

TABLE = "CREATE TABLE t (k bigint, id bigint, v text, pad text, PRIMARY KEY (k, id))"
RANGES = {"low": "FROM (MINVALUE) TO (100)", "one": "FROM (100) TO (150)",
          "two": "FROM (150) TO (200)", "high": "FROM (200) TO (MAXVALUE)"}
PAD = "repeat('x', 1900)"
FILL = f"""INSERT INTO t SELECT k, id, md5(k || ' ' || id), {PAD}
           FROM keys, generate_series(1, 12) id WHERE id < 3 OR k BETWEEN 100 AND 199"""


def schema(bounds=RANGES, key="RANGE (k)"):
    return f"{TABLE} PARTITION BY {key}; CREATE INDEX by_v ON t (v);" + "".join(
        f"CREATE TABLE {name} PARTITION OF t FOR VALUES {bound};" for name, bound in bounds.items())


def adopt(*args, **options):
    fleet = support.adopt(*args, **options)
    fleet.set(whole_leaf_floor="1MB")
    return fleet


def file_of(shard, leaf):
    return shard.value("SELECT pg_relation_filenode(%s)", leaf)


@pytest.mark.parametrize("version", [15, 18])
def test_whole_partitions_are_loaded_bare_and_truncated(lab, version):
    fleet = adopt(lab.fleet("a", "b", version=version), schema() + """
        CREATE INDEX own ON one (id) WHERE id > 3; ALTER TABLE one SET (fillfactor = 90);
        GRANT SELECT ON one TO app; COMMENT ON TABLE one IS 'kept'; CREATE VIEW ones AS TABLE one;
        ALTER TABLE t ADD CHECK (id <> 0) NOT VALID""", FILL)
    a, b = fleet["a"], fleet["b"]
    defined = definitions(b)
    oids = {leaf: oid(b, leaf) for leaf in RANGES}
    files = {leaf: file_of(a, leaf) for leaf in RANGES}
    with under_load(fleet) as writers:
        with frozen_at(fleet, "leaf-indexed") as worker:
            # The parent is free while the leaf is being loaded.
            b.sql("SET lock_timeout = '5s'; UPDATE t SET pad = '' WHERE pad IS NULL AND id < 0")
            writers.wait_for(30)
        worker.wait()
        assert recorded(fleet, "rows_repaired") == 0
    assert [leaf for leaf in RANGES if oid(b, leaf) != oids[leaf]] == ["one", "two"]
    assert [leaf for leaf in RANGES if file_of(a, leaf) != files[leaf]] == ["one", "two"]
    assert definitions(b) == defined
    assert b.value("SELECT relallvisible FROM pg_class WHERE relname = 'two'") > 0
    assert_no_twins(fleet)


def test_small_partitions_are_copied_row_by_row(lab):
    fleet = support.adopt(lab.fleet("a", "b"), schema(), FILL)
    before = oid(fleet["b"], "one")
    with intact(fleet):
        fleet.run(*MOVE)
    assert oid(fleet["b"], "one") == before


def test_only_the_partitions_that_grew_are_analyzed(lab):
    fleet = adopt(lab.fleet("a", "b"), schema(), FILL)
    fleet["b"].sql("INSERT INTO t SELECT 250, generate_series(10, 2000); ANALYZE t")
    fleet["b"].sql("UPDATE t SET v = 'stale'")
    fleet["b"].sql("VACUUM high")
    fleet.run(*MOVE)
    assert fleet["b"].sql("SELECT tablename FROM pg_stats WHERE attname = 'v' AND null_frac = 0 "
                          "AND schemaname = 'public' ORDER BY 1") == [("one",), ("two",)]


def test_killed_at_each_step(lab):
    fleet = adopt(lab.fleet("a", "b"), schema(), FILL)
    with Writers(fleet, range(90, 210), rate=200) as writers:
        kill_at(fleet, "leaf-committed")
        kill_at(fleet, "leaf-truncated", ("abort",))
        fleet.run("abort")
        assert_aborted(fleet)
        for step, target in zip(steps.WHOLE_LOAD, "baba"):
            move = (*MOVE[:3], target, *MOVE[4:])
            kill_at(fleet, step, move)
            writers.wait_for(10)
            fleet.run(*move)
            kill_at(fleet, "leaf-truncated", CLEANUP)
            fleet.run(*CLEANUP)
            assert fleet.owner(150) == target
            assert_tidy(fleet)
    assert_no_twins(fleet)


def test_a_missing_partition_is_created_and_a_pin_stays(lab):
    on_b = {name: bound for name, bound in RANGES.items() if name != "one"}
    fleet = adopt(lab.fleet("a", "b"), schema(), FILL, schema_b=schema(on_b))
    a, b = fleet["a"], fleet["b"]
    before = owned_rows(fleet)
    for target in "ba":
        fleet.run("move", "--key", 160, "--to", target)
        fleet.run(*CLEANUP)
    kept = oid(b, "two"), file_of(a, "two")
    assert "fault fired" in fleet.run(*MOVE, fault="leaf-committed:kill", check=False).stderr
    wait_until(lambda: not fleet.catalog.sql("SELECT FROM ballast.live_claim"))
    fleet.run(*MOVE)
    fleet.run(*CLEANUP)
    assert partitions(b) == partitions(a)
    assert (oid(b, "two"), file_of(a, "two")) == kept and rows(a, "two").total() == 12
    assert owned_rows(fleet) == before and not stray_rows(fleet)


@pytest.mark.parametrize("kind", ["hash", "list"])
def test_partitions_of_hashed_keys(lab, kind):
    fleet = lab.fleet("a", "b")
    a, b = fleet["a"], fleet["b"]
    bucket_of = {key: bucket for key, bucket in a.sql(
        "CREATE TEMP TABLE h (k bigint) PARTITION BY HASH (k);"
        "SELECT k, r FROM generate_series(0, 39) k, generate_series(0, 3) r"
        " WHERE satisfies_hash_partition('h'::regclass, 4, r, k::bigint)")}
    bounds = {f"p{r}": f"WITH (modulus 4, remainder {r})" if kind == "hash" else
              f"IN ({', '.join(str(key) for key in bucket_of if bucket_of[key] == r)})"
              for r in range(4)}
    fleet.everywhere(schema(bounds, f"{kind} (k)"))
    a.sql(f"INSERT INTO t SELECT k, id, 'v', {PAD}"
          " FROM generate_series(0, 39) k, generate_series(1, 100) id")
    fleet.init({"t": "k"}, {"a": ["0..8"]}, key={"hash": "postgres", "buckets": 8}, shards="ab")
    fleet.set(whole_leaf_floor="1MB")
    before = owned_rows(fleet)
    oids = {leaf: oid(b, leaf) for leaf in bounds}
    files = {leaf: file_of(a, leaf) for leaf in bounds}
    # All of remainder 1, and half of remainder 2.
    fleet.run("move", "1..3", "5", "--to", "b")
    fleet.run(*CLEANUP)
    assert [leaf for leaf in bounds if oid(b, leaf) != oids[leaf]] == ["p1"]
    assert [leaf for leaf in bounds if file_of(a, leaf) != files[leaf]] == ["p1"]
    assert rows(a, "p2") and rows(b, "p2")
    assert owned_rows(fleet) == before and not stray_rows(fleet)


def test_a_leaf_that_cannot_be_replaced_is_copied_by_rows(lab):
    fleet = adopt(lab.fleet("a", "b"), schema() + "CREATE PUBLICATION feed FOR TABLE two", FILL)
    a, b = fleet["a"], fleet["b"]
    oids = [oid(b, leaf) for leaf in RANGES]
    with intact(fleet):
        with frozen_at(fleet, "leaf-copied") as worker:
            b.sql("CREATE INDEX late ON one (pad) WHERE false")
        worker.wait()
        assert [oid(b, leaf) for leaf in RANGES] == oids
        a.sql("DROP PUBLICATION feed")
    assert_no_twins(fleet)


def test_a_bucket_s_own_table(lab):
    fleet = lab.fleet("a", "b")
    a, b = fleet["a"], fleet["b"]
    for bucket in 0, 1:
        a.sql(f"""{TABLE.replace(" t ", f" t_{bucket} ")}; CREATE INDEX ON t_{bucket} (v);
                  INSERT INTO t_{bucket} SELECT k, id, 'v', {PAD}
                  FROM generate_series({bucket}, 99, 2) k, generate_series(1, 12) id""")
    fleet.init({"t_{bucket}": "k"}, {"a": ["0..2"]}, key={"hash": "none", "buckets": 2},
               shards="ab")
    fleet.set(whole_leaf_floor="1MB")
    move = ("move", "1", *MOVE[2:])
    with Writers(fleet, range(1, 100, 2), table="t_1", rate=200) as writers:
        assert len(fleet.json("reclaim", "t_{bucket}")["tables"]) == 2
        before = file_of(a, "t_1")
        kill_at(fleet, "leaf-committed", move)
        fleet.run(*move)
        writers.wait_for(20)
        fleet.run(*CLEANUP)
    assert writers.redirects and rows(a, "t_0").total() == 600
    assert a.value("SELECT pg_relation_filenode(to_regclass('t_1'))") != before
    assert b.value("SELECT count(*) FROM pg_indexes WHERE tablename = 't_1'") == 2
    assert_no_twins(fleet)


def indexing(fleet):
    return len(fleet["b"].superuser.sql(
        "SELECT FROM pg_stat_activity WHERE datname = current_database()"
        " AND wait_event = 'PgSleep'"))


def with_indexes(lab, body, **options):
    """Two indexes of the partition `one` run `body` while they are being built."""
    return adopt(lab.fleet("a", "b", **options), schema() + f"""
        CREATE FUNCTION slowly(id bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
          IF current_query() ~ '^CREATE INDEX' THEN {body}; END IF; RETURN id;
        END $$;
        CREATE INDEX ON one (slowly(id)); CREATE INDEX ON one (slowly(k))""", FILL)


def test_indexes_are_built_side_by_side_and_an_abort_drops_the_twin(lab):
    fleet = with_indexes(lab, "PERFORM pg_sleep(600)")
    with intact(fleet):
        worker = fleet.spawn("move", "100..150", *MOVE[2:])
        worker.wait_until(lambda: indexing(fleet) == 2, "both indexes to be built")
        worker.kill()
        fleet.run("abort")
        assert_no_twins(fleet)
        fleet.everywhere("DROP FUNCTION slowly CASCADE")
        fleet.run(*MOVE)


def test_a_full_disk_gets_the_twin_s_space_back(lab):
    fleet = with_indexes(lab, "RAISE disk_full")
    with intact(fleet):
        assert "disk_full" in fleet.fails(*MOVE)
        assert_no_twins(fleet)
        fleet.run(*MOVE)


def test_a_load_gives_way_to_a_backlog_and_the_next_goes_whole(lab):
    fleet = with_indexes(lab, "PERFORM pg_sleep(600)", private=True)
    fleet.set(throttle_wal="2MB", lanes=1)
    oids = {leaf: oid(fleet["b"], leaf) for leaf in RANGES}
    with intact(fleet):
        worker = fleet.spawn(*MOVE)
        worker.wait_until(lambda: indexing(fleet), "an index to be built")
        fleet["a"].sql("SELECT pg_logical_emit_message(false, 'app', repeat('x', 5000000))")
        worker.wait()
    assert [leaf for leaf in RANGES if oid(fleet["b"], leaf) != oids[leaf]] == ["two"]
    assert_no_twins(fleet)


@pytest.mark.parametrize("secured", [False, True])
def test_a_twin_hides_what_its_leaf_does_and_a_backup_that_locks_it_stops_nothing(lab, secured):
    fleet = adopt(lab.fleet("a", "b"), schema(), FILL)
    for leaf in RANGES if secured else ():
        fleet.everywhere(f"ALTER TABLE {leaf} ENABLE ROW LEVEL SECURITY")
    fleet.set(lanes=1)
    kill_at(fleet, "leaf-copied")
    twin = fleet["b"].value("SELECT oid::regclass FROM pg_class WHERE relkind = 'r'"
                            " AND relnamespace::regnamespace::text ~ '^ballast_twin'")
    with intact(fleet), fleet["b"].superuser.connect() as backup, backup.transaction():
        assert backup.execute(f"SELECT FROM {twin}").fetchall()
        backup.execute("SET LOCAL ROLE pg_read_all_data")
        assert bool(backup.execute(f"SELECT FROM {twin}").fetchall()) != secured
        assert "of no more use, but locked" in fleet.run(*MOVE).stderr
    fleet.run(*CLEANUP)
    assert_no_twins(fleet)


def test_indexes_stay_out_of_a_default_tablespace(lab):
    fleet = adopt(lab.fleet("a", "b", private=True), schema(), FILL)
    b, before = fleet["b"], oid(fleet["b"], "one")
    with b.superuser.connect() as admin:
        for statement in ("SET allow_in_place_tablespaces = on",
                          "CREATE TABLESPACE other OWNER ballast LOCATION ''",
                          f"ALTER DATABASE {b.name} SET default_tablespace = other"):
            admin.execute(statement)
    fleet.run(*MOVE)
    assert oid(b, "one") != before
    assert not b.sql("SELECT FROM pg_indexes WHERE schemaname = 'public' AND tablespace = 'other'")


def test_a_load_gives_way_to_a_move_out_of_its_target(lab):
    fleet = with_indexes(lab, "PERFORM pg_sleep(600)")
    expected = owned_rows(fleet)
    worker = fleet.spawn(*MOVE)
    worker.wait_until(lambda: indexing(fleet), "an index to be built")
    fleet.run("move", "250..260", "--to", "a", *MOVE[4:])
    worker.wait()
    assert (fleet.owner(120), fleet.owner(255)) == ("b", "a") and owned_rows(fleet) == expected
