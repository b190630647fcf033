"""Waiting on conditions instead of on time."""

import time
from collections.abc import Callable
from typing import Any


def wait_until(condition: Callable[[], object], what: str = "a condition",
               timeout: float = 90) -> Any:
    """Returns the first true value of `condition`, or raises TimeoutError naming `what`."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
