"""Appends entries to a replicated log.

A segment has one writer, which sends each entry to all of the segment's members. An entry is
acknowledged once a quorum of them has synced it. Only the fastest quorum gets a small entry at
once. The others get it a moment later with those that have followed, which saves most of their
syncs. When a member fails, the writer seals the segment and opens another.

Recovery may seal a segment too, and the first seal in the metadata wins. So after a failure, the
sealed size tells the writer whether its last entry is in the log or must be written again.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

from asyncmr.base import limits
from asyncmr.base.background import Signal
from asyncmr.base.errors import Error, NoSpace, Unavailable
from asyncmr.storage.log import entries, messages
from asyncmr.storage.log.messages import Append, Call, Create, Segment
from asyncmr.wire.channel import Channels
from asyncmr.wire.protocol import Allocation, Peer

_TRIES = 6
_SYNC_S = 30.0  # A worker that takes longer may be alive, but its disk has hung.
_STRAGGLER_S = 0.5  # How long a new segment waits for the members beyond its quorum.
_SUSPECT_S = 5.0
_LAG_S = 0.025  # How long entries are held back from the members beyond the quorum.
_SMALL_ENTRY_BYTES = 64 * limits.KIB


class LogMetadata(Protocol):
    """Where a log's list of segments is kept."""

    async def allocate_segment(self, exclude: list[str]) -> Allocation: ...

    async def open_segment(self, segment: Segment) -> None: ...

    async def seal_segment(self, segment: str, size: int) -> int:
        """Seal a segment unless it has been sealed. Return its size."""


class _OpenSegment:
    """A segment that is being written, and the members that still take its entries."""

    def __init__(self, allocation: Allocation, channels: Channels) -> None:
        self.id = allocation.block
        self.quorum = allocation.least_copies
        self.members = list(allocation.peers)
        self.size = 0  # Acknowledged.
        self.failures: dict[str, Error] = {}
        self.opened_at = time.monotonic()
        self._channels = channels
        self._answered = Signal()
        self._end = 0  # With the entry that is being written.
        self._unsent = {peer: bytearray() for peer in self.members}
        self._synced: dict[Peer, int] = {}  # The size of each copy that exists.
        self._catching_up: asyncio.TimerHandle | None = None

    async def create(self) -> bool:
        for peer in self.members:
            self._ask(peer, Create(self.id))
        await self._until_synced()
        await self._answered.until(lambda: len(self._synced) >= len(self.members), _STRAGGLER_S)
        self.members = [peer for peer in self.members if peer in self._synced]
        return len(self.members) >= self.quorum

    async def append(self, payload: bytes) -> bool:
        entry = entries.entry(self.id, self.size, payload)
        self._end += len(entry)
        for peer in self.members:
            self._unsent[peer] += entry
        self._send(self.members[: self.quorum if len(entry) <= _SMALL_ENTRY_BYTES else None])
        if not self._catching_up:
            self._catching_up = asyncio.get_running_loop().call_later(_LAG_S, self.catch_up)
        if not await self._until_synced():
            return False
        self.size = self._end
        self.members.sort(key=self._is_behind)
        return True

    def catch_up(self) -> None:
        """Send the entries that have been held back."""
        if self._catching_up:
            self._catching_up.cancel()
            self._catching_up = None
            self._send(self.members)

    def _send(self, peers: list[Peer]) -> None:
        for peer in peers:
            if data := bytes(self._unsent[peer]):
                self._unsent[peer].clear()
                self._ask(peer, Append(self.id, self._end - len(data), data))

    def _ask(self, peer: Peer, call: Call) -> None:
        answer = messages.ask(self._channels, peer, call, messages.NOTHING)
        answer.add_done_callback(partial(self._note, peer, self._end))

    def _is_behind(self, peer: Peer) -> bool:
        return self._synced.get(peer, -1) < self._end

    async def _until_synced(self) -> bool:
        """Return whether a quorum has synced everything."""

        def is_synced() -> bool:
            return list(self._synced.values()).count(self._end) >= self.quorum

        if not await self._answered.until(
            lambda: is_synced() or len(self.members) < self.quorum, _SYNC_S
        ):
            for peer in list(filter(self._is_behind, self.members)):
                self._drop(peer, Unavailable(f"it has not synced for {_SYNC_S:g} s"))
        return is_synced()

    def _note(self, peer: Peer, size: int, answer: asyncio.Future[None]) -> None:
        if isinstance(error := answer.exception(), Error):
            self._drop(peer, error)
        else:
            self._synced[peer] = max(size, self._synced.get(peer, 0))
        self._answered.notify()

    def _drop(self, peer: Peer, error: Error) -> None:
        if peer in self.members:
            self.members.remove(peer)
            self.failures[peer.name] = error


