"""The faults. Each starts with the worker frozen at a step, and says whether it struck."""

import random
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness import Database, Process, cut_connections, drop_slots, wait_until
from soak.stage import Stage


@dataclass
class Scene:
    stage: Stage
    random: random.Random
    command: Sequence[object]
    worker: Process
    source: str
    target: str
    # The worker was told to stop or has lost its claim, so it may exit with an error.
    dismissed: bool = False

    def victim(self) -> Database:
        return self.stage.database(self.random.choice([self.source, self.target, "catalog"]))

    def drift(self) -> bool:
        """Half the time lets the worker run on a little, so that faults land between steps too.

        Says whether it is still there.
        """
        delay = self.random.uniform(-0.01, 0.01)
        if delay > 0:
            self.worker.thaw()
            time.sleep(delay)
        return self.worker.running


def kill(scene: Scene) -> bool:
    scene.drift()
    scene.dismissed = True
    return scene.worker.kill().returncode == -signal.SIGKILL


def interrupt(scene: Scene) -> bool:
    scene.dismissed = True
    scene.worker.signal(signal.SIGINT)
    return True


def cut(scene: Scene) -> bool:
    victim = scene.victim()
    return scene.drift() and cut_connections(victim) > 0


def crash_server(scene: Scene) -> bool:
    victim = scene.victim()
    struck = scene.drift()
    victim.server.restart(crash=True)
    return struck


def restart_server(scene: Scene) -> bool:
    server = scene.victim().server
    # A clean shutdown waits for each reader of the WAL, so the worker has to run.
    scene.worker.thaw()
    struck = scene.worker.running
    server.restart(meanwhile=scene.worker.thaw)
    return struck


def lose_slot(scene: Scene) -> bool:
    return drop_slots(scene.stage.database(scene.source)) > 0


def promote_standby(scene: Scene) -> bool:
    server = scene.victim().server
    # An asynchronous standby may lack ballast's last writes, but must have the application's.
    with scene.stage.writers.paused():
        server.wait_for_replay(scene.stage.standbys[server])
        struck = scene.drift()
        scene.stage.promote(server)
    return struck


def second_worker(scene: Scene) -> bool:
    """It is turned away, or wins the claim if that is free."""
    scene.dismissed = True
    rival = scene.stage.fleet.spawn(*scene.command)
    scene.worker.thaw()
    _outlast(scene, rival)
    return True


def take_over(scene: Scene) -> bool:
    """Another worker goes some way before it is killed, and only then does the first wake."""
    fleet = scene.stage.fleet
    scene.dismissed = True
    wait_until(lambda: not fleet.catalog.sql("SELECT FROM ballast.live_claim"), "the lease to end")
    fleet.run(*scene.command, fault=f"*:kill:{scene.random.randint(2, 20)}", check=False)
    return True


def abort(scene: Scene) -> bool:
    scene.dismissed = True
    aborter = scene.stage.fleet.spawn("abort", fault=f"*:kill:{scene.random.randint(1, 10)}")
    scene.drift()
    _outlast(scene, aborter)
    return True


def _outlast(scene: Scene, other: Process) -> None:
    """Waits for `other`, which may be waiting for the worker, so keeps the worker running."""
    def ended() -> bool:
        scene.worker.thaw()
        return not other.running

    wait_until(ended, f"`{other.command}`")


WEIGHTS: dict[Callable[[Scene], bool], int] = {
    kill: 24, interrupt: 6, cut: 24, crash_server: 16, restart_server: 5, lose_slot: 12,
    promote_standby: 6, second_worker: 2, take_over: 3, abort: 2,
}
