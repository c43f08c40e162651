"""Finds the end of a segment without the help of its writer, which may be dead or alive.

Each acknowledged entry is on a quorum of the members. So any group of members that is too large
for a quorum to avoid holds them all, and once that group is fenced no more can be acknowledged.
A member that has lost its copy, or a part of it, does not count toward the group.
"""

import asyncio
from typing import NamedTuple

from asyncmr.base.background import cancel
from asyncmr.base.errors import DataLost, Error, Unavailable
from asyncmr.storage.log import messages
from asyncmr.storage.log.messages import Append, Extent, Fence, Read, Segment
from asyncmr.wire.channel import Channels, Disconnected
from asyncmr.wire.protocol import Peer

_STRAGGLER_S = 0.1


class Recovered(NamedTuple):
    size: int
    holders: list[str]


async def recover(
    channels: Channels,
    segment: Segment,
    peers: list[Peer],
    spares: list[Peer],
    accepts_loss: bool = False,
) -> Recovered:
    """Fence a segment, and find the size at which to seal it.

    `peers` are the members that the cluster still knows, and `spares` the workers that may be given
    a copy, best first. With `accepts_loss`, any answers will do.
    """
    needed = len(segment.members) - segment.quorum + 1
    extents = await _fence(channels, segment.id, peers, needed)
    if sealed := [extent.size for extent in extents.values() if extent.is_sealed]:
        return Recovered(sealed[0], [])
    if _count_intact(extents) < needed and not accepts_loss:
        silent = [peer.name for peer in peers if peer not in extents]
        if _count_intact(extents) + len(silent) >= needed:
            raise Unavailable(f"its log cannot be read until {' or '.join(silent)} answers")
        raise DataLost(
            "too many copies of the end of its log are lost, so its latest writes may be too; "
            "`asyncmr fs fsck --purge` goes on with what is left"
        )
    if not (size := max((extent.size for extent in extents.values()), default=0)):
        return Recovered(0, [])
    return Recovered(size, await _spread(channels, segment, size, extents, spares))


async def _spread(
    channels: Channels, segment: Segment, size: int, extents: dict[Peer, Extent], spares: list[Peer]
) -> list[str]:
    """Bring a quorum of copies up to `size`, and return the workers that have one.

    The last entry may be on one worker only. The seal makes it count, and has shorter copies
    deleted, though they may be the second copy of every acknowledged entry.
    """
    whole = [peer for peer, extent in extents.items() if extent.size == size]
    behind = {peer: extent.size for peer, extent in extents.items() if extent.size < size}
    silent = []
    for peer in [*behind, *(spare for spare in spares if spare not in extents)]:
        if peer not in behind and len(whole) >= segment.quorum:
            break
        start = behind.get(peer, 0)
        rest = await messages.ask(channels, whole[0], Read(segment.id, start, size), messages.BYTES)
        try:
            append = Append(segment.id, start, rest, is_recovery=True)
            await messages.ask(channels, peer, append, messages.NOTHING)
            whole.append(peer)
        except Error as error:
            # As for a write, only a worker that is away is waited for. A full disk stops no read.
            if isinstance(error, Disconnected) and peer in spares:
                silent.append(peer.name)
    if silent and len(whole) < segment.quorum:
        raise Unavailable(f"its log has one copy until {' or '.join(silent)} answers")
    return [peer.name for peer in whole]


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
