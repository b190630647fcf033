"""Going back during the grace period."""

import pytest

from harness import Writers, accepts_writes, owned_rows, rows
from tests.integration.move.support import (
    CLEANUP, FAST, IN_RANGE, MOVE, ROLLBACK, assert_tidy, latest)


def test_a_rollback_keeps_new_writes_and_copies_only_what_differs(fleet):
    fleet.run(*MOVE)
    versions = f"SELECT xmin, k, id FROM t WHERE {IN_RANGE}"
    before = set(fleet["a"].sql(versions))
    fleet["b"].sql("""UPDATE t SET v = 'new' WHERE k = 150; DELETE FROM t WHERE k = 151;
                      INSERT INTO t VALUES (152, 9, 'new')""")
    expected = owned_rows(fleet)
    fleet.run(*ROLLBACK)
    assert fleet.json("locate", 150) | {"position": 150} == {"shard": "a", "position": 150,
                                                             "version": 3}
    assert owned_rows(fleet) == expected
    assert len(set(fleet["a"].sql(versions)) - before) == 6
    assert accepts_writes(fleet["a"]) and not accepts_writes(fleet["b"])
    fleet.run(*CLEANUP)
    assert owned_rows(fleet) == expected
    assert_tidy(fleet)


def test_repeating_a_rollback_does_not_roll_it_back(fleet):
    fleet.run(*MOVE)
    fleet.run(*ROLLBACK)
    fleet.run(*ROLLBACK)
    fleet.run("rollback", 1, *FAST)
    assert fleet.owner(150) == "a" and fleet.json("status")["version"] == 3


@pytest.mark.parametrize("capture", ["auto", "triggers"])
def test_there_and_back_again_under_load(fleet, capture):
    fleet.set(capture=capture)
    with Writers(fleet, range(90, 210), rate=400) as writers:
        for command in MOVE, ROLLBACK, MOVE, ("move", "120..210", "--to", "a", *FAST):
            fleet.run(*command)
            writers.wait_for(30)
        fleet.run(*CLEANUP)
    assert_tidy(fleet)


def test_a_rollback_after_cleanup_loses_nothing(fleet):
    expected = owned_rows(fleet)
    fleet.run(*MOVE)
    fleet.run(*CLEANUP)
    result = fleet.run("rollback", 1, *FAST, check=False)
    assert fleet.owner(150) == ("a" if result.returncode == 0 else "b")
    assert owned_rows(fleet) == expected


def test_an_aborted_rollback_leaves_the_new_owner_in_charge(fleet):
    fleet.run(*MOVE)
    fleet["b"].sql("UPDATE t SET v = 'new' WHERE k = 150")
    expected = owned_rows(fleet)
    fleet.run("rollback", "--hold", *FAST)
    fleet.run(*CLEANUP, check=False)  # It must leave alone the rows that are being reused.
    fleet.run("verify")
    fleet.run("abort")
    fleet.run(*CLEANUP)
    assert fleet.owner(150) == "b" and owned_rows(fleet) == expected
    assert_tidy(fleet)


def test_a_range_that_went_on_to_a_third_shard_and_came_home(lab):
    fleet = lab.standard_fleet(names=("a", "b", "c"))
    with Writers(fleet, range(90, 210), rate=300) as writers:
        for span, target in ("100..200", "b"), ("150..250", "c"), ("170..220", "a"):
            fleet.run("move", span, "--to", target, *FAST)
            writers.wait_for(20)
        assert "owns" in fleet.fails("rollback", 1, *FAST)
        fleet.run(*CLEANUP)
    assert latest(fleet)["stage"] == "done"
    assert rows(fleet["a"], "t", "k = 180")
    assert_tidy(fleet)
