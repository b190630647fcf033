import signal
from pathlib import Path

import pytest

from harness import BALLAST, Process, wait_until
from harness.workspace import clean_environment, new_folder


@pytest.fixture
def scratch():
    folder = new_folder("demo")
    folder.chmod(0o711)
    return folder


def start_demo(scratch, *options):
    return Process([BALLAST, "demo", "--rows", "20000", *options],
                   {**clean_environment(), "TMPDIR": str(scratch)}, scratch)


def processes_using(folder):
    def mentions(path):
        try:
            return str(folder).encode() in path.read_bytes()
        except OSError:
            return False

    return [path for path in Path("/proc").glob("[0-9]*/cmdline") if mentions(path)]


def test_the_demo_evens_out_a_skewed_fleet_and_leaves_nothing_behind(scratch):
    outcome = start_demo(scratch, "--json").wait(timeout=280).json

    assert outcome["shards"][0]["rows_before"] > 11000
    fair = outcome["rows"] / 4
    assert all(abs(shard["rows_after"] / fair - 1) < 0.15 for shard in outcome["shards"])
    assert outcome["rows"] == 20000 + outcome["acknowledged"] > 20000
    assert (outcome["lost_rows"], outcome["doubled_rows"], outcome["client_errors"]) == (0, 0, 0)
    assert all(pause > 0 for pause in outcome["pause_ms"])
    assert outcome["dashboard"].startswith("http://127.0.0.1:")
    assert not processes_using(scratch) and not list(scratch.iterdir())


def test_a_killed_demo_takes_its_servers_with_it(scratch):
    demo = start_demo(scratch)
    demo.wait_for("Payments now flow")
    assert len(processes_using(scratch)) >= 6
    demo.signal(signal.SIGKILL)
    wait_until(lambda: not processes_using(scratch), "the servers to stop")
