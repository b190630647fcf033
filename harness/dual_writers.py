"""An application that also writes to the other shard of a dual-write move."""

import psycopg

from harness.writers import State, Write, Writer, Writers

# Gives t what `move --dual-write version` needs. The clock raises each row's version.
VERSIONED = """
ALTER TABLE t ADD version timestamptz NOT NULL DEFAULT '2000-01-01';
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
  AS 'BEGIN NEW.version := clock_timestamp(); RETURN NEW; END';
CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON t FOR EACH ROW
  WHEN (current_setting('application_name') <> 'mirror') EXECUTE FUNCTION stamp()
"""

OTHER_SHARD = """
SELECT CASE %(shard)s WHEN source THEN target ELSE source END FROM ballast.move
WHERE method = 'dual-write' AND stage IN ('copying', 'verifying', 'ready', 'switching', 'switched')
  AND (ballast.map_position(%(key)s) <@ ranges AND %(key)s::text <> ALL (except_keys)
       OR %(key)s::text = ANY (keys))
LIMIT 1
"""


class DualWriter(Writer):
    mirrored = 0

    def _attempt(self, write: Write) -> None:
        shard = self._team.owners[write.key]
        known = self.acknowledged.total() + len(self.in_doubt)
        super()._attempt(write)
        # A second write is retried until it has arrived.
        while self._team.mirrors and self.acknowledged.total() + len(self.in_doubt) > known:
            try:
                return self._mirror(shard, write.after)
            except psycopg.OperationalError:
                self._team.stopping.wait(0.02)

    def _mirror(self, shard: str, state: State) -> None:
        fleet = self._team.fleet
        for key, row_id in state:
            # Read first: while the move is still open afterwards, no cleanup has touched the row.
            row = self._connect(fleet[shard].url).execute(
                "SELECT k, id, v, version FROM t WHERE k = %s AND id = %s",
                [key, row_id]).fetchone()
            other = self._connect(fleet.catalog.url).execute(
                OTHER_SHARD, {"shard": shard, "key": key}).fetchone()
            if other is None:
                continue
            # Another address, so that it is another session.
            connection = self._connect(fleet[other[0]].url + " connect_timeout=30")
            connection.execute("SET application_name = mirror")
            try:
                if row is None:
                    connection.execute("DELETE FROM t WHERE k = %s AND id = %s", [key, row_id])
                else:
                    connection.execute(
                        "INSERT INTO t (k, id, v, version) VALUES (%s, %s, %s, %s)"
                        " ON CONFLICT (k, id) DO UPDATE SET v = excluded.v,"
                        " version = excluded.version WHERE t.version < excluded.version", row)
                self.mirrored += 1
            except psycopg.Error as error:
                if error.sqlstate != "BA001":  # The move has just been aborted or cleaned up.
                    raise


class DualWriters(Writers):
    """Writers for a table that has had VERSIONED applied."""

    writer_type = DualWriter
    mirrors = True

    @property
    def mirrored(self) -> int:
        return sum(w.mirrored for w in self.writers if isinstance(w, DualWriter))
