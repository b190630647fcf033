"""A schema, a table or a partition for each logical shard."""

import psycopg
import pytest

from harness import STANDARD_TABLE, Writers, postgres_bin, rows
from harness.guide import Guide
from harness.proxy import Proxy
from tests.integration.tables.support import CLEANUP, FAST

BUCKETS = {"a": range(8), "b": range(8, 16)}
OWNS = {"a": ["0..8"], "b": ["8..16"]}
KEY = {"hash": "none", "buckets": 16}

SHARED = "CREATE SEQUENCE event_ids; CREATE TYPE mood AS ENUM ('glad', 'sad');"
BUCKET = """
CREATE SCHEMA {s}; GRANT USAGE ON SCHEMA {s} TO app;
CREATE SEQUENCE {s}.ids INCREMENT 16; SELECT setval('{s}.ids', 1600 + {n});
CREATE FUNCTION {s}.next_id() RETURNS bigint LANGUAGE plpgsql
  AS 'BEGIN RETURN nextval(''{s}.ids''); END';
CREATE TABLE {s}.users (user_id bigint PRIMARY KEY DEFAULT {s}.next_id(), moods mood[]);
CREATE TABLE {s}.settings (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                           owner bigint REFERENCES {s}.users);
CREATE INDEX ON {s}.settings (owner); GRANT SELECT ON {s}.users TO app;
CREATE VIEW {s}.glad AS SELECT * FROM {s}.users WHERE 'glad' = ANY (moods);
CREATE TABLE events_{n} (id bigint PRIMARY KEY DEFAULT nextval('event_ids'), user_id bigint,
                         turn serial);
INSERT INTO {s}.users (moods) SELECT '{{glad}}' FROM generate_series(1, 20);
INSERT INTO {s}.settings (owner) SELECT user_id FROM {s}.users;
INSERT INTO events_{n} (user_id) SELECT user_id FROM {s}.users UNION ALL SELECT NULL;
"""


def tables_on(shard):
    return {name for name, in shard.sql(
        "SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'p', 'v') "
        "AND oid >= 16384 AND relnamespace <> 'ballast'::regnamespace")}


def three_shards(lab, version):
    fleet = lab.fleet("a", "b", "c", version=version)
    fleet.env["PATH"] += f":{postgres_bin(version)}"  # For its pg_dump.
    return fleet


def suffixed(lab):
    """Tables t_0 to t_15 like the standard one."""
    fleet = lab.fleet("a", "b")
    for name, buckets in BUCKETS.items():
        fleet[name].sql("".join(
            f"""{STANDARD_TABLE.replace(" t ", f" t_{n} ")}; INSERT INTO t_{n} SELECT k, id, 'v'
                FROM generate_series({n}, 200, 16) k, generate_series(1, 10) id;"""
            for n in buckets))
    return fleet


@pytest.mark.parametrize("version", [15, 18])
def test_the_guide(lab, version):
    fleet = three_shards(lab, version)
    for name, buckets in BUCKETS.items():
        fleet[name].sql(SHARED + "".join(BUCKET.format(s=f"shard{n:04}", n=n) for n in buckets))
    # A new shard cannot have this view, since it has none of those tables.
    fleet["a"].sql("CREATE VIEW everyone AS TABLE shard0000.users UNION ALL TABLE shard0004.users")
    moving = [table for n in (4, 5)
              for table in (f"shard000{n}.users", f"shard000{n}.settings", f"events_{n}")]
    before = [rows(fleet["a"], table) for table in moving]
    Guide("whole-tables.md", fleet).run("Adopting", "Moving")

    a, c = fleet["a"], fleet["c"]
    assert tables_on(c) == {*moving, "shard0004.glad", "shard0005.glad"}
    assert [rows(c, table) for table in moving] == before
    assert not any(rows(a, table) for table in moving)
    user = c.value("INSERT INTO shard0004.users DEFAULT VALUES RETURNING user_id")
    assert user > 1600 + 16 * 21 and user % 16 == 4
    assert c.value("INSERT INTO shard0004.settings DEFAULT VALUES RETURNING id") > 20
    (event, turn), = c.sql("INSERT INTO events_5 DEFAULT VALUES RETURNING id, turn")
    assert event > 8 * 21 and turn > 21
    assert c.as_user("app").value("SELECT count(*) FROM shard0005.users") == 20
    with pytest.raises(psycopg.Error, match='Shard "c" owns it'):
        a.sql("INSERT INTO shard0004.settings DEFAULT VALUES")
    fleet.run("check")

    # A migration passes the old copy by. Once that is dropped, a move back makes it anew.
    c.sql("CREATE DOMAIN age AS int CHECK (VALUE >= 0); ALTER TABLE shard0005.users ADD age age;"
          "CREATE UNIQUE INDEX ON shard0005.settings (owner);"
          "REVOKE SELECT ON shard0005.users FROM app")
    for shard, rule in (a, "true"), (c, "id > 0"):
        shard.sql(f"CREATE POLICY seen ON events_5 USING ({rule})")
    refusal = fleet.fails("move", "5", "--to", "a")
    assert "unique index USING btree (owner)" in refusal and "GRANT SELECT TO app" in refusal
    assert "policy seen TO PUBLIC USING (id > 0)" in refusal
    a.sql("ALTER POLICY seen ON events_5 USING (id > 0)")
    a.sql("DROP SCHEMA shard0005 CASCADE")
    killed = fleet.run("move", "5", "--to", "a", fault="furnish.created:kill", check=False)
    assert killed.returncode == -9
    assert "shard0005.users" not in tables_on(a)
    fleet.run("move", "5", "--to", "a", *FAST)
    assert rows(a, "shard0005.users") == rows(c, "shard0005.users")
    fleet.run(*CLEANUP)
    fleet.run("uninstall")
    assert a.value("SELECT count(*) FROM pg_trigger WHERE tgname ~* 'ballast'") == 0


