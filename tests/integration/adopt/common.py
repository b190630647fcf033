"""What the tests of adoption and preflight share."""

import psycopg
import pytest

from harness import leftovers

OWNS = {"a": ["..200"], "b": ["200.."]}
MOVE = ("move", "100..200", "--to", "b")


def installed(fleet):
    """The databases that have ballast's schema or a trigger."""
    return [database.name for database in {fleet.catalog, *fleet.shards.values()}
            if database.value("SELECT to_regnamespace('ballast') IS NOT NULL "
                              "OR EXISTS (SELECT FROM pg_trigger WHERE NOT tgisinternal)")]


def assert_refuses(database, statement):
    with pytest.raises(psycopg.Error) as error:
        database.sql(statement)
    assert error.value.sqlstate == "BA001"


def obstacles(fleet):
    """What `check` lists as blocking."""
    result = fleet.run("check", "--json", check=False)
    found = result.json["obstacles"]
    assert result.returncode == (1 if found else 0)
    assert all(obstacle["remedy"] for obstacle in found)
    return found


def assert_lists(problems, *expected):
    """Each of `expected` holds the words of one problem, and there is no other problem."""
    for words in expected:
        assert any(all(word in problem for word in words) for problem in problems), problems
    for problem in problems:
        assert any(all(word in problem for word in words) for words in expected), problem


def assert_refused(fleet, *expected):
    """Both `check` and a move name just these obstacles, and nothing changes."""
    assert_lists([obstacle["problem"] for obstacle in obstacles(fleet)], *expected)
    return assert_move_refused(fleet, *expected)


def assert_move_refused(fleet, *expected):
    version = fleet.catalog.value("SELECT version FROM ballast.fleet")
    printed = fleet.fails(*MOVE)
    listed = printed.partition("Nothing has changed.")[2].splitlines()
    assert_lists([line for line in listed if line[:4].strip(" .").isdigit()], *expected)
    assert fleet.catalog.value("SELECT count(*) FROM ballast.move") == 0
    assert fleet.catalog.value("SELECT version FROM ballast.fleet") == version
    assert not leftovers(fleet)
    return printed
