"""A standby's copy of the metadata, which repeats the entries of the journal. All of it blocks."""

from contextlib import closing
from pathlib import Path

import apsw

from asyncmr.base import durable
from asyncmr.base.errors import Conflict
from asyncmr.storage.metadata import database, migrations
from asyncmr.storage.metadata.database import Transaction
from asyncmr.storage.metadata.journaled import Entry
from asyncmr.wire.protocol import Generation

_FIRST_JOURNALED_SCHEMA = 6


class DoesNotFit(Exception):
    """An entry does not follow from this copy, which must be replaced by a snapshot."""


class Follower:
    """Until its first entry or snapshot, an empty directory has no file and no cluster."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cluster: str | None = None
        self.generation = database.BEGINNING
        self._sql: apsw.Connection | None = None

    def open(self) -> None:
        if self._sql or not self.path.exists():
            return
        with database.opening(self.path):
            sql = database.open_for_writing(self.path)
            # A later schema waits until the journal has it, since an older release may be active.
            version = sql.pragma("user_version")
            if version and not _FIRST_JOURNALED_SCHEMA <= version <= migrations.SCHEMA_VERSION:
                migrations.migrate(sql, self.path)
            if not version:  # It was never more than an empty file.
                sql.close()
                return
            self._sql, tx = sql, Transaction(sql)
            self.cluster, self.generation = database.cluster_of(tx), database.generation_of(tx)

    def transaction(self) -> Transaction | None:
        return Transaction(self._sql) if self._sql else None

    def has_passed(self, generation: Generation) -> bool:
        tx = self.transaction()
        return database.has_passed(tx, generation) if tx else generation == database.BEGINNING

    def apply(self, cluster: str, entries: list[Entry]) -> None:
        """Repeat the first of these entries, and as many more as have the same schema."""
        first = entries[0]
        if first.before != self.generation:
            raise DoesNotFit
        sql = self._sql or database.open_for_writing(self.path)
        if first.schema == migrations.SCHEMA_VERSION:
            migrations.migrate(sql, self.path, cluster)
        if sql.pragma("user_version") != first.schema:
            raise DoesNotFit
        self._sql, self.cluster, generation = sql, cluster, self.generation
        with sql:
            for entry in entries:
                if (entry.before, entry.schema) != (generation, first.schema):
                    break
                _repeat(sql, entry)
                generation = entry.after
        self.generation = generation

    def replace(self, snapshot: Path) -> None:
        """Take a whole copy of the active coordinator's metadata in place of this one."""
        with closing(apsw.Connection(str(snapshot))) as sql:
            if (verdict := sql.execute("PRAGMA quick_check(1)").get) != "ok":
                raise Conflict(f"the snapshot of the metadata is damaged: {verdict}")
        self.close()
        # Closing has emptied the log. What is left of it must not meet the new file.
        for suffix in "-wal", "-shm":
            self.path.with_name(self.path.name + suffix).unlink(missing_ok=True)
        durable.sync(self.path.parent)
        durable.rename(snapshot, self.path)
        self.open()

    def close(self) -> None:
        if sql := self._sql:
            self._sql = None
            sql.close()


def _repeat(sql: apsw.Connection, entry: Entry) -> None:
    try:
        apsw.Changeset.apply(entry.changeset, sql)
    except apsw.AbortError:
        raise DoesNotFit from None
    sql.execute("DELETE FROM sqlite_sequence")
    sql.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", entry.sequences)
