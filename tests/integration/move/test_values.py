"""Every kind of value, between tables and servers that differ."""

import itertools

import pytest

from harness import owned_rows, rows, stray_rows
from tests.integration.move.support import (
    CLEANUP, FAST, MOVE, OWNS, ROLLBACK, adopt, assert_refused, assert_tidy, held, recorded)

# For each type, values that a careless round trip would change.
BUILT_IN = {
    "bool": ["t"], "int2": ["-32768"], "int4": ["2147483647"], "int8": ["-9223372036854775808"],
    "float4": ["1.1754944e-38", "NaN", "-0"], "float8": ["0.30000000000000004", "-Infinity", "-0"],
    "numeric": ["1.500", "NaN", "Infinity", "1e-300"], "numeric(7,-2)": ["12345"],
    "money": ["-92233720368547758.08"], "text": ["", "\\N", "a\tb\r\n\\.\n", "é😀'\""],
    "varchar(5)": ["a  "], "char(5)": ["a"], '"char"': ["\\377", ""], "name": ["N m"],
    "bytea": ["\\x00ff5c0a", ""], "date": ["0044-03-15 BC", "infinity", "2020-02-03"],
    "time": ["24:00"], "timetz": ["01:02:03.000004+05:45"], "timestamp": ["-infinity"],
    "timestamptz": ["1883-11-18 12:00:00.000001-00:25:21"],
    "interval": ["-1 year +2 days -00:00:00.000001", "-1 day -2 hours", "24 hours"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"], "json": ['{"b": 1,  "b": 2}', "null"],
    "jsonb": ['{"a": 1.0, "\\u00e9": []}', "null"], "jsonpath": ["$.a[*] ? (@ > 1)"],
    "inet": ["::1/64"], "cidr": ["127.0.0.0/8"], "macaddr": ["08:00:2b:01:02:03"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"], "bit(3)": ["101"], "varbit": ["", "0010"],
    "point": ["(0.1,-0)"], "line": ["{1,2,3}"], "lseg": ["[(0,0),(1,1)]"], "box": ["(1,1),(0,0)"],
    "path": ["[(0,0),(1,1)]", "((0,0),(1,1))"], "polygon": ["((0,0),(1,1),(1,0))"],
    "circle": ["<(0,0),1>"], "tsvector": ["a:1A 'b c':2", ""], "tsquery": ["a <-> !b:*"],
    "int4range": ["empty", "(,5]"], "tstzrange": ["[2020-02-03,infinity)"],
    "nummultirange": ["{[1.0,2.00),(3,)}", "{}"], "oid": ["4294967295"], "pg_lsn": ["FF/1"],
    "tid": ["(1,2)"], "xid": ["7"], "xid8": ["4294967299"], "cid": ["3"],
    "pg_snapshot": ["10:20:14"], "int2vector": ["1 2"], "oidvector": ["1 2"], "refcursor": ["c"],
    "int[]": ["[0:1][-1:0]={{1,NULL},{3,4}}", "{}"], "text[]": ['{NULL,"NULL",""}'],
    "box[]": ["{(1,1),(0,0);(2,2),(0,0)}"],
}
USER_DEFINED = {
    "mood": ["ok"], "mood[]": ["{sad,NULL}"], "positive": ["1"], "positive[]": ["{1,2}"],
    "pair": ['(,"")', "(,)"], "pair[]": ['{"(ok,x)"}'], "moodrange": ["[sad,ok]"],
    "aclitem": ["app=r/ballast"], "aclitem[]": ["{app=r/ballast}"], "regclass": ["public.named"],
    "regclass[]": ["{public.named}"], "regtype": ["public.mood"], "pointer": ["public.named"],
    "regconfig": ["english"], "regrole": ["app"], "named": ["(1)"], "citext": ["MiXed"],
    "hstore": ['a=>NULL, "b c"=>1'], "ltree": ["a.b"], "xml": ["text <a/> more"],
}
TYPES = """
    CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION ltree;
    CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TYPE pair AS (m mood, s text); CREATE TYPE moodrange AS RANGE (subtype = mood);
    CREATE DOMAIN pointer AS regclass; CREATE TABLE named (n int);"""

ODD_SETTINGS = {
    "a": {"datestyle": "SQL, DMY", "intervalstyle": "sql_standard", "timezone": "Asia/Kathmandu",
          "extra_float_digits": "-10", "bytea_output": "escape", "search_path": "nowhere",
          "standard_conforming_strings": "off", "client_encoding": "LATIN1",
          "default_transaction_isolation": "serializable", "quote_all_identifiers": "on"},
    "b": {"datestyle": "Postgres, MDY", "intervalstyle": "iso_8601", "timezone": "America/Lima",
          "array_nulls": "off", "xmloption": "document", "transform_null_equals": "on",
          "default_transaction_read_only": "on", "synchronous_commit": "off"},
}


def insert_samples(shard, samples, key):
    with shard.superuser.connect() as connection:
        for n in range(5):
            values = [each[n] if n < len(each) else None for each in samples.values()]
            places = ", ".join(f"%s::text::{type_}" for type_ in samples)
            connection.execute(f"INSERT INTO t VALUES ({key}, {n}, {places})", values)


def test_an_array_that_once_held_a_null_equals_its_copy(lab):
    fleet = adopt(lab.fleet("a", "b"), "CREATE TABLE t (k bigint PRIMARY KEY, a int[])",
                  "INSERT INTO t SELECT k, '{1,NULL}' FROM keys; UPDATE t SET a[2] = 5")
    as_sent = "SELECT array_send(a) FROM t WHERE k = 150"
    with held(fleet):
        assert fleet["a"].value(as_sent) != fleet["b"].value(as_sent)


def test_the_row_hash_tells_any_two_values_of_a_type_apart(lab):
    samples = BUILT_IN | USER_DEFINED
    columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(samples))
    fleet = adopt(lab.fleet("a", "b"), f"{TYPES} CREATE TABLE t (k bigint, id int, {columns},"
                  "PRIMARY KEY (k, id))", "SELECT")
    pairs = [(f"c{n}", type_, *pair) for n, (type_, values) in enumerate(samples.items())
             for pair in itertools.combinations([None, *values], 2)]
    with fleet["a"].connect() as source, fleet["b"].connect() as target:
        for n, (column, type_, value, _) in enumerate(pairs):
            source.execute(f"INSERT INTO t (k, id, {column}) VALUES (150, {n}, %s::text::{type_})",
                           [value])
        fleet.run(*MOVE, "--hold")
        target.execute("SET ballast.mover = on")
        for n, (column, type_, _, other) in enumerate(pairs):
            target.execute(f"UPDATE t SET {column} = %s::text::{type_} WHERE id = {n}", [other])
    fleet.run("verify", "--repair")
    assert recorded(fleet, "rows_repaired") == len(pairs)


@pytest.mark.parametrize("source, target", [(15, 15), (15, 18), (18, 15)])
@pytest.mark.parametrize("samples", [BUILT_IN, BUILT_IN | USER_DEFINED], ids=["built-in", "b13"])
def test_every_type_survives_servers_that_are_set_up_differently(lab, samples, source, target):
    fleet = lab.fleet(a=lab.database(lab.shared_server(0, source)),
                      b=lab.database(lab.shared_server(1, target)))
    columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(samples))
    fleet["b"].sql("CREATE TYPE shifts_every_oid AS ENUM ()")
    fleet.everywhere(TYPES)
    fleet.everywhere(f"CREATE TABLE t (k bigint, id bigint, {columns}, PRIMARY KEY (k, id))")
    insert_samples(fleet["a"], samples, 150)
    insert_samples(fleet["b"], samples, 250)
    for name, settings in ODD_SETTINGS.items():
        for setting, value in settings.items():
            fleet[name].superuser.sql(
                f"ALTER ROLE ballast IN DATABASE {fleet[name].name} SET {setting} = '{value}'")
    fleet.catalog = lab.database()
    fleet.init({"t": "k"}, OWNS)
    with held(fleet):
        insert_samples(fleet["a"], samples, 151)


