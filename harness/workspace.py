"""This process's scratch folder and ports, which are given back however the process ends."""

import atexit
import functools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MEMORY = Path("/dev/shm")

# Reads until this process is gone, then stops whatever left a pid file in the folder.
JANITOR = """
read -r _
for file in "$1"/*/child.pid; do kill -KILL "$(cat "$file")"; done
for file in "$1"/*/postmaster.pid; do kill -QUIT "$(head -n 1 "$file")"; done
for _ in $(seq 100); do ls "$1"/*/postmaster.pid && sleep 0.1 || break; done
rm -rf "$1"
"""

_reservations: list[socket.socket] = []


@functools.cache
def _workspace(on_disk: bool) -> Path:
    # Creating and dropping databases takes half as long in memory.
    roomy = MEMORY.is_dir() and shutil.disk_usage(MEMORY).free > 4 * 2**30
    parent = MEMORY if roomy and not on_disk else None
    folder = Path(tempfile.mkdtemp(prefix="ballast-test-", dir=parent))
    folder.chmod(0o711)
    janitor = subprocess.Popen(
        ["sh", "-c", JANITOR, "janitor", folder], stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)
    atexit.register(janitor.communicate)
    return folder


def new_folder(kind: str, on_disk: bool = True) -> Path:
    return Path(tempfile.mkdtemp(prefix=f"{kind}-", dir=_workspace(on_disk)))


def free_port() -> int:
    """A loopback port that no other user of this function gets while this process lives.

    It lies below the ephemeral range, so no outgoing connection takes it during a restart.
    """
    while True:
        port = 10000 + secrets.randbelow(22000)
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0ballast-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        return port


def clean_environment() -> dict[str, str]:
    """The environment, less whatever could point a client at somebody's real database."""
    return {name: value for name, value in os.environ.items()
            if not name.startswith(("PG", "BALLAST_"))}
