"""The active coordinator's database when it has standbys: each commit is in a journal first.

    make the writes -> append their changes to the journal -> commit -> answer

So readers never see what a standby could not get, and the file never has more than the journal.
"""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import apsw
from msgspec import Struct

from asyncmr.storage.metadata.database import Database, Transaction, Write, explained
from asyncmr.storage.metadata.migrations import SCHEMA_VERSION
from asyncmr.wire.protocol import Generation

_HOLD_S = 0.01


class Entry(Struct, array_like=True):
    """One commit, as a standby repeats it."""

    before: Generation
    after: Generation
    schema: int
    changeset: bytes  # From SQLite's session extension.
    sequences: list[tuple[str, int]]  # The counters of AUTOINCREMENT, which a changeset leaves out.


class Term(Protocol):
    """The time in which one coordinator is the active one."""

    cluster: str
    ended: asyncio.Future[str]  # With the reason.

    async def append(self, entry: Entry) -> None:
        """Return once the entry is in the journal, or else once the term has ended."""

    async def confirm(self, is_strict: bool) -> None: ...

    def end(self, reason: str) -> None: ...


class JournaledDatabase(Database):
    """Once its term has ended, it cancels every write. Whether one was made is then unknown."""

    def __init__(self, path: Path, on_commit: Callable[[Transaction], None], term: Term) -> None:
        super().__init__(path, on_commit, term.cluster)
        self._term = term
        self._held: tuple[list[Write], asyncio.Future[None], asyncio.TimerHandle] | None = None

    async def confirm(self, is_strict: bool = False) -> None:
        """Wait until it is certain that no other coordinator had taken over when this was called.

        With `is_strict`, that does not depend on any clock.
        """
        await self._term.confirm(is_strict)

    def _begin_commit(self, writes: list[Write]) -> asyncio.Future[None]:
        self._committing = asyncio.create_task(self._commit_in_journal(writes))
        return self._committing

    async def _commit_in_journal(self, writes: list[Write]) -> None:
        if self._term.ended.done():
            return
        try:
            entry = await self._loop.run_in_executor(self._writer, self._capture, writes)
        except apsw.Error as error:
            if len(writes) == 1:
                writes[0].error = explained(error)
                return
            for write in writes:  # One of them may be to blame.
                await self._commit_in_journal([write])
            return
        if not entry:
            return
        self._loop.call_soon(self._answer_held)
        await self._term.append(entry)
        if not self._term.ended.done():
            try:
                await self._loop.run_in_executor(self._writer, self._sql.execute, "COMMIT")
                self.generation = entry.after
            except apsw.Error as error:  # The journal has it, so it cannot be taken back.
                self._term.end(str(explained(error)))

    def _capture(self, writes: list[Write]) -> Entry | None:
        """Leaves the transaction open if it returns an entry."""
        session, entry = apsw.Session(self._sql, "main"), None
        try:
            session.attach()
            if (after := self._prepare(writes)) != self.generation:
                sequences = Transaction(self._sql).rows("SELECT name, seq FROM sqlite_sequence")
                changeset = session.changeset()
                entry = Entry(self.generation, after, SCHEMA_VERSION, changeset, sequences)
            return entry
        finally:
            session.close()
            if not entry and self._sql.in_transaction:
                self._sql.execute("ROLLBACK")

    def _go_on(self, writes: list[Write], committing: asyncio.Future[None]) -> None:
        """Answers wait until the next entry is on its way, so that they use the time it takes."""
        if not committing.cancelled() and (error := committing.exception()):
            self._term.end(f"a commit has failed: {error!r}")
        self._answer_held()
        if self._waiting:
            self._start_commit()
            self._held = writes, committing, self._loop.call_later(_HOLD_S, self._answer_held)
        else:
            super()._go_on(writes, committing)

    def _answer_held(self) -> None:
        if self._held:
            (writes, committing, timer), self._held = self._held, None
            timer.cancel()
            self._answer(writes, committing)

    def _answer(self, writes: list[Write], committing: asyncio.Future[None]) -> None:
        if committing.cancelled():
            return
        if self._term.ended.done():
            for write in writes:
                write.transaction = None
                for future in write.future, *write.flushes:
                    future.cancel()
        super()._answer(writes, committing)

    def _make_last_writes(self) -> None:
        """None can reach the journal any more. Closing undoes a transaction that is open."""
