"""A program running in the background."""

import json
import os
import select
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.waiting import wait_until
from harness.workspace import new_folder


@dataclass(frozen=True)
class Result:
    returncode: int  # Negative for a signal.
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


class Process:
    """Its output goes to files, so it never waits for a reader."""

    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path) -> None:
        self.command = " ".join([Path(command[0]).name, *map(str, command[1:])])
        self._folder = new_folder("process")
        with (self._folder / "out").open("wb") as out, (self._folder / "err").open("wb") as err:
            self._child = subprocess.Popen(command, env=env, cwd=cwd, stdin=subprocess.DEVNULL,
                                           stdout=out, stderr=err)
        self.pid = self._child.pid
        (self._folder / "child.pid").write_text(str(self.pid))

    @property
    def running(self) -> bool:
        if self._child.poll() is None:
            return True
        (self._folder / "child.pid").unlink(missing_ok=True)
        return False

    @property
    def frozen(self) -> bool:
        flags = os.WSTOPPED | os.WNOHANG | os.WNOWAIT | os.WEXITED
        event = os.waitid(os.P_PID, self.pid, flags) if self.running else None
        return event is not None and event.si_code == os.CLD_STOPPED

    @property
    def stdout(self) -> str:
        return (self._folder / "out").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return (self._folder / "err").read_text(errors="replace")

    @property
    def peak_memory(self) -> int:
        """The most bytes that it has had resident. Ask before it ends."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    @property
    def cpu_seconds(self) -> float:
        """Of all its threads, in the kernel too."""
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    def wait_until(self, condition: Callable[[], object], what: str, timeout: float = 90) -> None:
        """Fails at once, with the program's output, if it ends first."""
        wait_until(lambda: not self.running or condition(), what, timeout)
        if not self.running and not condition():
            raise AssertionError(f"`{self.command}` ended before {what}:\n{self.stderr}")

    def wait_for(self, text: str, timeout: float = 90) -> None:
        self.wait_until(lambda: text in self.stderr + self.stdout, f"printing {text!r}", timeout)

    def wait_frozen(self) -> None:
        self.wait_until(lambda: self.frozen, "freezing at its fault")

    def wait(self, check: bool = True, timeout: float = 120) -> Result:
        if self.running:
            with open(os.pidfd_open(self._child.pid)) as ended:
                select.select([ended], [], [], timeout)
        if self.running:
            self.kill()
            raise TimeoutError(f"waited {timeout:g} s for `{self.command}`:\n{self.stderr}")
        result = Result(self._child.returncode, self.stdout, self.stderr)
        if check and result.returncode != 0:
            raise AssertionError(f"`{self.command}` exited {result.returncode}:\n"
                                 f"{result.stdout}{result.stderr}")
        return result

    def kill(self) -> Result:
        self._child.kill()
        return self.wait(check=False)

    def remove(self) -> None:
        self.kill()
        shutil.rmtree(self._folder)
