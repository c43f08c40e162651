"""Seals a shard's open segment from time to time, whatever kind of shard it is."""

import asyncio

from asyncmr.shards.host import Facilities
from asyncmr.storage.log.writer import LogWriter

_SEGMENT_S = 30.0  # Repair covers only sealed segments.


class Sealing:
    def __init__(self, log: LogWriter, writing: asyncio.Lock, facilities: Facilities) -> None:
        """`writing` is held by whoever uses the log."""
        self._log = log
        self._writing = writing
        self._facilities = facilities
        self._workers = facilities.workers  # As they were when the open segment got its members.

    async def seal_if_due(self) -> None:
        """The next segment gets new members, which makes up for lost or draining workers."""
        workers = self._facilities.workers
        if (self._log.open_for_s or 0) > _SEGMENT_S or workers is not self._workers:
            async with self._writing:  # This also waits for a segment that is being opened.
                await self._log.seal()
        self._workers = workers
