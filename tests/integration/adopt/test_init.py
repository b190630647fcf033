"""`init`, `locate` and `uninstall`."""

import psycopg
import pytest

from harness.lab import STANDARD_TABLE

OWNS = {"a": ["..200"], "b": ["200.."]}


@pytest.fixture
def bare(lab):
    fleet = lab.fleet("a", "b")
    fleet.everywhere(STANDARD_TABLE)
    return fleet


def installed(fleet):
    """The databases that have ballast's schema or a trigger."""
    return [database.name for database in {fleet.catalog, *fleet.shards.values()}
            if database.value("SELECT to_regnamespace('ballast') IS NOT NULL "
                              "OR EXISTS (SELECT FROM pg_trigger WHERE NOT tgisinternal)")]


def assert_fenced(fleet):
    for shard, owned, foreign in ("a", 199, 200), ("b", 200, 199):
        fleet[shard].sql("INSERT INTO t VALUES (%s, -1)", owned)
        with pytest.raises(psycopg.Error) as error:
            fleet[shard].sql("INSERT INTO t VALUES (%s, -1)", foreign)
        assert error.value.sqlstate == "BA001"


def test_init_fences_each_shard_and_can_be_repeated(fleet):
    assert_fenced(fleet)
    assert fleet.json("locate", "0200") == {"shard": "b", "position": 200, "version": 1}
    assert fleet.json("locate", "-5")["shard"] == "a"
    assert "already adopted" in fleet.run("init", yes=False).stdout
    assert fleet.json("init")["changed"] is False


def test_uninstall_leaves_only_the_rows(fleet):
    assert "--yes" in fleet.fails("uninstall", yes=False)
    fleet.run("uninstall")
    assert not installed(fleet)
    assert fleet["a"].value("SELECT count(*) FROM t") == 1000
    assert fleet.json("uninstall")["changed"] is False
