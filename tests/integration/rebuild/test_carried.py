"""All that belongs to a table, or depends on it, outlives a rebuild or stops it beforehand."""

import re

import psycopg
import pytest

from harness import Writers, accepts_writes, rows
from tests.integration.move.support import FAST, adopt
from tests.integration.rebuild.rebuilding import (
    RECLAIM, assert_no_twins, by_hash, definitions, furnished, oid, on_a, partitions)


def apart_from_partitions(found):
    def plain(body):
        return re.sub(r"\bONLY | WITH \(fillfactor='80'[^)]*\)| PARTITION BY HASH \(k\)", "", body)

    return {heading: plain(body) for heading, body in found.items()
            if not re.search(r"\bt_p\d", heading)}


@pytest.mark.parametrize("version", [15, 18])
def test_everything_carries_over_under_load(lab, version):
    fleet = furnished(lab.fleet("a", "b", version=version))
    a = fleet["a"]
    plain = definitions(a)
    untouched = rows(a, "t", "k >= 100")
    with Writers(fleet, range(100), rate=200) as writers:
        before = oid(a)
        fleet.run(*RECLAIM)
        assert oid(a) != before and definitions(a) == plain

        writers.wait_for(20)
        fleet.run(*on_a(3))
        partitioned = definitions(a)
        assert apart_from_partitions(partitioned) == apart_from_partitions(plain)
        leaf = partitioned["t_p2; Type: TABLE; Schema: public; Owner: ballast"]
        for setting in ("fillfactor='80'", "toast.autovacuum_enabled", "REPLICA IDENTITY FULL",
                        "SET STORAGE EXTERNAL", "SET STATISTICS 50"):
            assert setting in leaf
        assert not a.value("SELECT has_table_privilege('app', 't_p2', 'SELECT')")

        assert rows(a, "t", "k >= 100") == untouched
        a.sql("DELETE FROM t WHERE k BETWEEN 150 AND 199 AND id > 1")
        untouched = rows(a, "t", "k >= 100")
        before = oid(a)
        fleet.run(*RECLAIM)
        assert oid(a) != before and definitions(a) == partitioned

        fleet.run(*on_a(2))
        assert apart_from_partitions(definitions(a)) == apart_from_partitions(plain)
        writers.wait_for(20)

    assert len(untouched) == 300 and rows(a, "t", "k >= 100") == untouched
    assert a.sql("SELECT FROM t GROUP BY ticket HAVING count(*) > 1") == []
    assert a.sql("SELECT FROM t GROUP BY serial_no HAVING count(*) > 1") == []
    a.sql("DELETE FROM t WHERE k = 120")
    assert not rows(a, "child", "k = 120") and not rows(a, "split_child", "k = 120")
    for orphan in ("INSERT INTO split_child VALUES (120, 1)",
                   "INSERT INTO t (k, id, code) VALUES (120, 9, 'XXX')",
                   "INSERT INTO t (k, id, parent_id) VALUES (120, 9, 8)"):
        with pytest.raises(psycopg.errors.ForeignKeyViolation):
            a.sql(orphan)
    with pytest.raises(psycopg.Error) as refusal:
        a.sql("INSERT INTO t (k, id) VALUES (250, 9)")
    assert refusal.value.sqlstate == "BA001"
    assert a.as_user("app").sql("SELECT FROM t WHERE k >= 10 OR id = 1") == []
    assert_no_twins(fleet)


def test_another_owner_and_what_only_a_plain_table_has(lab):
    fleet = lab.fleet("a", "b", private=True)
    for shard in fleet.shards.values():
        shard.superuser.sql("CREATE ROLE keeper; GRANT keeper TO ballast;"
                            "GRANT CREATE ON SCHEMA public TO keeper")
    adopt(fleet, """
        CREATE TABLE t (k bigint NOT NULL, id bigint NOT NULL, v text, n serial,
                        EXCLUDE (n WITH =), CHECK (id > 0) NO INHERIT);
        CREATE UNIQUE INDEX named ON t (id, k);
        ALTER TABLE t REPLICA IDENTITY USING INDEX named, CLUSTER ON named, OWNER TO keeper""",
          "INSERT INTO t SELECT k, id, 'v' FROM keys, generate_series(1, 3) id")
    fleet.set(capture="triggers")
    a = fleet["a"]
    plain = definitions(a)
    with Writers(fleet, range(100), rate=200):
        fleet.run(*RECLAIM)
        assert definitions(a) == plain
        a.sql("ALTER TABLE t DROP CONSTRAINT t_n_excl, DROP CONSTRAINT t_id_check")
        fleet.run(*on_a(2))
    assert a.sql("SELECT relname, relowner::regrole::text FROM pg_index JOIN pg_class"
                 " ON oid = indexrelid WHERE indisreplident ORDER BY 1") == [
        ("named", "keeper"), ("t_p0_named", "keeper"), ("t_p1_named", "keeper")]
    assert_no_twins(fleet)


