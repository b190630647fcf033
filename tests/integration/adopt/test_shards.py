"""`shard add|set|cordon|remove|replace` and `map show|history|diff`."""

from dataclasses import replace

import psycopg
import pytest

from harness import postgres_bin, stray_rows
from harness.lab import STANDARD_TABLE
from tests.integration.adopt.common import MOVE, OWNS, assert_refuses, installed, obstacles
from tests.integration.move.support import kill_at

SCHEMA = """
    CREATE EXTENSION citext;
    CREATE SCHEMA "Billing";
    CREATE TYPE mood AS ENUM ('calm', 'it''s; fine');
    CREATE TABLE currencies (id serial PRIMARY KEY, code citext,
                             loud text GENERATED ALWAYS AS (upper(code)) STORED);
    CREATE TABLE "Billing"."Line Items" (k bigint, id int, m mood, c int REFERENCES currencies,
                                         PRIMARY KEY (k, id)) PARTITION BY HASH (id);
    CREATE TABLE "Billing".p0 PARTITION OF "Billing"."Line Items"
        FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE TABLE schema_versions (number int);
    CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NEW; END $$;
    CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION stamp();
    COMMENT ON TABLE t IS E'one; -- two\\n''three''';
    GRANT SELECT, INSERT ON t TO app;
    INSERT INTO currencies (code) VALUES ('eur'), ('jpy')"""

DESCRIPTION = """
    SELECT c.oid::regclass::text, c.relkind, c.relowner::regrole::text,
      ARRAY(SELECT (grantee::regrole, privilege_type)::text FROM aclexplode(c.relacl)
            WHERE grantee <> c.relowner),
      obj_description(c.oid, 'pg_class'),
      ARRAY(SELECT tgname::text || tgenabled::text FROM pg_trigger
            WHERE tgrelid = c.oid AND NOT tgisinternal ORDER BY 1),
      ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint
            WHERE conrelid = c.oid AND contype <> 'n' ORDER BY 1)
    FROM pg_class c WHERE relnamespace::regnamespace::text IN ('public', '"Billing"') ORDER BY 1"""


def new_shard(lab, fleet, name="c", server=None):
    fleet.shards[name] = lab.database(server or lab.shared_server(2))
    return fleet[name]


@pytest.mark.parametrize("old, new", [(15, 15), (15, 18), (18, 15)])
def test_add_gives_an_empty_database_the_schema_and_the_reference_rows(lab, old, new):
    fleet = lab.fleet("a", "b", version=old)
    fleet.env["PATH"] = f"{postgres_bin(old)}:{fleet.env['PATH']}"
    fleet.everywhere(f"{STANDARD_TABLE}; {SCHEMA}")
    fleet["a"].sql("INSERT INTO t VALUES (1, 1); CREATE PUBLICATION ballast_x FOR TABLE t")
    fleet.init({"t": "k", "Billing.Line Items": "k"}, OWNS, reference=["currencies"])
    fleet.everywhere("CREATE VIEW mine AS SELECT * FROM t WHERE ballast.owns(k)")
    added = new_shard(lab, fleet, server=lab.shared_server(2, new))

    assert fleet.json("shard", "add", "c", added.url)["version"] == 2

    assert added.sql(DESCRIPTION) == fleet["a"].sql(DESCRIPTION)
    assert added.sql("TABLE currencies") == [(1, "eur", "EUR"), (2, "jpy", "JPY")]
    assert added.value("SELECT nextval('currencies_id_seq')") == 3
    assert added.sql("TABLE t") == added.sql("TABLE pg_publication") == []
    assert added.value("SELECT to_regclass('ballast.fleet')") is None
    with pytest.raises(psycopg.Error, match='Shard "a" owns it'):
        added.as_user("app").sql("INSERT INTO t VALUES (1, 2)")
    assert fleet.json("shard", "add", "c", added.url) == {
        "shard": "c", "changed": False, "version": 2,
        "remarks": ['"ballast shard set" changes its options.']}
    assert fleet.json("map", "diff")["shards_added"] == ["c"]


