"""The coordinator's SQLite database: one writer with group commit, and readers beside it.

Writes run in the order in which they were asked for, and are answered once they are durable.
Those that arrive during a commit share the next one. Each is atomic by itself, so one that fails
does not spoil the others. A read sees a snapshot with every write that has been answered, and
never waits for the writer.
"""

import asyncio
import logging
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import apsw

from asyncmr.base.errors import Conflict, Error, NoSpace, Unavailable
from asyncmr.storage.metadata import migrations
from asyncmr.wire.protocol import Generation
from asyncmr.wire.users import User

log = logging.getLogger("asyncmr")
Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

FILE_NAME = "metadata.sqlite"
BEGINNING = Generation("", 0)
_WRITES_PER_COMMIT = 256
_READERS = 8
_BUSY_MS = 10_000  # SQLite locks readers out only for moments, such as while it resets its log.


@dataclass
class Transaction:
    """What a read or a write sees of the database, and its changes to what is kept in memory."""

    sql: apsw.Connection
    blocks: list[tuple[str, int | None, int]] = field(default_factory=list)
    buried: list[str] = field(default_factory=list)
    shards: dict[str, bytes | None] = field(default_factory=dict)  # Records; None if deleted.
    # The paths that were made, changed or removed, and whether each is a directory.
    touched: dict[str, bool] = field(default_factory=dict)
    users: list[User] | None = None  # All of them, if any has come or gone.

    def rows(self, query: str, *values: Any) -> list[Any]:
        return self.sql.execute(query, values).fetchall()

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def value(self, query: str, *values: Any) -> Any:
        rows = self.rows(query, *values)
        return rows[0][0] if rows else None

    def for_each(self, query: str, rows: Iterable[Sequence[Any]]) -> None:
        self.sql.executemany(query, rows)


@dataclass
class Write:
    function: Callable[[Transaction], Any]
    future: asyncio.Future[Any]
    transaction: Transaction | None = None
    answer: Any = None
    error: BaseException | None = None
    flushes: list[asyncio.Future[None]] = field(default_factory=list)


def _is_full(error: BaseException) -> bool:
    code = getattr(error, "extendedresult", None)
    return isinstance(error, apsw.FullError) or code == apsw.SQLITE_IOERR_SHMSIZE


def explained(error: apsw.Error) -> Error:
    log.error("cannot use the metadata: %s", error)
    if _is_full(error):
        return NoSpace("the coordinator's disk is full")
    return Unavailable(f"the coordinator cannot use its metadata: {error}")


def _connect(path: Path, settings: str) -> apsw.Connection:
    sql = apsw.Connection(str(path), statementcachesize=256)
    try:
        sql.set_busy_timeout(_BUSY_MS)
        sql.execute(settings).fetchall()
    except BaseException:
        sql.close()
        raise
    return sql


def open_for_writing(path: Path) -> apsw.Connection:
    return _connect(
        path,
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 4194304",
    )


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Explain a failure to open the metadata."""
    try:
        yield
    except apsw.Error as error:
        if _is_full(error):
            raise NoSpace(f"the disk of {path} is full") from None
        raise Conflict(f"cannot open {path}: {error}; restore it from a backup") from None


def cluster_of(tx: Transaction) -> str:
    return str(tx.value("SELECT value FROM settings WHERE name = 'cluster'"))


def generation_of(tx: Transaction) -> Generation:
    latest = tx.rows("SELECT id, commits FROM runs ORDER BY commits DESC LIMIT 1")
    return Generation(*latest[0]) if latest else BEGINNING


def has_passed(tx: Transaction, generation: Generation) -> bool:
    """Whether a generation is this metadata's own, or one of its past."""
    known = tx.value("SELECT commits FROM runs WHERE id = ?", generation.run) or 0
    return known >= generation.commits


