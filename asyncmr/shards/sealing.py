"""Seals a shard's open segment from time to time, whatever kind of shard it is."""

import asyncio

from asyncmr.storage.log.writer import LogWriter

_SEGMENT_S = 30.0


async def seal_if_due(log: LogWriter, writing: asyncio.Lock) -> None:
    """Seal a segment that is old or needs other members, since only sealed ones are repaired.

    `writing` is held by whoever uses the log.
    """
    if log.open_for_s > _SEGMENT_S or log.needs_new_members:
        async with writing:
            await log.seal()
