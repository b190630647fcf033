"""The standard move, 100..200 from a to b, and what must hold after it."""

from contextlib import contextmanager

from harness import Writers, accepts_writes, leftovers, owned_rows, rows, stray_rows, wait_until

FAST = ("--max-rate", "unlimited")
MOVE = ("move", "100..200", "--to", "b", *FAST)
SLOW_MOVE = (*MOVE[:4], "--max-rate", "300rows")
ROLLBACK = ("rollback", *FAST)
CLEANUP = ("cleanup", "--grace", "0", *FAST)
IN_RANGE = "k >= 100 AND k < 200"
OWNS = {"a": ["..200"], "b": ["200.."]}

# Incompressible text of 32 * N bytes.
NOISE = "(SELECT string_agg(md5(g || ' ' || {seed}), '') FROM generate_series(1, {n}) g)"


def adopt(fleet, schema, fill, tables=("t",), schema_b=None, **top):
    """Creates and fills tables sharded by k. In `fill`, `keys` lists the shard's keys."""
    for name, first, last in ("a", 0, 199), ("b", 200, 299):
        fleet[name].sql(schema_b if name == "b" and schema_b else schema)
        fleet[name].sql(f"CREATE TEMP VIEW keys AS SELECT generate_series({first}, {last}) AS k;"
                        f"{fill}; ANALYZE")
    fleet.init(dict.fromkeys(tables, "k"), OWNS, **top)
    return fleet


def latest(fleet):
    """The newest move, as `status` shows it."""
    return max(fleet.json("status")["moves"], key=lambda move: move["id"])


def recorded(fleet, column):
    """A column of the newest move's row in the catalog. Cheaper than `latest`, for polling."""
    return fleet.catalog.value(f"SELECT {column} FROM ballast.move ORDER BY id DESC LIMIT 1")


def statistic(shard, name):
    """One of the counters of table t."""
    wait_until(lambda: not shard.superuser.sql(
        "SELECT FROM pg_stat_activity WHERE datname = current_database()"
        " AND application_name ~ '^ballast .*move'"), "ballast's sessions to end")
    return shard.value(f"SELECT {name} FROM pg_stat_user_tables WHERE relname = 't'")


def assert_no_leftovers(fleet):
    # A temporary slot goes a moment after its connection does.
    try:
        wait_until(lambda: not leftovers(fleet), timeout=20)
    except TimeoutError:
        assert leftovers(fleet) == []


def assert_tidy(fleet, tables=("t",)):
    assert_no_leftovers(fleet)
    for table in tables:
        assert not stray_rows(fleet, table)


def assert_aborted(fleet, tables=("t",)):
    assert recorded(fleet, "stage") == "aborted"
    assert fleet.owner(150) == "a"
    assert fleet["a"].value("SELECT ballast.guard(150)")
    assert_tidy(fleet, tables)


def assert_refused(fleet):
    assert fleet.owner(150) == "a"
    assert recorded(fleet, "id") is None
    assert leftovers(fleet) == []


@contextmanager
def intact(fleet, tables=("t",), repairs=False):
    """The body moves the range, and nothing is written on b.

    The source's fenced rows are then the committed ones, so b must hold just those.
    """
    own_rows = {table: rows(fleet["b"], table) for table in tables}
    yield
    assert fleet.owner(150) == "b"
    if not repairs:
        assert recorded(fleet, "rows_repaired") == 0
    expected = {}
    for table in tables:
        moved = rows(fleet["a"], table, IN_RANGE)
        assert moved, f"nothing of {table} was in the range"
        assert rows(fleet["b"], table) == own_rows[table] + moved
        expected[table] = rows(fleet["a"], table) + own_rows[table]
    fleet.run(*CLEANUP)
    assert {table: owned_rows(fleet, table) for table in tables} == expected
    assert_tidy(fleet, tables)


@contextmanager
def held(fleet, tables=("t",), repairs=False):
    """Runs the body between the copy and the cutover of a move that must end intact."""
    with intact(fleet, tables, repairs):
        fleet.run(*MOVE, "--hold")
        yield
        fleet.run("cutover")


@contextmanager
def frozen_at(fleet, step, command=MOVE, arrival=1):
    """Runs the body while ballast is frozen at a step, then wakes it."""
    worker = fleet.spawn(*command, fault=f"{step}:stop:{arrival}")
    worker.wait_frozen()
    yield worker
    worker.thaw()


@contextmanager
def impatient(fleet):
    """Makes ballast give up soon, but only in the body, so that a slow machine fails no more."""
    fleet.set(wait_limit="500ms", retry_limit="500ms")
    yield
    fleet.set(wait_limit="20s", retry_limit="60s")


def kill_at(fleet, step, command=MOVE, arrival=1):
    result = fleet.run(*command, fault=f"{step}:kill:{arrival}", check=False)
    assert result.returncode == -9 and "fault fired at" in result.stderr, result.stderr
    wait_until(lambda: not fleet.catalog.sql("SELECT FROM ballast.live_claim"), "the claim to go")


def behind_the_fence(shard, statements):
    """Changes rows as only ballast may, to plant damage."""
    shard.sql(f"SET ballast.mover = on; SET session_replication_role = replica; {statements}")


def waits_for_lock(database):
    """Whether one of ballast's sessions is waiting for a lock."""
    return database.superuser.value(
        "SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database()"
        " AND starts_with(application_name, 'ballast') AND wait_event_type = 'Lock'")


def writable(fleet, key=150):
    return [name for name, shard in fleet.shards.items() if accepts_writes(shard, key)]


@contextmanager
def under_load(fleet):
    """The body must leave the move switched or aborted, with every acknowledged write in place."""
    def far_rows():
        return [rows(shard, "t", "k < 90 OR k >= 210") for shard in fleet.shards.values()]

    before = far_rows()
    with Writers(fleet, range(90, 210), rate=200) as writers:
        yield writers
        assert recorded(fleet, "stage") in ("switched", "done", "aborted")
        assert writable(fleet) == [fleet.owner(150)]
        assert_no_leftovers(fleet)
        writers.wait_for(5)
    fleet.run(*CLEANUP)
    assert far_rows() == before
    writers.verify()
    assert_tidy(fleet)