def test_add_keeps_owners_and_needs_their_roles_but_no_password_on_a_command_line(lab):
    old, new = lab.server(), lab.server()
    roles = "CREATE ROLE owner; GRANT owner TO ballast"
    old.admin.sql(f"{roles}; ALTER ROLE ballast PASSWORD 'hush hush'")
    fleet = lab.fleet(a=lab.database(old))
    fleet["a"].superuser.sql("""
        GRANT CREATE ON SCHEMA public TO owner; CREATE TABLE private (); CREATE EXTENSION pg_trgm;
        SET ROLE owner; CREATE TABLE t (k bigint, id serial, PRIMARY KEY (k, id))""")
    old.write_file("pg_hba.conf", "host all ballast 127.0.0.1/32 scram-sha-256\n"
                                  "host all all 127.0.0.1/32 trust\n")
    old.configure({})
    fleet.catalog = fleet.shards["a"] = replace(fleet["a"], options="password='hush hush'")
    fleet.init({"t": "k"})
    added = new_shard(lab, fleet, server=new)
    assert "no role owner" in fleet.fails("shard", "add", "c", added.url)
    assert added.name not in installed(fleet)
    new.admin.sql(roles)
    added.superuser.sql("CREATE EXTENSION pg_trgm")

    printed = fleet.run("shard", "add", "c", added.url).stderr

    assert '"private" is not copied' in printed and "COMMENT ON EXTENSION" in printed
    assert added.sql("SELECT DISTINCT relowner::regrole::text FROM pg_class "
                     "WHERE relname IN ('t', 't_id_seq')") == [("owner",)]
    assert "hush" not in printed + fleet.run("shard", "list").stdout


def test_add_lends_no_rights_and_grants_nothing_that_the_model_does_not(lab):
    fleet = lab.standard_fleet(private=True)
    for shard in fleet.shards.values():
        shard.superuser.sql("""GRANT CREATE ON SCHEMA public TO app;
            CREATE VIEW report AS TABLE t; ALTER VIEW report OWNER TO app""")
    fleet.everywhere("""REVOKE ALL ON t FROM app; CREATE FUNCTION secret() RETURNS int RETURN 1;
                        REVOKE ALL ON FUNCTION secret FROM PUBLIC""")
    added = new_shard(lab, fleet, server=lab.server())
    added.sql("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO app;"
              "ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO app")
    refusal = fleet.fails("shard", "add", "c", added.url)
    assert "could not give view public.report" in refusal
    assert added.value("SELECT to_regclass('t')") is None
    added.superuser.sql("GRANT app TO ballast")
    fleet.run("shard", "add", "c", added.url)
    assert added.sql("SELECT viewowner, has_table_privilege('app', 't', 'SELECT'),"
                     " has_function_privilege('app', 'secret()', 'EXECUTE')"
                     " FROM pg_views WHERE viewname = 'report'") == [("app", False, False)]


@pytest.mark.parametrize("clauses, top", [
    ("START WITH {0}000000000001 RESTART", 2 * 10**12 + 500),
    ("RESTART WITH 1{0}000000000001", 11 * 10**12),
    ("INCREMENT BY 3 RESTART WITH 100{0}", 5 * 10**6)], ids=["windows", "restarted", "strides"])
def test_a_new_shard_issues_no_id_that_rows_hold_and_has_the_settings(lab, clauses, top):
    fleet = lab.fleet("a", "b")
    fleet.everywhere("CREATE TABLE t (k bigint, id bigserial, small serial, PRIMARY KEY (k, id))")
    for number, name in enumerate("ab"):
        fleet[name].sql(f"ALTER SEQUENCE t_id_seq {clauses.format(number)};"
                        f"CREATE SEQUENCE tickets START {number}000000000001")
    # From before the fleet was sharded, and from a shard that has been removed.
    fleet["a"].sql(f"INSERT INTO t VALUES (1, 1, 2147483000), (1, {top}, 1)")
    fleet["a"].superuser.sql(f"""
        ALTER DATABASE {fleet["a"].name} SET search_path = "$user", "it's, odd", public;
        ALTER ROLE app IN DATABASE {fleet["a"].name} SET app.token = 'hush'""")
    fleet.init({"t": "k"}, OWNS)
    added = new_shard(lab, fleet)

    printed = fleet.run("shard", "add", "c", added.url).stderr

    assert added.value("SELECT nextval('t_id_seq')") > top
    assert added.value("SELECT nextval('tickets')") > 2 * 10**12
    assert added.value("SELECT nextval('t_small_seq')") < 10**8
    assert added.value("SHOW search_path") == fleet["a"].value("SHOW search_path")
    assert "app.token" in printed and "hush" not in printed


