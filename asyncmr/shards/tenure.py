"""One host's ownership of one shard in one epoch, and what the shard may do with it."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from msgspec.msgpack import Decoder

from asyncmr.base import errors
from asyncmr.base.lease import Lease
from asyncmr.shards import messages
from asyncmr.shards.messages import (
    Changed,
    Checkpoint,
    Delivery,
    Description,
    FromOwner,
    History,
    Request,
)
from asyncmr.storage.log.messages import Segment
from asyncmr.wire.channel import Channel, Disconnected
from asyncmr.wire.protocol import Allocate, Allocation, Peer
from asyncmr.wire.tasks import Block

Answer = TypeVar("Answer")
_RETRY_S = 0.1
_CHANGED, _DESCRIPTION = Decoder(Changed), Decoder(Description)
_ALLOCATION, _PEERS, _HISTORY = Decoder(Allocation), Decoder(list[Peer]), Decoder(History)
_DELIVERIES = Decoder(list[Delivery])


class Tenure:
    """Makes a shard's requests to the coordinator. Any of them may raise `NotOwner`."""

    def __init__(
        self, shard: str, epoch: int, lease: Lease, coordinator: Callable[[], Channel]
    ) -> None:
        self.shard = shard
        self.epoch = epoch
        self.changes = 0
        self.has_ended = False
        self._lease = lease
        self._coordinator = coordinator
        self._changing = asyncio.Lock()

    def check(self) -> None:
        """Call this after reading what to answer. If it passes, no other owner had begun."""
        if self.has_ended or not self._lease.is_running():
            raise errors.NotOwner("its owner's lease has ended")

    async def _ask(
        self,
        request: Request,
        decoder: Decoder[Answer],
        passing: tuple[type[errors.Error], ...] = (Disconnected,),
    ) -> Answer:
        """Ask until there is an answer, or an error that is not one of `passing`."""
        # Every try has the same count of changes, by which the coordinator knows a repeat.
        call = FromOwner(self.shard, self.epoch, self.changes, request)
        while not self.has_ended:
            try:
                return await self._coordinator().call(call, decoder)
            except errors.NotOwner:
                self.has_ended = True
            except passing:
                await asyncio.sleep(_RETRY_S)
        raise errors.NotOwner("it has another owner")

    async def _change(self, request: Request) -> Changed:
        """The owner must know whether a change was made, so it tries until it has been."""
        async with self._changing:
            try:
                changed = await self._ask(request, _CHANGED, (errors.Unavailable, errors.NoSpace))
            except BaseException:
                self.has_ended = True
                raise
            self.changes = changed.changes
            return changed

    async def describe(self) -> Description:
        found = await self._ask(messages.Describe(), _DESCRIPTION)
        self.changes = max(self.changes, found.shard.changes)
        return found

    async def deliveries_after(self, taken: int) -> list[Delivery]:
        return await self._ask(messages.CatchUp(taken), _DELIVERIES)

    async def locate(self, block: Block) -> list[Peer]:
        return await self._ask(messages.Locate(block), _PEERS)

    async def allocate(self, wanted: Allocate) -> Allocation:
        return await self._ask(wanted, _ALLOCATION)

    async def allocate_segment(self, exclude: list[str]) -> Allocation:
        return await self._ask(messages.AllocateSegment(exclude), _ALLOCATION)

    async def open_segment(self, segment: Segment) -> None:
        await self._change(messages.OpenSegment(segment))

    async def seal_segment(self, segment: str, size: int) -> int:
        return (await self._change(messages.SealSegment(segment, size))).sealed_size

    async def checkpoint(self, taken: Checkpoint) -> None:
        await self._change(taken)

    async def read_history(self) -> History:
        return await self._ask(messages.ReadHistory(), _HISTORY)

    async def change_history(self, change: messages.ChangeHistory) -> None:
        await self._change(change)
