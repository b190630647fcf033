"""The examples for Node."""

import fcntl
import subprocess
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "examples"


def node_command(script):
    folder = EXAMPLES / "node"
    with (folder / "package.json").open() as manifest:
        fcntl.flock(manifest, fcntl.LOCK_EX)
        if not (folder / "node_modules").is_dir():
            subprocess.run(["npm", "ci", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return ["node", folder / script]