def test_a_failed_add_leaves_the_database_empty(lab, fleet):
    fleet["a"].superuser.sql("CREATE EXTENSION pageinspect")
    added = new_shard(lab, fleet)
    assert "pageinspect" in fleet.fails("shard", "add", "c", added.url)
    assert added.name not in installed(fleet) and added.value("SELECT to_regclass('t')") is None
    assert fleet.json("map", "show")["shards"] == ["a", "b"]


@pytest.mark.parametrize("step", ["furnished", "fenced"])
def test_a_crashed_add_is_completed_by_the_next(lab, fleet, step):
    added = new_shard(lab, fleet)
    crashed = fleet.run("shard", "add", "c", added.url, fault=f"shard-add.{step}:kill", check=False)
    assert "fault fired" in crashed.stderr
    assert fleet.json("shard", "add", "c", added.url)["version"] == 2
    assert not obstacles(fleet)


def test_add_refuses_what_is_not_a_new_shard(lab, fleet):
    added = new_shard(lab, fleet)
    assert 'is shard "b" of this fleet' in fleet.fails("shard", "add", "c", fleet["b"].url)
    assert "another address" in fleet.fails("shard", "add", "b", added.url)
    assert "weight" in fleet.fails("shard", "add", "c", added.url, "--weight", "0")
    assert "hush" not in fleet.fails("shard", "add", f"{added.url} password=hush", "c")
    added.sql(f"{STANDARD_TABLE}; INSERT INTO t VALUES (1, 1)")
    assert "has rows" in fleet.fails("shard", "add", "c", added.url, yes=False)
    added.sql("DELETE FROM t")
    fleet.run("shard", "add", "c", added.url, "--weight", "2", "--capacity", "1GB", yes=False)
    listed = fleet.json("shard", "list")["shards"][2]
    assert (listed["weight"], listed["capacity_bytes"]) == (2, 2**30)


def test_a_cordoned_shard_takes_no_move(fleet):
    assert fleet.json("shard", "cordon", "b")["changed"]
    assert not fleet.json("shard", "cordon", "b")["changed"]
    assert "cordoned" in fleet.fails(*MOVE)
    fleet.run("shard", "uncordon", "b")
    fleet.run(*MOVE)
    fleet.run("move", "--key", "7", "--to", "b")
    assert fleet.json("map", "diff", "1")["moved"] == [
        {"from": "a", "to": "b", "ranges": ["100..200"], "keys": ["7"]}]
    assert fleet.json("map", "show", "1")["ranges"] == [
        {"range": "..200", "shard": "a"}, {"range": "200..", "shard": "b"}]
    assert fleet.json("map", "show")["pins"] == {"7": "b"}
    history = fleet.json("map", "history")["versions"]
    assert [entry["version"] for entry in history] == [1, 2, 3]
    assert all(entry["who"] and entry["why"] for entry in history)
    assert "no map version 9" in fleet.fails("map", "show", "9")


def test_only_an_emptied_shard_leaves_and_it_can_come_back(fleet):
    assert "still owns 200.." in fleet.fails("shard", "remove", "b")
    assert "still in use" in fleet.fails("uninstall", "--former-shard", fleet["b"].url)
    fleet.run("move", "200..", "--to", "a")
    assert "await cleanup" in fleet.fails("shard", "remove", "b")
    fleet.run("cleanup", "--grace", "0")
    assert fleet.json("shard", "remove", "b")["changed"]
    assert not fleet.json("shard", "remove", "b")["changed"]
    assert "no shard" in fleet.fails("shard", "remove", "z")
    assert_refuses(fleet["b"], "INSERT INTO t VALUES (250, -1)")

    fleet.run("shard", "add", "b", fleet["b"].url)
    fleet.run(*MOVE)
    fleet.run("cleanup", "--grace", "0")
    assert not obstacles(fleet) and not stray_rows(fleet)


