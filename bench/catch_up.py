"""Applies a backlog of single-row updates, with ballast and with a logical subscription."""

import argparse
import time
from functools import partial

from bench import alternatives
from bench.contest import Figures, contest, report
from bench.ledger import ACCOUNTS, MOVED, MOVED_SQL, Ledger, Trial
from harness import Lab

# The rank of the row to change, among n. The second is Zipf's law with exponent 0.99.
RANKS = {"uniform": "floor(random() * n)",
         "Zipf": "floor(power(random() * (power(n, 0.01) - 1) + 1, 100)) - 1"}


def build_backlog(ledger: Ledger, trial: Trial, skew: str, changes: int) -> None:
    trial.source.sql(f"""DO $$ DECLARE n float8 := {ledger.moved_rows}; rank bigint; BEGIN
        PERFORM setseed(0.5), set_config('synchronous_commit', 'off', false);
        FOR change IN 1..{changes} LOOP
          rank := ({RANKS[skew]})::bigint * 7919 % n::bigint;
          UPDATE ledger SET row_version = row_version + 1
          WHERE account_id = rank % {MOVED} AND id = rank % {MOVED} + rank / {MOVED} * {ACCOUNTS};
          COMMIT;
        END LOOP; END $$""")


def require_applied(ledger: Ledger, trial: Trial, changes: int) -> None:
    versions = trial.target.value(f"SELECT sum(row_version) FROM ledger WHERE {MOVED_SQL}")
    if versions != ledger.moved_rows + changes:
        raise AssertionError(f"{versions - ledger.moved_rows} of {changes} changes arrived")


def by_ballast(ledger: Ledger, skew: str, changes: int) -> Figures:
    with ledger.trial() as trial:
        trial.adopt()
        worker = trial.fleet.spawn("move", f"..{MOVED}", "--to", "b", fault="ready:stop")
        worker.wait_frozen()
        build_backlog(ledger, trial, skew, changes)
        start = time.monotonic()
        worker.thaw()
        alternatives.poll(trial.source, "SELECT FROM ballast.move WHERE stage = 'switched'")
        took = time.monotonic() - start
        worker.wait()
        require_applied(ledger, trial, changes)
        return {f"{skew}: ballast, through cutover, changes/s": changes / took}


def by_subscription(ledger: Ledger, skew: str, changes: int) -> Figures:
    with ledger.trial() as trial, alternatives.subscription(trial):
        alternatives.poll(trial.target, "SELECT FROM pg_subscription_rel WHERE srsubstate = 'r'")
        trial.target.superuser.sql("ALTER SUBSCRIPTION moved DISABLE")
        build_backlog(ledger, trial, skew, changes)
        trial.source.sql("UPDATE ledger SET payload = 'last' WHERE account_id = 0 AND id = 0")
        start = time.monotonic()
        trial.target.superuser.sql("ALTER SUBSCRIPTION moved ENABLE")
        alternatives.poll(trial.target, "SELECT FROM ledger "
                          "WHERE account_id = 0 AND id = 0 AND payload = 'last'")
        took = time.monotonic() - start
        require_applied(ledger, trial, changes)
        return {f"{skew}: subscription, changes/s": changes / took}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=900_000, help="a multiple of 30,000")
    parser.add_argument("--changes", type=int, default=200_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with Lab(durable=True) as lab:
        ledger = Ledger(lab, options.rows)
        for skew in RANKS:
            entries = [partial(entry, ledger, skew, options.changes)
                       for entry in (by_ballast, by_subscription)]
            report(contest(entries, options.runs),
                   {f"{skew}: times as fast": (f"{skew}: ballast, through cutover, changes/s",
                                               f"{skew}: subscription, changes/s")})


if __name__ == "__main__":
    main()