class Database:
    def __init__(
        self, path: Path, on_commit: Callable[[Transaction], None], cluster: str | None = None
    ) -> None:
        """`on_commit` is called on the event loop for each durable write, before it is answered.

        `cluster` is the id to give the metadata if it is new.
        """
        self.path = path
        self._run = secrets.token_hex(8)
        self._on_commit = on_commit
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[Write] = deque()
        self._last_unanswered: Write | None = None
        self._writer = ThreadPoolExecutor(1, "metadata-writer")
        self._readers = ThreadPoolExecutor(_READERS, "metadata-reader")
        self._idle_connections: list[apsw.Connection] = []
        self._is_closed = False
        with opening(path):
            self._sql = open_for_writing(path)
            migrations.migrate(self._sql, path, cluster)
            self.cluster = cluster_of(Transaction(self._sql))
            self.generation = generation_of(Transaction(self._sql))

    def read(
        self,
        function: Callable[Concatenate[Transaction, Arguments], Answer],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> asyncio.Future[Answer]:
        return self._loop.run_in_executor(
            self._readers, self._read_snapshot, lambda tx: function(tx, *args, **kwargs)
        )

    def _read_snapshot(self, function: Callable[[Transaction], Answer]) -> Answer:
        try:
            try:
                sql = self._idle_connections.pop()
            except IndexError:
                sql = _connect(self.path, "PRAGMA query_only = ON")
            try:
                with sql:
                    answer = function(Transaction(sql))
            finally:
                self._idle_connections.append(sql)
        except apsw.Error as error:
            raise explained(error) from None
        return answer

    def write(
        self,
        function: Callable[Concatenate[Transaction, Arguments], Answer],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> asyncio.Future[Answer]:
        """Queue a change at once. It is made even if the caller stops waiting."""
        write = Write(lambda tx: function(tx, *args, **kwargs), self._loop.create_future())
        self._waiting.append(write)
        if not self._last_unanswered:
            self._loop.call_soon(self._start_commit)
        self._last_unanswered = write
        return write.future

    def flush(self) -> asyncio.Future[None]:
        """Done once every write that has been asked for so far is answered."""
        future: asyncio.Future[None] = self._loop.create_future()
        if self._last_unanswered:
            self._last_unanswered.flushes.append(future)
        else:
            future.set_result(None)
        return future

    def _start_commit(self) -> None:
        if not self._is_closed:
            count = min(len(self._waiting), _WRITES_PER_COMMIT)
            writes = [self._waiting.popleft() for _ in range(count)]
            self._begin_commit(writes).add_done_callback(partial(self._go_on, writes))

    def _begin_commit(self, writes: list[Write]) -> asyncio.Future[None]:
        return self._loop.run_in_executor(self._writer, self._commit_or_fail, writes)

    def _commit_or_fail(self, writes: list[Write]) -> None:
        try:
            self._commit(writes)
        except apsw.Error as error:
            if self._sql.in_transaction:
                self._sql.execute("ROLLBACK")
            if len(writes) == 1:
                writes[0].error = explained(error)
                return
            for write in writes:  # One of them may be to blame, or too large for the space left.
                self._commit_or_fail([write])

    def _commit(self, writes: list[Write]) -> None:
        generation = self._prepare(writes)
        self._sql.execute("COMMIT")
        self.generation = generation

    def _prepare(self, writes: list[Write]) -> Generation:
        """Make the writes in an open transaction. Returns the generation that its commit begins."""
        sql, changes = self._sql, self._sql.total_changes()
        sql.execute("BEGIN")
        for write in writes:
            sql.execute("SAVEPOINT write")
            write.transaction, write.error = Transaction(sql), None
            try:
                write.answer = write.function(write.transaction)
            except Exception as error:
                if isinstance(error, apsw.Error) and not isinstance(error, apsw.ConstraintError):
                    raise
                write.error = error
                sql.execute("ROLLBACK TO write")
            sql.execute("RELEASE write")
        if sql.total_changes() == changes:
            return self.generation
        commits = self.generation.commits + 1
        sql.execute("INSERT OR REPLACE INTO runs VALUES (?, ?)", [self._run, commits])
        return Generation(self._run, commits)

    def _go_on(self, writes: list[Write], committing: asyncio.Future[None]) -> None:
        if self._waiting:
            self._start_commit()
        else:
            self._last_unanswered = None
        self._answer(writes, committing)

    def _answer(self, writes: list[Write], committing: asyncio.Future[None]) -> None:
        for write in writes:
            error = committing.exception() or write.error
            if write.transaction and not error:
                self._on_commit(write.transaction)
            if error and not write.future.cancelled():
                write.future.set_exception(error)
            elif not write.future.cancelled():
                write.future.set_result(write.answer)
            for flush in write.flushes:
                if not flush.cancelled():
                    flush.set_result(None)

    async def confirm(self, is_strict: bool = False) -> None:
        """Wait until it is certain that no other coordinator has taken over. Here none can."""

    def back_up(self, target: Path) -> None:
        """Copy a consistent snapshot while work goes on. Blocks."""
        with closing(_connect(self.path, "")) as source:
            source.execute("VACUUM INTO ?", [str(target)])

    def close(self) -> None:
        """Make the writes that are still waiting, without answering them. Blocks."""
        self._is_closed = True
        self._writer.shutdown()
        self._readers.shutdown(cancel_futures=True)
        self._make_last_writes()
        for sql in *self._idle_connections, self._sql:
            sql.close()

    def _make_last_writes(self) -> None:
        self._commit_or_fail(list(self._waiting))
