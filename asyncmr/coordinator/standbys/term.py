"""One coordinator's time as the active one.

Commits need no clock: etcd refuses an append from an earlier term. Answers that change nothing
rest on a short lease, which each look at etcd renews. A new term begins by waiting that lease out,
so it is safe to depose a coordinator at any moment.
"""

import asyncio
import logging
import time
from contextlib import suppress

from asyncmr.base import errors
from asyncmr.base.background import Background, Signal
from asyncmr.base.lease import Lease
from asyncmr.coordinator.standbys.journal import Head, Journal, Member, View
from asyncmr.storage.metadata.journaled import Entry
from asyncmr.wire.api import CoordinatorStatus

log = logging.getLogger("asyncmr")

SILENCE_S = 6  # A coordinator that etcd has not heard for this long is no longer active.
_LEASE_S = 0.75
_DRIFT = 1.05  # Allows for an earlier coordinator's clock that runs slower than ours.
_LOOK_S = 0.25
_RETRY_S = 0.1
_TRIM_S = 5.0
_LEAST_TRIMMED_BYTES = 1 << 20  # A standby that restarts can catch up from this much.
_CROWDED_BYTES = 64 << 20  # From here on, the journal does not wait for the slowest standby.
_MOST_BYTES = 256 << 20  # From here on, it does not wait for any to return.
NO_STANDBY = (
    "no standby coordinator could take over, so the metadata depends on one disk; "
    "start another coordinator with the same --etcd"
)


def _problem_of(standby: Member) -> str | None:
    return standby.problem or (None if standby.is_level else "it is still catching up")


class ActiveTerm:
    def __init__(self, journal: Journal, number: int, head: Head, own: Member, view: View) -> None:
        self.number = number
        self.cluster = head.cluster
        self.head = head
        self.successor: Member | None = None
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._journal = journal
        self._own = own
        self._view = view
        self._lease = Lease()
        self._confirmed_at = time.monotonic()  # When the last successful look began.
        self._alone_at = self._confirmed_at + _LEASE_S * _DRIFT
        self._look_now = asyncio.Event()
        self._changed = Signal()
        self._compacted = self._to_compact = 0
        self._background = Background()
        self._background.start(self._keep_looking())
        self._background.every(_TRIM_S, self._trim)

    def end(self, reason: str) -> None:
        if not self.ended.done():
            self.ended.set_result(reason)

    @property
    def is_certain(self) -> bool:
        is_alone = time.monotonic() >= self._alone_at
        return is_alone and self._lease.is_running() and not self.ended.done()

    async def confirm(self, is_strict: bool) -> None:
        """It never returns once the term has ended. Its callers are cancelled then."""
        if is_strict or not self.is_certain:
            await asyncio.sleep(max(0, self._alone_at - time.monotonic()))
            asked_at = time.monotonic()
            self._look_now.set()
            await self._changed.until(
                lambda: self._confirmed_at >= asked_at and not self.ended.done()
            )

    def _confirmed(self, asked_at: float) -> None:
        if asked_at > self._confirmed_at:
            self._confirmed_at = asked_at
            self._lease.extend(asked_at, _LEASE_S)
            self._changed.notify()

    async def _keep_looking(self) -> None:
        while not self.ended.done():
            self._look_now.clear()
            asked_at, commits = time.monotonic(), self.head.generation.commits
            try:
                view = await self._journal.view()
            except errors.Error as error:
                if time.monotonic() > self._confirmed_at + SILENCE_S:
                    self.end(str(error))
                await asyncio.sleep(_RETRY_S)
                continue
            if view.active_revision != self.number:
                self.end("etcd has not heard from it in time, or another has taken over")
            elif not view.head or view.head.generation.commits < commits:
                self.end("etcd has lost a part of the journal")
            else:
                self._view = view
                self._confirmed(asked_at)
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_S):
                    await self._look_now.wait()

    async def append(self, entry: Entry) -> None:
        """An append whose outcome is unknown is repeated until that is settled."""
        failing_since = None
        while not self.ended.done():
            try:
                head = await self._journal.append(self.number, self.head, entry)
            except errors.Error as error:
                failing_since = failing_since or time.monotonic()
                if time.monotonic() > failing_since + SILENCE_S:
                    self.end(str(error))
                await asyncio.sleep(_RETRY_S)
                continue
            if head:
                self.head = head
                return
            self.end("etcd has refused its entry for the journal")

    def standbys(self) -> list[Member]:
        """Those that could take over, the most advanced first."""
        return [member for member in self._followers() if member.is_level]

    def _followers(self) -> list[Member]:
        others = (m for m in self._view.members if m.identity != self._own.identity)
        return sorted((m for m in others if not m.problem), key=lambda m: -m.commits)

    def coordinators(self) -> list[CoordinatorStatus]:
        latest = (self._view.head or self.head).generation.commits
        found = [
            CoordinatorStatus("standby", m.url, max(0, latest - m.commits), _problem_of(m))
            for m in self._view.members
            if m.url != self._own.url
        ]
        found.append(CoordinatorStatus("active", self._own.url, 0, None))
        return sorted(found, key=lambda status: status.url)

    def warnings(self) -> list[str]:
        troubled = (status for status in self.coordinators() if status.problem)
        found = [f"the standby at {s.url} could not take over: {s.problem}" for s in troubled]
        return found + [NO_STANDBY] * (not self.standbys())

    def choose_successor(self, url: str | None) -> str:
        if url == self._own.url:
            return url
        for standby in self.standbys():
            if url in (None, standby.url):
                return standby.url
        known = ", ".join(standby.url for standby in self.standbys()) or "none"
        raise errors.Conflict(
            f"no standby{f' at {url}' * bool(url)} could take over; those that could are: {known}"
        )

    def hand_over(self, url: str) -> None:
        if successor := next((m for m in self.standbys() if m.url == url), None):
            self.successor = successor
            self.end(f"it hands over to {url}")

    async def _trim(self) -> None:
        """Delete the entries that are on two coordinators' disks, and etcd's old values."""
        with suppress(errors.Unavailable):
            size = await self._journal.size_bytes(self.head)
            held = [standby.commits for standby in self._followers()]
            if held and size > _LEAST_TRIMMED_BYTES:
                await self._journal.trim(self.number, held[0 if size > _CROWDED_BYTES else -1])
            elif size > _MOST_BYTES:
                await self._journal.trim(self.number, self._own.commits)
        revision, self._to_compact = self._to_compact, self._view.revision
        if revision > self._compacted:
            self._compacted = revision
            try:
                await self._journal.compact(revision)
            except errors.Error as error:  # Such as that another cluster has just done so.
                log.debug("cannot compact etcd's history: %s", error)

    async def close(self) -> None:
        self.end("it is stopping")
        await self._background.close()
