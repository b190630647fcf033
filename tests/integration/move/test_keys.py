"""The stream, the copy, the fence and cleanup must agree on which keys move."""

import pytest

from harness import owned_rows, rows
from tests.integration.move.support import CLEANUP, FAST, assert_tidy, recorded

AWKWARD = ["O'Br\"ien", "{a,b}", "back\\slash", "NULL", "", " padded ", "%s $1 {0}", "é😀", "a\nb"]


@pytest.mark.one_in(2)
@pytest.mark.parametrize("column, value, key", [
    ("smallint", "n - 100", {"hash": "none"}),
    ("int", "n - 100", {"hash": "postgres"}),
    ("bigint", "(n - 100) * 10000000019", {"hash": "murmur3"}),
    ("bigint", "(n - 100) * 1031", {"hash": "none", "shift": 10}),
    ("tenant", "n", {"sql": "key * key / 3"}),
    ("uuid", "md5(n::text)::uuid", {"hash": "postgres"}),
    ("uuid", "md5(n::text)::uuid", {"hash": "md5"}),
    ("text", "'é' || n", {"hash": "crc32"}),
    ("varchar(20)", "'😀' || n", {"hash": "java"}),
    ("text", "n", {"hash": "hashtext"}),
], ids=str)
def test_changes_are_followed_under_each_key_function(lab, column, value, key):
    fleet = lab.fleet("a", "b")
    fleet.everywhere("CREATE DOMAIN tenant AS int;"
                     f"CREATE TABLE t (k {column}, id int, n int, PRIMARY KEY (k, id))")
    fleet["a"].sql(f"INSERT INTO t SELECT {value}, 1, n FROM generate_series(1, 200) n")
    fleet.init({"t": "k"}, {"a": ["0..16"], "b": []}, key={**key, "buckets": 16})
    fleet.run("move", "3..11", "--to", "b", "--hold", *FAST)
    fleet["a"].sql(f"""DELETE FROM t WHERE n % 3 = 0; UPDATE t SET n = n + 1 WHERE n % 3 = 1;
                       UPDATE t SET k = {value}, id = 2
                       WHERE n % 2 = 0 AND k <> ({value})::{column}""")
    expected = rows(fleet["a"])
    fleet.run("cutover")
    assert recorded(fleet, "rows_repaired") == 0
    fleet.run(*CLEANUP)
    assert rows(fleet["a"]) and rows(fleet["b"]) and owned_rows(fleet) == expected
    assert_tidy(fleet)


@pytest.mark.parametrize("capture", ["auto", "triggers"])
def test_keys_are_text_and_never_syntax(lab, capture):
    fleet = lab.fleet("a", "b")
    fleet.everywhere("CREATE TABLE t (k text, id text, n int, PRIMARY KEY (k, id))")
    fleet["a"].sql("INSERT INTO t SELECT k, id, 0 FROM unnest(%s::text[]) k, unnest(%s::text[]) id",
                   [*AWKWARD, "stays"], AWKWARD)
    fleet.init({"t": "k"}, {"a": ["0..16"], "b": []}, key={"hash": "hashtext", "buckets": 16})
    fleet.set(capture=capture)
    fleet.run("move", *(word for key in AWKWARD for word in ("--key", key)), "--to", "b", "--hold",
              *FAST)
    fleet["a"].sql("UPDATE t SET n = 1; DELETE FROM t WHERE k = id")
    expected = rows(fleet["a"], "t", "k <> 'stays'")
    fleet.run("cutover")
    fleet.run(*CLEANUP)
    assert rows(fleet["b"]) == expected
    assert fleet["a"].sql("SELECT DISTINCT k FROM t") == [("stays",)]


def test_ranges_at_both_ends_of_the_key_space_and_an_empty_one(fleet):
    fleet["a"].sql("INSERT INTO t VALUES (-9223372036854775808, 1, 'least')")
    fleet["b"].sql("INSERT INTO t VALUES (9223372036854775807, 1, 'most')")
    expected = owned_rows(fleet)
    for span, target in ("..10", "b"), ("1000..2000", "a"), ("290..", "a"):
        fleet.run("move", "--to", target, *FAST, span)
    fleet.run(*CLEANUP)
    assert rows(fleet["b"], "t", "v = 'least'") and rows(fleet["a"], "t", "v = 'most'")
    assert owned_rows(fleet) == expected
    assert_tidy(fleet)
