"""Checks spec/cutover.pml with spin, and that the check catches each broken variant."""

import re
import subprocess
from pathlib import Path

import pytest

MODEL = Path(__file__).parents[3] / "spec" / "cutover.pml"


def violation(folder, options):
    """The name of the first property that fails in an exhaustive search, or None."""
    defines = [f"-D{option}" for option in options.split()]
    subprocess.run(["spin", *defines, "-a", MODEL], cwd=folder, check=True)
    subprocess.run(["gcc", "-w", "-DSAFETY", "-o", "pan", "pan.c"], cwd=folder, check=True)
    # -E: a worker that blocks for ever is one that failed, which is allowed.
    report = subprocess.run(["./pan", "-E", "-n", "-w22"], cwd=folder, check=True,
                            capture_output=True, text=True).stdout
    if found := re.search(r"pan:1: assertion violated (\w+)", report):
        return found[1]
    assert "errors: 0" in report and "not completed" not in report, report
    assert "too small" not in report, report
    return None


@pytest.mark.parametrize("options", [
    "ATTEMPTS=3", "ROUTER", "FAILOVER=SOURCE", "FAILOVER=TARGET", "FAILOVER=CATALOG"])
def test_the_protocol_keeps_i1_and_i2(tmp_path, options):
    assert violation(tmp_path, options) is None


@pytest.mark.parametrize("options, broken", [
    ("GRANT_BEFORE_RELEASE", {"one_writer"}),
    ("RELEASE_WITHOUT_LOCK", {"nothing_lost"}),
    ("SHARDS_IGNORE_CLAIMS", {"one_writer", "nothing_lost", "served"}),
    ("PUBLISH_UNCHECKED", {"one_writer", "nothing_lost"}),
    ("RELEASE_NOT_DURABLE FAILOVER=SOURCE", {"one_writer", "nothing_lost"}),
    ("RECLAIM_NOT_DURABLE FAILOVER=SOURCE", {"served"}),
    ("LAST_ROUND_NOT_DURABLE FAILOVER=TARGET", {"nothing_lost"}),
    ("PUBLISH_NOT_DURABLE FAILOVER=CATALOG", {"one_writer", "nothing_lost"}),
    ("TAKEOVER_NOT_DURABLE FAILOVER=CATALOG", {"one_writer", "nothing_lost"}),
    ("CUTOVER_IGNORES_LEASES ROUTER", {"read_is_current"}),
    ("RENEWAL_IGNORES_NOTICE ROUTER", {"read_is_current"}),
    ("READER_SKIPS_RECHECK ROUTER", {"read_is_current"}),
], ids=lambda value: value.split()[0] if isinstance(value, str) else "")
def test_a_broken_variant_is_caught(tmp_path, options, broken):
    assert violation(tmp_path, options) in broken
