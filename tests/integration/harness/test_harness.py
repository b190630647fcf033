"""The harness is the judge of everything else, so it is tried here."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness import rows, wait_until
from harness.workspace import ROOT


@pytest.mark.parametrize("version", [15, 18])
def test_servers_run_at_epoch_one_and_ballast_is_no_superuser(lab, version):
    shard = lab.fleet("a", version=version)["a"]
    assert shard.value("SELECT current_setting('server_version_num')::int / 10000") == version
    assert shard.value("SELECT pg_current_xact_id()::text::bigint >> 32") == 1
    assert shard.value("SHOW is_superuser") == "off"


def test_a_promoted_standby_takes_over_the_address(lab):
    shard = lab.fleet("a", private=True)["a"]
    standby = lab.standby(shard.server)
    shard.sql("CREATE TABLE t AS SELECT 1 AS k, NULL AS a")
    shard.server.wait_for_replay(standby)
    shard.server.fail_over(standby)
    assert rows(shard) == {(None, "1"): 1}
    assert shard.value("SELECT pg_walfile_name(pg_current_wal_lsn())").startswith("00000002")


def test_servers_stop_when_their_process_is_killed():
    script = ("import harness, os; print(harness.Server().folder, flush=True);"
              "os.kill(os.getpid(), 9)")
    killed = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True)
    assert killed.returncode == -9
    folder = killed.stdout.strip()
    wait_until(lambda: not Path(folder.decode()).exists(), "the data folder to go")
    wait_until(lambda: subprocess.run(["pgrep", "-f", folder]).returncode == 1, "the server to go")