def test_tables_laid_out_differently(lab):
    fleet = adopt(
        lab.fleet("a", "b"),
        "CREATE TABLE t (k bigint, gone int, id bigint, x int, y int, v text, PRIMARY KEY (k, id));"
        "ALTER TABLE t DROP gone",
        "INSERT INTO t (k, id, x, y, v) SELECT k, 1, 2, 3, repeat('v', 5000) FROM keys",
        schema_b="CREATE TABLE t (y int, v text COMPRESSION lz4, id bigint, x int, k bigint,"
                 " PRIMARY KEY (id, k)) WITH (fillfactor = 30); CREATE INDEX ON t USING hash (x)")
    with held(fleet):
        fleet["a"].sql("UPDATE t SET x = 4 WHERE k = 150; DELETE FROM t WHERE k = 151")


@pytest.mark.parametrize("capture", ["auto", "triggers"])
def test_names_that_need_quotes(lab, capture):
    table, key = '''"Sch.ema"."Or""der; {0} %s $$"''', "Ten'ant \"é\" {}"
    column = '"Ten\'ant ""é"" {}"'
    fleet = lab.fleet("a", "b")
    fleet.everywhere(f'''CREATE SCHEMA "Sch.ema"; CREATE TABLE {table} ({column} int,
        "select" serial, "a\\b$1" text, key text, "row" int, t int,
        PRIMARY KEY ({column}, "select"))''')
    fleet["a"].sql(f"INSERT INTO {table} ({column}) SELECT generate_series(0, 199)")
    fleet.init({table: key}, OWNS)
    fleet.set(capture=capture)
    fleet.run(*MOVE, "--hold")
    fleet["a"].sql(f"UPDATE {table} SET key = 'new'; DELETE FROM {table} WHERE {column} = 150")
    expected = rows(fleet["a"], table)
    fleet.run("cutover")
    fleet.run(*ROLLBACK)
    fleet.run(*MOVE)
    fleet.run(*CLEANUP)
    assert owned_rows(fleet, table, key) == expected and not stray_rows(fleet, table, key)
    assert rows(fleet["b"], table).total() == 99