class LogWriter:
    """Writes one log. Its caller makes one call at a time."""

    def __init__(
        self, channels: Channels, metadata: LogMetadata, workers: Callable[[], list[str]]
    ) -> None:
        """`workers` returns those that can store data, as a new list whenever they change."""
        self._channels = channels
        self._metadata = metadata
        self._workers = workers
        self._workers_at_opening = workers()
        self._segment: _OpenSegment | None = None
        self.warning: str | None = None  # Why its entries get fewer copies than usual.
        self._suspects: dict[str, float] = {}  # Workers that could not be reached, and when.

    @property
    def open_for_s(self) -> float:
        return time.monotonic() - self._segment.opened_at if self._segment else 0.0

    @property
    def needs_new_members(self) -> bool:
        """Whether the open segment has lost a member, or was opened among other workers."""
        have_changed = self._workers() is not self._workers_at_opening
        return bool(self._segment and (self._segment.failures or have_changed))

    async def append(self, payload: bytes) -> None:
        """Return once the entry is durable. An entry that fails is not in the log.

        The exception is a failure to open or seal a segment in the metadata. The outcome is then
        unknown, and the writer must not be used again.
        """
        failures: dict[str, Error] = {}
        for _ in range(_TRIES):
            if self.needs_new_members:
                await self.seal()
            if not (segment := self._segment or await self._open(failures)):
                continue
            start = segment.size
            if await segment.append(payload) or await self.seal() > start:
                return
            failures |= segment.failures
        reasons = "; ".join(f"{name}: {error}" for name, error in failures.items())
        kind = NoSpace if any(isinstance(e, NoSpace) for e in failures.values()) else Unavailable
        raise kind(f"too few workers could store the write ({reasons})")

    async def _open(self, failures: dict[str, Error]) -> _OpenSegment | None:
        self._workers_at_opening = self._workers()
        recently = time.monotonic() - _SUSPECT_S
        avoided = [name for name, at in self._suspects.items() if at > recently]
        allocation = await self._metadata.allocate_segment(avoided)
        if len(allocation.peers) < allocation.least_copies:
            allocation = await self._metadata.allocate_segment([])
        segment = _OpenSegment(allocation, self._channels)
        is_created = await segment.create()
        self._suspect(segment)
        failures |= segment.failures
        if not is_created:
            return None
        # The metadata lists only members that have the file, so a missing file means a loss.
        names = [peer.name for peer in segment.members]
        await self._metadata.open_segment(Segment(segment.id, names, segment.quorum))
        self._segment, segment.failures, self.warning = segment, {}, allocation.warning
        return segment

    def _suspect(self, segment: _OpenSegment) -> None:
        for name, error in segment.failures.items():
            if isinstance(error, Unavailable | NoSpace):  # Any other has only fenced the segment.
                self._suspects[name] = time.monotonic()

    async def seal(self) -> int:
        """Seal the open segment, if there is one, and return its size."""
        if not (segment := self._segment):
            return 0
        segment.catch_up()
        self._suspect(segment)
        size = await self._metadata.seal_segment(segment.id, segment.size)
        self._segment = None
        return size
