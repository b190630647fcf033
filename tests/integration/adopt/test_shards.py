"""`shard add|set|cordon|remove|replace` and `map show|history|diff`."""

import psycopg
import pytest

from harness import postgres_bin
from harness.lab import STANDARD_TABLE

OWNS = {"a": ["..200"], "b": ["200.."]}

SCHEMA = """
    CREATE EXTENSION citext;
    CREATE SCHEMA "Billing";
    CREATE TYPE mood AS ENUM ('calm', 'it''s; fine');
    CREATE TABLE currencies (id serial PRIMARY KEY, code citext,
                             loud text GENERATED ALWAYS AS (upper(code)) STORED);
    CREATE TABLE "Billing"."Line Items" (k bigint, id int, m mood, c int REFERENCES currencies,
                                         PRIMARY KEY (k, id)) PARTITION BY HASH (id);
    CREATE TABLE "Billing".p0 PARTITION OF "Billing"."Line Items" FOR VALUES WITH (MODULUS 1, REMAINDER 0);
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
