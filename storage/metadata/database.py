"""The metadata: one SQLite connection on one thread, with group commit.

Work runs in the order in which it was asked for, and is answered only once it is durable. Each
piece of work is atomic by itself, so one that fails does not spoil the others in its batch.
"""

import asyncio
import logging
import queue
import secrets
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from asyncmr.base import durable
from asyncmr.base.errors import Conflict, NoSpace, Unavailable
from asyncmr.wire.protocol import Generation

log = logging.getLogger("asyncmr")
Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

FILE_NAME = "metadata.sqlite"
SCHEMA_VERSION = 2
_LEAST_SQLITE = 3, 35  # For RETURNING.
_MIGRATIONS = Path(__file__).with_name("migrations")  # N.sql makes version N of version N - 1.
_BATCH = 256


@dataclass
class Transaction:
    """One piece of work's view of the database, and the changes to blocks that it made."""

    sql: sqlite3.Connection
    blocks: list[tuple[str, int | None, int]] = field(default_factory=list)
    buried: list[str] = field(default_factory=list)
    pinned: list[str] = field(default_factory=list)

    def rows(self, query: str, *values: object) -> list[Any]:
        return self.sql.execute(query, values).fetchall()

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def value(self, query: str, *values: object) -> Any:
        return next(iter(self.column(query, *values)), None)


@dataclass
class _Work:
    function: Callable[[Transaction], Any]
    future: asyncio.Future[Any]
    transaction: Transaction | None = None
    answer: Any = None
    error: Exception | None = None


def _is_full(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", None) in (
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_IOERR_SHMSIZE,
    )


def _connect(path: Path, run: str) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < _LEAST_SQLITE:
        raise Unavailable(
            f"the coordinator needs SQLite {'.'.join(map(str, _LEAST_SQLITE))} or later, "
            f"but this Python has {sqlite3.sqlite_version}"
        )
    sql = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        sql.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 4194304"
        )
        _migrate(sql, path)
        sql.execute("INSERT INTO runs VALUES (?, 0)", [run])
    except BaseException as error:
        sql.close()
        if _is_full(error):
            raise NoSpace(f"the disk of {path} is full") from None
        if isinstance(error, sqlite3.DatabaseError):
            raise Conflict(f"cannot open {path}: {error}; restore it from a backup") from None
        raise
    return sql


def migrations_from(version: int) -> str:
    numbers = range(version + 1, SCHEMA_VERSION + 1)
    return "".join((_MIGRATIONS / f"{number}.sql").read_text() for number in numbers)


def _migrate(sql: sqlite3.Connection, path: Path) -> None:
    """Bring the metadata to this release's version in one transaction, after saving a copy."""
    version = sql.execute("PRAGMA user_version").fetchone()[0]
    if version > SCHEMA_VERSION:
        raise Conflict(f"{path} has format {version}, from a newer asyncmr")
    if version == SCHEMA_VERSION:
        return
    if version:
        backup = path.with_name(f"before-upgrade-from-{version}.sqlite")
        backup.unlink(missing_ok=True)
        sql.execute("VACUUM INTO ?", [str(backup)])
        durable.sync(backup)
    sql.executescript(
        f"BEGIN; {migrations_from(version)}"
        f"INSERT OR IGNORE INTO settings VALUES ('cluster', '{secrets.token_hex(8)}');"
        f"PRAGMA user_version = {SCHEMA_VERSION}; COMMIT"
    )


class Database:
    def __init__(self, path: Path, on_commit: Callable[[Transaction], None]) -> None:
        self.path = path
        self.generation = Generation(secrets.token_hex(8), 0)
        self._sql = _connect(path, self.generation.run)
        self._on_commit = on_commit
        self.cluster: str = Transaction(self._sql).value(
            "SELECT value FROM settings WHERE name = 'cluster'"
        )
        self._loop = asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[_Work | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="metadata", daemon=True)
        self._thread.start()

    def run(
        self,
        function: Callable[Concatenate[Transaction, Arguments], Answer],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> asyncio.Future[Answer]:
        """Queue work at once. It is carried out even if the caller stops waiting."""
        future: asyncio.Future[Answer] = self._loop.create_future()
        self._queue.put(_Work(lambda tx: function(tx, *args, **kwargs), future))
        return future

    def flush(self) -> asyncio.Future[None]:
        return self.run(lambda tx: None)

    def back_up(self, target: Path) -> None:
        """Copy a consistent snapshot while work goes on. Blocks."""
        with closing(sqlite3.connect(self.path)) as source:
            source.execute("VACUUM INTO ?", [str(target)])

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()
        self._sql.close()

    def _serve(self) -> None:
        while True:
            batch = [self._queue.get()]
            while len(batch) < _BATCH and not self._queue.empty():
                batch.append(self._queue.get())
            works = [work for work in batch if work]
            self._commit_or_fail(works)
            self._loop.call_soon_threadsafe(self._answer, works)
            if None in batch:
                return

    def _commit_or_fail(self, works: list[_Work]) -> None:
        try:
            self._commit(works)
        except sqlite3.Error as error:
            self._sql.rollback()
            if len(works) != 1:  # Each is tried alone, so that reads succeed on a full disk.
                for work in works:
                    self._commit_or_fail([work])
                return
            log.error("cannot commit metadata: %s", error)
            works[0].error = (
                NoSpace("the coordinator's disk is full")
                if _is_full(error)
                else Unavailable(f"the coordinator cannot use its metadata: {error}")
            )

    def _commit(self, works: list[_Work]) -> None:
        sql, changes = self._sql, self._sql.total_changes
        sql.execute("BEGIN")
        for work in works:
            sql.execute("SAVEPOINT work")
            work.transaction, work.error = Transaction(sql), None
            try:
                work.answer = work.function(work.transaction)
            except sqlite3.OperationalError:
                raise
            except Exception as error:
                work.error = error
                sql.execute("ROLLBACK TO work")
            sql.execute("RELEASE work")
        run, commits = self.generation.run, self.generation.commits
        if sql.total_changes != changes:
            commits += 1
            sql.execute("UPDATE runs SET commits = ? WHERE id = ?", [commits, run])
        sql.execute("COMMIT")
        self.generation = Generation(run, commits)

    def _answer(self, works: list[_Work]) -> None:
        for work in works:
            if work.transaction and not work.error:
                self._on_commit(work.transaction)
            if work.future.cancelled():
                continue
            if work.error:
                work.future.set_exception(work.error)
            else:
                work.future.set_result(work.answer)
