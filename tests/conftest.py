"""Of a large matrix of faults only a sample runs, unless all of it is asked for."""

import zlib
from collections import defaultdict

import pytest


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="run every case, at its full size")


def pytest_configure(config):
    config.addinivalue_line("markers", "one_in(n, always=()): without --exhaustive, run every nth"
                            " case, and those with one of these parameters")


# Last, so that the cases that -k or a name has chosen are the ones to be counted.
@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("exhaustive"):
        return
    matrices = defaultdict(list)
    for item in items:
        mark = item.get_closest_marker("one_in")
        if mark and not any(value in mark.kwargs.get("always", ())
                            for value in item.callspec.params.values()):
            matrices[item.function, *mark.args].append(item)
    left_out = set()
    for (function, gap), cases in matrices.items():
        # So that tests with the same list of steps need not all start at its first.
        first = zlib.crc32(function.__name__.encode()) % min(gap, len(cases))
        left_out |= set(cases) - set(cases[first::gap])
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def exhaustive(pytestconfig):
    return pytestconfig.getoption("exhaustive")
