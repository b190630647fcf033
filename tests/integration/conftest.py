import json
import subprocess

import pytest

from harness import BALLAST, Lab, MissingPostgres


@pytest.fixture
def lab():
    """Servers, databases and fleets that last for one test."""
    with Lab() as lab:
        yield lab
        # Shown only when the test fails.
        for fleet in lab.fleets:
            for process in fleet.processes[-8:]:
                print(f"$ {process.command}\n{process.stdout[-2000:]}{process.stderr[-3000:]}")


@pytest.fixture
def fleet(lab):
    """The standard fleet: t(k, id, v), with keys 0..200 on a and 200..300 on b."""
    return lab.standard_fleet()


@pytest.fixture(scope="session")
def ask():
    """Gives what a command prints that needs no fleet."""
    return lambda *args: subprocess.check_output([BALLAST, *args], text=True)


@pytest.fixture(scope="session")
def reference(ask):
    """Every command, with its options and its example."""
    return json.loads(ask("reference", "--json"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """Reports a test as skipped when its version of PostgreSQL is not installed."""
    report = (yield).get_result()
    if call.excinfo is not None and call.excinfo.errisinstance(MissingPostgres):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))
