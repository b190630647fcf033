"""Runs the examples for Node."""

import fcntl
import subprocess
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "examples" / "node"


def node(script, *arguments):
    with (EXAMPLES / "package.json").open() as manifest:
        fcntl.flock(manifest, fcntl.LOCK_EX)
        if not (EXAMPLES / "node_modules").is_dir():
            subprocess.run(["npm", "ci", "--no-audit", "--no-fund"], cwd=EXAMPLES, check=True)
    done = subprocess.run(["node", EXAMPLES / script, *arguments], capture_output=True, text=True,
                          timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout
