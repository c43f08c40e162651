"""Takes in the deliveries that continuous jobs commit for a shard, before it answers again.

The coordinator gives notice before it commits. From then on, calls wait until the owner has asked
what was committed, which is answered only after that commit, and has put it into the log.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from asyncmr.base.background import Signal
from asyncmr.base.errors import NotOwner
from asyncmr.shards.files import FileCache
from asyncmr.shards.messages import Delivery
from asyncmr.shards.tenure import Tenure

_WAIT_S = 1.0  # After that a call is refused, and its client tries again.


class Inbox:
    def __init__(
        self, tenure: Tenure, files: FileCache, take: Callable[[Delivery, bytes], Awaitable[None]]
    ) -> None:
        """`take` logs a delivery's content, with its number so that it is never taken again."""
        self.taken = 0  # The number of the last delivery that is wholly in the log.
        self._tenure = tenure
        self._files = files
        self._take = take
        self._notices = self._notices_served = 0
        self._changed = Signal()

    def give_notice(self) -> None:
        self._notices += 1
        self._changed.notify()

    async def until_current(self) -> None:
        """Later notices are not waited for, or a stream of them could hold a call for ever."""
        if (given := self._notices) > self._notices_served and not await self._changed.until(
            lambda: self._notices_served >= given, _WAIT_S
        ):
            raise NotOwner("it is taking in the output of a continuous job")

    async def catch_up(self) -> None:
        given = self._notices
        for delivery in await self._tenure.deliveries_after(self.taken):
            file = delivery.load.file
            await self._take(delivery, file.data or await self._files.read(self._tenure, file))
            self.taken = delivery.number
        self._notices_served = given
        self._changed.notify()

    async def run(self) -> None:
        with suppress(NotOwner):
            while await self._changed.until(lambda: self._notices > self._notices_served):
                await self.catch_up()
        await asyncio.Future()  # The shard ends by itself, and may first have to finish a split.
