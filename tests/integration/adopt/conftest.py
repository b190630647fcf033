import pytest

from harness.lab import STANDARD_TABLE


@pytest.fixture
def bare(lab):
    """Shards a and b with an empty table t, not yet adopted."""
    fleet = lab.fleet("a", "b")
    fleet.everywhere(STANDARD_TABLE)
    return fleet
