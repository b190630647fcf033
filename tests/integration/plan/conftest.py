import json
import subprocess

import pytest

from harness import BALLAST


@pytest.fixture
def key_positions():
    """Gives a key function's SQL, and the positions that C++ computes for some keys."""
    def ask(key_type, name, shape, keys):
        question = {"type": key_type, "hash": name, "keys": keys, **shape}
        answer = json.loads(subprocess.run(
            [BALLAST.parent / "key_positions"], input=json.dumps(question), text=True, check=True,
            stdout=subprocess.PIPE).stdout)
        return answer["schema"], answer["positions"]
    return ask
