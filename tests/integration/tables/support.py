"""An application on users(region, user_id, n) that knows what each of its rows must hold."""

import random
import threading
import zlib
from collections import Counter

from harness import wait_until

FAST = ("--max-rate", "unlimited")
CLEANUP = ("cleanup", "--grace", "0", *FAST)
USERS = "CREATE TABLE users (region text, user_id int, n int, PRIMARY KEY (region, user_id))"
# Each region, and how PostgreSQL's manual says that it is written in a row.
REGIONS = {"eu": "eu", "new york": '"new york"', 'a"b\\': '"a""b\\\\"', "é": "é"}
PEOPLE = [(region, user) for region in REGIONS for user in range(15)]


def key_of(region, user):
    return f"({REGIONS[region]},{user})"


def bucket_of(region, user):
    return zlib.crc32(key_of(region, user).encode()) % 16


class Tally:
    """Counts up through a proxy, and reads each count back, in several kinds of statement."""

    ADD = ("INSERT INTO users VALUES (%s, %s, 1) ON CONFLICT (region, user_id) "
           "DO UPDATE SET n = users.n + 1")
    READ = "SELECT n FROM users WHERE region = %s AND user_id = %s"

    def __init__(self, proxy, people=PEOPLE):
        self.counts = Counter()
        self._errors = []
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(proxy, people[n::2], n))
                         for n in range(2)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.wait_for(20)
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        assert not self._errors

    def wait_for(self, writes):
        goal = sum(list(self.counts.values())) + writes
        wait_until(lambda: self._errors or sum(list(self.counts.values())) >= goal, "writes")

    def _run(self, proxy, people, seed):
        chance = random.Random(seed)
        try:
            with proxy.connect(prepare_threshold=0 if seed else None) as connection:
                while not self._stopping.wait(0.003):
                    self._count(connection, chance.choice(people), chance.random())
        except Exception as error:
            self._errors.append(repr(error))

    def _count(self, connection, person, chance):
        if chance < 0.3:
            with connection.transaction():
                connection.execute(self.ADD, person)
        elif chance < 0.6 and self.counts[person]:
            assert connection.execute("UPDATE users SET n = n + 1 WHERE user_id = %s AND "
                                      "region = %s", person[::-1]).rowcount == 1
        else:
            connection.execute(self.ADD, person)
        self.counts[person] += 1
        assert connection.execute(self.READ, person).fetchall() == [(self.counts[person],)]
        if chance > 0.9:
            everyone = connection.execute("SELECT region, user_id, n FROM users").fetchall()
            assert [row[2] for row in everyone if row[:2] == person] == [self.counts[person]]

    def assert_placed(self, shards, owner):
        """Requires that these databases hold just the counts, each where `owner` says."""
        for name, shard in shards.items():
            assert sorted(shard.sql("SELECT region, user_id, n FROM users")) == sorted(
                (*person, n) for person, n in self.counts.items() if owner(*person) == name), name
