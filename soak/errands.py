"""What the soak asks of ballast. An errand is a few commands, each chosen once the last is done."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence

from soak.stage import KEYS, PARTITION_KEYS, SHARDS, Stage

Command = Sequence[object]
Errand = Callable[[Stage, random.Random], Iterator[Command]]

CLEANUP = ("cleanup",)


def _latest_switched(stage: Stage) -> int | None:
    """The newest move, if it can be rolled back and is no rollback itself."""
    found: int | None = stage.fleet.catalog.value("""
        SELECT id FROM ballast.move WHERE id = (SELECT max(id) FROM ballast.move)
        AND stage = 'switched' AND undoes IS NULL""")
    return found


def _range_move(stage: Stage, chance: random.Random) -> Command:
    key = chance.randrange(KEYS)
    owners = stage.fleet.owners(range(key, key + chance.randint(10, 120)))
    owner = owners[str(key)]
    length = len(list(itertools.takewhile(lambda name: name == owner, owners.values())))
    target = chance.choice([name for name in SHARDS if name != owner])
    return "move", f"{key}..{key + length}", "--to", target


def move(stage: Stage, chance: random.Random) -> Iterator[Command]:
    yield _range_move(stage, chance)


def move_key(stage: Stage, chance: random.Random) -> Iterator[Command]:
    key = chance.randrange(KEYS)
    owner = stage.fleet.owner(key)
    yield "move", "--key", key, "--to", chance.choice([name for name in SHARDS if name != owner])


def rollback(stage: Stage, chance: random.Random) -> Iterator[Command]:
    if latest := _latest_switched(stage):
        yield "rollback", latest


def cleanup(stage: Stage, chance: random.Random) -> Iterator[Command]:
    yield CLEANUP


def offline(stage: Stage, chance: random.Random) -> Iterator[Command]:
    stage.writers.expects_offline = True
    yield *_range_move(stage, chance), "--offline"
    with stage.writers.paused():
        stage.writers.expects_offline = False


def reshard(stage: Stage, chance: random.Random) -> Iterator[Command]:
    """Empties the fullest shard onto the others, as a convoy if it holds a third of the rows."""
    yield CLEANUP
    owners = list(stage.fleet.owners(range(KEYS)).values())
    fullest = max(SHARDS, key=owners.count)
    yield "shard", "drain", fullest
    stage.fleet.run("shard", "uncordon", fullest)


def rekey(stage: Stage, chance: random.Random) -> Iterator[Command]:
    yield CLEANUP
    yield "rekey", "new.toml"
    latest = _latest_switched(stage)
    while stage.fleet.owner(0) not in SHARDS:
        yield "rollback", latest
    yield CLEANUP


def dual_write(stage: Stage, chance: random.Random) -> Iterator[Command]:
    yield CLEANUP
    with stage.writers.paused():
        stage.writers.mirrors = True
    yield *_range_move(stage, chance), "--dual-write", "version"
    if chance.random() < 0.3:
        yield from rollback(stage, chance)
    with stage.writers.paused():
        stage.writers.reload_map()
    yield CLEANUP
    stage.writers.mirrors = False


def rebuild(stage: Stage, chance: random.Random) -> Iterator[Command]:
    yield CLEANUP
    how = chance.choice([("reclaim", "t"), ("repartition", "t", "--by", "hash(k)", "--partitions",
                                            chance.randint(2, 5))])
    yield *how, "--shard", chance.choice(SHARDS)


def move_whole(stage: Stage, chance: random.Random) -> Iterator[Command]:
    """One partition, or one bucket's table."""
    yield CLEANUP  # Only an empty table is replaced.
    width = 1 if stage.writers.buckets else PARTITION_KEYS
    low = chance.randrange(0, stage.writers.buckets or KEYS, width)
    target = chance.choice([name for name in SHARDS if name != stage.fleet.owner(low)])
    yield "move", f"{low}..{low + width}", "--to", target


WEIGHTS: dict[Errand, int] = {
    move: 34, move_key: 8, rollback: 22, cleanup: 8, offline: 6, reshard: 7, rekey: 5,
    dual_write: 8, rebuild: 7,
}
WHOLE_WEIGHTS: dict[Errand, int] = {move_whole: 3, rollback: 1}