OBSTACLES = {
    "CREATE MATERIALIZED VIEW frozen AS TABLE t": "materialized view public.frozen",
    "CREATE RULE quiet AS ON DELETE TO t WHERE false DO INSTEAD NOTHING": "rule quiet",
    "CREATE FUNCTION of_row(t) RETURNS int RETURN 1": "function public.of_row",
    "CREATE FUNCTION counted() RETURNS bigint RETURN (SELECT count(*) FROM t)": "public.counted",
    "CREATE TABLE archive (old t[])": "column old of table public.archive",
    "CREATE UNIQUE INDEX lone ON t (v)": 'index "lone"',
    "CREATE PUBLICATION leaves FOR TABLE t": 'publication "leaves"',
    "SET ROLE postgres; CREATE PUBLICATION everything FOR ALL TABLES": 'publication "everything"',
    "SET ROLE postgres; CREATE VIEW theirs AS TABLE t": "does not own view public.theirs",
    "CREATE TABLE roams (a bigint, b bigint, CONSTRAINT roaming FOREIGN KEY (a, b) REFERENCES t"
    " ON UPDATE CASCADE) PARTITION BY HASH (b)": 'foreign key "roaming" can move a row',
    "CREATE TABLE t_p1 ()": 'the name "t_p1" is taken',
    "GRANT SELECT ON t TO app WITH GRANT OPTION; SET ROLE app; GRANT SELECT ON t TO PUBLIC":
        "role app has passed on",
    "ALTER TABLE t ADD CONSTRAINT loose FOREIGN KEY (k, id) REFERENCES t NOT VALID":
        'constraint "loose" is NOT VALID',
    "ALTER TABLE t ADD CONSTRAINT own CHECK (id > 0) NO INHERIT NOT VALID":
        'constraint "own" is NOT VALID',
    """CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
       AS 'BEGIN NEW.k := NEW.k + 1; RETURN NEW; END';
       CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION stamp()""":
        'trigger "stamp" sets the partition column',
    "CREATE TRIGGER batch AFTER INSERT ON t REFERENCING NEW TABLE AS n FOR EACH ROW"
    " EXECUTE FUNCTION stamp()": 'row trigger "batch"',
}


def test_each_obstacle_is_named_before_any_shard_is_touched(fleet):
    for statement in OBSTACLES:
        fleet["b"].superuser.sql(f"SET ROLE ballast; SET search_path = public; {statement}")
    before = [definitions(shard) for shard in fleet.shards.values()]
    refusal = fleet.fails(*by_hash(2))
    assert [named for named in OBSTACLES.values() if named not in refusal] == []
    assert f"found {len(OBSTACLES)} obstacles" in refusal
    assert [definitions(shard) for shard in fleet.shards.values()] == before
    assert fleet.json("status")["moves"] == []

    a = fleet["a"]
    a.sql("ALTER TABLE t ADD home regclass DEFAULT 't'::regclass")
    assert "default value for column home" in fleet.fails(*RECLAIM)
    a.sql("ALTER TABLE t DROP home")
    fleet.run(*on_a(2))
    a.sql("CREATE TRIGGER same BEFORE UPDATE ON t FOR EACH ROW"
          " EXECUTE FUNCTION suppress_redundant_updates_trigger();"
          "ALTER TABLE t_p0 DISABLE TRIGGER same, ALTER v SET NOT NULL;"
          "CREATE INDEX local ON t_p0 (v);"
          "CREATE VIEW part AS SELECT * FROM t_p1, (TABLE t) x(a, b, c)")
    refusal = fleet.fails(*on_a(3))
    assert "index public.local" in refusal and "view public.part" in refusal
    assert 'trigger "same" is enabled' in refusal and 'column "v" may be NULL' in refusal
    assert len(partitions(a)) == 2 and accepts_writes(a, 5)


def test_foreign_keys_act_in_their_old_order(fleet):
    fleet["a"].sql("""CREATE TABLE message (k bigint, sender bigint, receiver bigint,
          CONSTRAINT sent FOREIGN KEY (k, sender) REFERENCES t ON DELETE CASCADE,
          CONSTRAINT received FOREIGN KEY (k, receiver) REFERENCES t);
        INSERT INTO message VALUES (5, 1, 1), (6, 1, 1); DELETE FROM t WHERE k = 5""")
    before = oid(fleet["a"])
    fleet.run(*RECLAIM)
    fleet["a"].sql("DELETE FROM t WHERE k = 6")
    assert oid(fleet["a"]) != before and fleet["a"].sql("TABLE message") == []


def test_a_default_privilege_that_is_revoked_meanwhile_does_not_survive(fleet):
    fleet["a"].sql("REVOKE ALL ON t FROM app; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app")
    fleet.run(*RECLAIM, "--hold")
    fleet["a"].sql("ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM app")
    fleet.run("cutover")
    assert not fleet["a"].value("SELECT has_table_privilege('app', 't', 'SELECT')")


def test_new_partitions_are_closed_to_an_owner_whose_row_security_is_forced(lab):
    fleet = lab.standard_fleet(private=True)
    a = fleet["a"]
    a.superuser.sql("""ALTER ROLE ballast BYPASSRLS; GRANT app TO ballast;
        GRANT CREATE ON SCHEMA public TO app; CREATE POLICY even ON t USING (id % 2 = 0);
        ALTER TABLE t OWNER TO app, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    fleet.run(*on_a(2))
    assert a.as_user("app").value("SELECT count(*) FROM t") == 400
    assert rows(a, "t_p0") and not a.as_user("app").sql("TABLE t_p0")


def test_moves_and_rebuilds_keep_out_of_each_other_s_way(fleet):
    move = ("move", "100..200", "--to", "b", *FAST)
    fleet.run(*on_a(2), "--hold")
    assert "move 1" in fleet.fails(*move)
    assert "move 1" in fleet.fails(*on_a(3))
    fleet.run("check")
    fleet.run("cutover")
    assert len(partitions(fleet["a"])) == 2 and partitions(fleet["b"]) == {}
    fleet.run("check")
    assert "nothing to roll back" in fleet.fails("rollback")

    fleet.run(*move)
    assert "ballast cleanup" in fleet.fails(*on_a(3))
    fleet.run("cleanup", "--grace", "0")
    fleet.run(*by_hash(3))
    assert fleet.json("status")["version"] == 2
    assert_no_twins(fleet)