def test_b16_text_keys_under_different_collations(lab):
    fleet = lab.fleet(a=lab.database(options="LOCALE_PROVIDER icu ICU_LOCALE 'en'"),
                      b=lab.database(lab.shared_server(1), "LOCALE 'C'"))
    fleet.everywhere("CREATE TABLE t (k text, id text, v text, PRIMARY KEY (k, id))")
    fleet["a"].sql("""
        CREATE TEMP VIEW words AS SELECT unnest('{a,B,é,a-b,ab,A,z,Z,_,""}'::text[]) AS word;
        INSERT INTO t SELECT x.word || y.word, z.word || n, repeat('v', 100)
        FROM words x, words y, words z, generate_series(1, 3) n ON CONFLICT DO NOTHING; ANALYZE""")
    fleet.init({"t": "k"}, {"a": ["0..16"], "b": []}, key={"hash": "hashtext", "buckets": 16})
    fleet.set(chunk_size="16kB")
    fleet.run("move", "4..12", "--to", "b", "--hold", *FAST)
    fleet["a"].sql("UPDATE t SET v = 'new' WHERE id LIKE 'é%'; DELETE FROM t WHERE id LIKE 'B%'")
    fleet.run("cutover")
    fleet.run("move", "--key", "a-b", "--to", "a" if fleet.owner("a-b") == "b" else "b", *FAST)
    expected = owned_rows(fleet)
    assert expected == rows(fleet["a"])
    fleet.run(*CLEANUP)
    assert rows(fleet["a"]) and rows(fleet["b"]) and owned_rows(fleet) == expected
    assert_tidy(fleet)


def encoded_fleet(lab, source, target, value):
    fleet = lab.fleet(a=lab.database(lab.shared_server(0), f"ENCODING {source} LOCALE 'C'"),
                      b=lab.database(lab.shared_server(1), f"ENCODING {target} LOCALE 'C'"),
                      catalog=lab.database())
    fleet.everywhere("CREATE TABLE t (k bigint, id text, v text, PRIMARY KEY (k, id))")
    fleet["a"].sql(f"INSERT INTO t VALUES (150, {value}, {value}), (151, {value}, '')")
    fleet.configure({"t": "k"}, OWNS)
    return fleet


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_b17_bytes_survive_between_equal_encodings(lab, encoding):
    fleet = encoded_fleet(lab, encoding, encoding, r"E'\xFF'")
    fleet.run("init")
    fleet.run(*MOVE, "--hold")
    fleet["a"].sql(r"UPDATE t SET v = v || E'\xFE' WHERE k = 150; DELETE FROM t WHERE k = 151")
    fleet.run("cutover")
    assert fleet["b"].sql(f"SELECT k, convert_to(id, '{encoding}'), convert_to(v, '{encoding}') "
                          "FROM t") == [(150, b"\xff", b"\xff\xfe")]


@pytest.mark.parametrize("source, target, value", [
    ("UTF8", "LATIN1", "'😀'"), ("SQL_ASCII", "UTF8", r"E'\xFF'")])
def test_b17_no_character_is_substituted(lab, source, target, value):
    fleet = encoded_fleet(lab, source, target, value)
    result = fleet.run("init", check=False)
    message = result.stderr + result.stdout
    if result.returncode == 0:
        message = fleet.fails(*MOVE)
        assert_refused(fleet)
    assert source in message and target in message
    assert not rows(fleet["b"])