def test_a_former_shard_is_uninstalled_on_its_own(lab, fleet):
    added = new_shard(lab, fleet)
    fleet.run("shard", "add", "c", added.url)
    fleet.run("shard", "remove", "c")
    fleet.run("uninstall", "--former-shard", added.url)
    assert added.name not in installed(fleet) and len(installed(fleet)) == 2

    fleet.run("move", "200..", "--to", "a")
    assert "still has rows" in fleet.fails("uninstall", "--former-shard", fleet["b"].url)
    assert_refuses(fleet["b"], "INSERT INTO t VALUES (250, -1)")


@pytest.fixture
def replicated(lab):
    """A fleet whose shard b has a standby, and that standby's database."""
    fleet = lab.standard_fleet(b=lab.database(lab.server()))
    return fleet, replace(fleet["b"], server=lab.standby(fleet["b"].server))


def test_replace_accepts_only_the_shards_one_primary(replicated):
    fleet, successor = replicated
    assert "is a standby" in fleet.fails("shard", "replace", "b", successor.url)
    assert "another database" in fleet.fails("shard", "replace", "b", fleet["a"].url)
    assert fleet.json("shard", "replace", "b", f"{fleet['b'].url} sslmode=disable")["version"] == 2
    fleet.run(*MOVE)
    successor.server.admin.sql("SELECT pg_promote()")
    assert "still leads to a primary" in fleet.fails("shard", "replace", "b", successor.url)
    fleet["b"].server.admin.sql("ALTER ROLE ballast CONNECTION LIMIT 0")
    assert "too many connections" in fleet.fails("shard", "replace", "b", successor.url)
    assert fleet.json("shard", "replace", "b", successor.url, "--ignore-old") == {
        "shard": "b", "changed": True, "version": 4, "remarks": []}
    fleet["b"].server.crash()
    assert not fleet.json("shard", "replace", "b", successor.url)["changed"]
    assert not obstacles(fleet)


def test_replace_says_what_a_lagging_standby_lost(replicated):
    fleet, successor = replicated
    successor.server.admin.sql("SELECT pg_promote()")
    fleet.run("move", "250..", "--to", "a")
    fleet.run(*MOVE)
    kill_at(fleet, "claimed", ("move", "100..110", "--to", "a"))
    fleet["b"].server.crash()
    printed = fleet.fails("shard", "replace", "b", successor.url)
    assert 'move 1 (250.. to shard "a"), move 2 (100..200 from shard "a")' in printed

    said = fleet.run("shard", "replace", "b", successor.url, "--accept-loss").stdout
    assert "move 2" in said and "ballast abort 3" in said
    fleet.run("resume", 3, check=False)
    assert fleet.owner(105) == "b"

    assert_refuses(successor, "INSERT INTO t VALUES (250, -1)")
    successor.sql("INSERT INTO t VALUES (150, -1), (249, -1)")
    fleet.run("cleanup", "2", "--grace", "0", check=False)
    for back in ("rollback", 2), ("move", "150..160", "--to", "a"):
        assert "some may exist nowhere else" in fleet.fails(*back)
    assert fleet["a"].value("SELECT count(*) FROM t WHERE k BETWEEN 100 AND 199") == 500
    fleet.shards["b"] = successor
    fleet.run("move", "150..160", "--to", "a", "--accept-loss")
    assert fleet["a"].sql("SELECT k, id FROM t WHERE k BETWEEN 150 AND 159") == [(150, -1)]
    assert fleet["a"].value("SELECT count(*) FROM t WHERE k BETWEEN 100 AND 199") == 451


def test_a_new_shard_s_tables_appear_together_with_their_fence(lab):
    fleet = lab.standard_fleet()
    fresh = lab.database()
    worker = fleet.spawn("shard", "add", "c", fresh.url, fault="shard-add.furnished:stop")
    worker.wait_frozen()
    assert_refuses(fresh, "INSERT INTO t VALUES (150, 1, 'early')")
    worker.thaw()
    worker.wait()