def test_buckets_move_and_roll_back_under_load(lab):
    fleet = suffixed(lab)
    fleet.init({"t_{bucket}": "k"}, OWNS, key=KEY)
    fleet.set(double_read_window="0")
    proxy = Proxy(fleet, "--no-heat")
    with Writers(fleet, range(3, 200, 16), table="t_3", rate=200) as direct, \
            Writers(fleet, range(4, 200, 16), table="t_4", rate=200, via=proxy.url) as routed:
        assert {key["key"] for key in fleet.json("hot", "--sample", "1.2s")["keys"]} == {"3", "4"}
        for command in ("move", "2..6", "--to", "b"), ("rollback",), ("move", "3..5", "--to", "b"):
            fleet.run(*command, *FAST)
            direct.wait_for(20)
            routed.wait_for(20)
        fleet.run(*CLEANUP)
    assert direct.redirects and not rows(fleet["a"], "t_3") and not rows(fleet["b"], "t_2")

    with proxy.connect(prepare_threshold=0) as client:
        with client.cursor().copy("COPY t_12 FROM STDIN") as copy:
            copy.write_row((1, 1, "of another bucket, yet this table's"))
        assert client.execute("SELECT count(*) FROM t_12 WHERE k = %s", [1]).fetchall() == [(1,)]
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot span shards"):
            client.execute("SELECT FROM t_0, t_15", prepare=False)
    assert "Move the key's bucket" in fleet.fails("move", "--key", "7", "--to", "b")
    assert "whole tables" in fleet.fails("salt", "7", "--by", "id", "--ways", "2")

    # The writers have grown two buckets by any amount, so the plan is judged by bytes.
    sizes = {n: fleet[owner].value(f"SELECT pg_total_relation_size('t_{n}')")
             for n, owner in fleet.owners(range(16)).items()}

    def gap():
        return abs(sum(sizes[n] if owner == "a" else -sizes[n]
                       for n, owner in fleet.owners(range(16)).items()))

    before = gap()
    fleet.run("plan", "--out", "plan.json")
    fleet.run("apply", "plan.json", *FAST)
    assert gap() < before / 2


def test_init_and_check_name_what_is_wrong(lab):
    fleet = suffixed(lab)
    for tables, owns, key, complaint in [
            ({"t_{bucket:02}x": "k"}, OWNS, KEY, 'means "t_00x" to "t_15x"'),
            ({"t_{bucket}": "k"}, {"a": ["0..10"], "b": ["10..16"]}, KEY, "owns: t_8, t_9"),
            ({"t_{bucket}": "k"}, OWNS, {"hash": "none"}, "set buckets"),
            ({"t_{bucket}": "k"}, OWNS, {**KEY, "hash": "md5"}, "another bucket")]:
        fleet.configure(tables, owns, key=key)
        assert complaint in fleet.fails("init", yes=False)
    fleet.init({"t_{bucket}": "k"}, OWNS, key={"sql": "key * 17", "buckets": 16})
    for name, buckets in BUCKETS.items():
        fleet[name].sql("".join(f"CREATE TABLE u_{n} (k int PRIMARY KEY);" for n in buckets))
    fleet["a"].sql("""CREATE TABLE t_9 (LIKE t_0); INSERT INTO t_9 VALUES (9, 1);
                      ALTER TABLE t_1 ADD FOREIGN KEY (k, id) REFERENCES t_2 NOT VALID""")
    found = fleet.fails("check")
    for complaint in ('"u_3" on shard "a" has the shard column', "moves with another bucket",
                      '"t_9" on shard "a" has 1 row on the wrong shard'):
        assert complaint in found
    fleet["a"].sql("DROP TABLE t_9; ALTER TABLE t_1 DROP CONSTRAINT t_1_k_id_fkey")
    fleet.run("table", "add", "u_{bucket}")
    assert [table["name"] for table in fleet.json("table", "list")["tables"]] == [
        "t_{bucket}", "u_{bucket}"]
    fleet.run("check")
    fleet.run("table", "remove", "u_{bucket}")
    assert fleet["a"].value("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'u_1'::regclass") == 0


@pytest.mark.parametrize("version", [15, 18])
def test_shards_that_hold_only_their_own_partitions(lab, version):
    fleet = three_shards(lab, version)
    for name, buckets in BUCKETS.items():
        fleet[name].sql(f"{STANDARD_TABLE} PARTITION BY RANGE (k); CREATE INDEX ON t (v)")
        fleet[name].sql("".join(
            f"""CREATE TABLE p{n} PARTITION OF t FOR VALUES FROM ({n * 10}) TO ({n * 10 + 10});
                CREATE INDEX ON p{n} (id); INSERT INTO t SELECT k, id, 'v'
                FROM generate_series({n * 10}, {n * 10 + 9}) k, generate_series(1, 5) id;"""
            for n in buckets))
    fleet.init({"t": "k"}, {"a": ["..80"], "b": ["80.."]})
    fleet.run("shard", "add", "c", fleet["c"].url)
    with Writers(fleet, range(60, 120), rate=200) as writers:
        fleet.run("move", "70..100", "--to", "c", *FAST)
        writers.wait_for(20)
    fleet.run(*CLEANUP)
    fleet.run("check")
    assert writers.acknowledged["c"] and not rows(fleet["b"], "p9")
    assert fleet["c"].value("SELECT count(*) FROM pg_index WHERE indrelid = 'p9'::regclass") == 3
    with pytest.raises(psycopg.Error, match="does not own key"):
        fleet["c"].sql("INSERT INTO p12 VALUES (120, 1)")
