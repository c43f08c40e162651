"""Finds the end of a segment without the help of its writer, which may be dead or alive.

Each acknowledged entry is on a quorum of the members. So any group of members that is too large
for a quorum to avoid holds them all, and once that group is fenced no more can be acknowledged.
A member that has lost its copy, or a part of it, does not count toward the group.
"""

import asyncio
from contextlib import suppress

from asyncmr.base.background import cancel
from asyncmr.base.errors import DataLost, Error, Unavailable
from asyncmr.storage.log import messages
from asyncmr.storage.log.messages import Append, Extent, Fence, Read, Segment
from asyncmr.wire.channel import Channels
from asyncmr.wire.protocol import Peer

_STRAGGLER_S = 0.1


async def recover(
    channels: Channels, segment: Segment, peers: list[Peer], accepts_loss: bool = False
) -> int:
    """Fence a segment, and return the size at which to seal it.

    `peers` are the members that the cluster still knows. With `accepts_loss`, any answers will do.
    """
    needed = len(segment.members) - segment.quorum + 1
    extents = await _fence(channels, segment.id, peers, needed)
    if sealed := [extent.size for extent in extents.values() if extent.is_sealed]:
        return sealed[0]
    if _count_intact(extents) < needed and not accepts_loss:
        silent = [peer.name for peer in peers if peer not in extents]
        if _count_intact(extents) + len(silent) >= needed:
            raise Unavailable(f"its log cannot be read until {' or '.join(silent)} answers")
        raise DataLost(
            "too many copies of the end of its log are lost, so its latest writes may be too; "
            "`asyncmr fs fsck --purge` goes on with what is left"
        )
    if not extents:
        return 0
    longest = max(extents, key=lambda peer: extents[peer].size)
    size = extents[longest].size
    # An entry that was never acknowledged is about to count, so it gets its copies first.
    for peer, extent in extents.items():
        if extent.size < size and (extent.size or extent.is_intact):
            rest = await messages.ask(
                channels, longest, Read(segment.id, extent.size, size), messages.BYTES
            )
            with suppress(Error):  # Repair will copy the block instead.
                append = Append(segment.id, extent.size, rest, is_recovery=True)
                await messages.ask(channels, peer, append, messages.NOTHING)
    return size


def _count_intact(extents: dict[Peer, Extent]) -> int:
    return sum(extent.is_intact for extent in extents.values())


async def _fence(
    channels: Channels, segment: str, peers: list[Peer], needed: int
) -> dict[Peer, Extent]:
    asked = {messages.ask(channels, peer, Fence(segment), messages.EXTENT): peer for peer in peers}
    extents: dict[Peer, Extent] = {}
    try:
        while asked:
            timeout_s = _STRAGGLER_S if _count_intact(extents) >= needed else None
            await asyncio.wait(asked, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
            if not (answers := [answer for answer in asked if answer.done()]):
                break
            for answer in answers:
                peer = asked.pop(answer)
                if not answer.exception():
                    extents[peer] = answer.result()
    finally:
        await cancel(*asked)
    return extents
