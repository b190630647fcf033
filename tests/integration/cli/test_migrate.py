"""`next_release` is ballast with more migration steps, which it reads from the fleet's folder."""

import json

import pytest

from harness import BALLAST, Process, Writers, accepts_writes, owned_rows


@pytest.fixture
def newer(fleet):
    (fleet.folder / "catalog.1").write_text("ALTER TABLE ballast.member ADD note text -- no end")
    (fleet.folder / "shard.1").write_text("CREATE TABLE ballast.extra (key {{key}});")
    (fleet.folder / "shard.2").write_text(
        "INSERT INTO ballast.extra VALUES (7); ALTER TABLE ballast.shard ADD note text")

    def start(*args):
        command = [BALLAST.parent / "next_release", *args, "--yes"]
        fleet.processes.append(Process(command, fleet.env, fleet.folder))
        return fleet.processes[-1]

    return start


def formats(fleet):
    return [fleet.catalog.value("SELECT format FROM ballast.fleet"),
            *(shard.value("SELECT format FROM ballast.shard") for shard in fleet.shards.values())]


def refusal(process):
    result = process.wait(check=False)
    assert result.returncode == 1
    return result.stderr


def test_a_fleet_migrates_under_writers_and_works_afterwards(fleet, newer):
    assert fleet.json("migrate") == {"migrated": []}
    told = refusal(newer("status"))
    assert "the catalog was written by an older ballast" in told and "ballast migrate" in told

    with Writers(fleet) as writers:
        with fleet["a"].connect() as holder:
            holder.execute("BEGIN; SELECT ballast.guard(1)")
            migration = newer("migrate", "--json")
            migration.wait_until(lambda: fleet["a"].value(
                "SELECT true FROM pg_locks WHERE NOT granted"), "waiting for the transaction")
            fleet["a"].sql("SET lock_timeout = '5s'; SELECT ballast.guard(2)")
            assert formats(fleet) == [1, 1, 1]
        assert migration.wait().json["migrated"] == [
            {"what": 'shard "a"', "from": 1, "to": 3}, {"what": 'shard "b"', "from": 1, "to": 3},
            {"what": "the catalog", "from": 1, "to": 2}]
        newer("move", "100..200", "--to", "b").wait()
        writers.wait_for(10)
    assert not accepts_writes(fleet["a"], 150) and accepts_writes(fleet["b"], 150)
    assert "Nothing changed" in newer("migrate").wait().stdout
    assert fleet["b"].sql("SELECT key, pg_typeof(key)::text FROM ballast.extra") == [(7, "bigint")]
    for command in "status", "migrate":
        assert "the catalog was written by a newer ballast" in fleet.fails(command)

    newer("cleanup", "--grace", "0").wait()
    saved = fleet.folder / newer("uninstall", "--json").wait().json["map"]
    assert json.loads(saved.read_text())["ranges"][0] == {"range": "..100", "shard": "a"}
    assert fleet["a"].value("SELECT to_regnamespace('ballast')") is None


def test_a_migration_that_cannot_finish_leaves_each_database_whole(fleet, newer):
    before = owned_rows(fleet)
    fleet.run("move", "0..10", "--to", "b", "--hold")
    assert "move 1 is unfinished" in refusal(newer("migrate"))
    fleet.run("abort")
    fleet["b"].sql("UPDATE ballast.shard SET name = 'z'")
    assert "leads to another database" in refusal(newer("migrate"))
    fleet["b"].sql("UPDATE ballast.shard SET name = 'b', format = 0")
    assert "unknown format 0" in refusal(newer("migrate"))
    assert formats(fleet) == [1, 1, 0]

    fleet["b"].sql("UPDATE ballast.shard SET format = 1; ALTER TABLE ballast.shard ADD note text")
    assert '"note"' in refusal(newer("migrate"))
    assert formats(fleet) == [1, 3, 1]
    assert fleet["b"].value("SELECT to_regclass('ballast.extra')") is None
    fleet["b"].sql("ALTER TABLE ballast.shard DROP note")
    newer("migrate").wait()
    assert formats(fleet) == [2, 3, 3] and owned_rows(fleet) == before
    assert fleet["a"].value("SELECT count(*) FROM ballast.extra") == 1


def test_a_former_shard_can_be_migrated_and_join_again(lab, fleet, newer):
    url = lab.database().url
    fleet.run("shard", "add", "c", url)
    fleet.run("shard", "remove", "c")
    newer("migrate").wait()
    assert "older ballast" in refusal(newer("shard", "add", "c", url))
    assert "a former shard" in newer("migrate", "--former-shard", url).wait().stdout
    newer("shard", "add", "c", url).wait()
