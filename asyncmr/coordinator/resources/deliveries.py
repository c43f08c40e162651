"""Commits a continuous job's output to a resource, while its shards go on being served.

`shards/inbox.py` is the owners' side. An ordinary job's output is too large to go through the log,
so it is committed while the shards have no owners.
"""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from msgspec import Raw
from msgspec.msgpack import Decoder

from asyncmr.base import errors
from asyncmr.base.background import all_of
from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.shards import records
from asyncmr.shards.assignment import ShardState
from asyncmr.shards.messages import NOTICE, SETTLE, Load, Shard
from asyncmr.shards.router import MAY_PASS
from asyncmr.storage.metadata.database import Database, Transaction

Answer = TypeVar("Answer")
_TAKEN = Decoder(int)
_NOTICE_S = 1.0  # The owners that have answered hold back their clients meanwhile.
_RETRY_S = 0.05


class Deliveries:
    def __init__(self, database: Database, shards: ShardManager) -> None:
        self._database = database
        self._shards = shards

    async def commit(
        self, resource: str, loads: list[Load], change: Callable[[Transaction], Answer]
    ) -> Answer:
        """Add the loads as deliveries, in one transaction with `change`. Never cancel this."""

        def is_concerned(shard: Shard) -> bool:
            return bool(records.loads_for(shard, loads))

        def deliver(tx: Transaction, taken: dict[str, int]) -> Answer:
            records.add_deliveries(tx, resource, loads, taken)
            return change(tx)

        while True:
            # This keeps a job from running ahead of its output, or giving notices in vain.
            await self.settle(resource, is_concerned)
            await self._shards.until_no_backup()
            try:
                async with self._shards.delivering(resource):
                    async with asyncio.timeout(_NOTICE_S):
                        taken = await self._tell(self._states(resource, is_concerned), NOTICE)
                        await self._shards.until_no_backup()
                    return await self._database.write(deliver, taken)
            except (*MAY_PASS, TimeoutError):
                await asyncio.sleep(_RETRY_S)

    async def settle(self, resource: str, is_concerned: Callable[[Shard], bool]) -> None:
        """Wait until some shards have logged all that has been delivered to them."""
        deadline = time.monotonic() + self._shards.router.patience_s
        while states := self._states(resource, is_concerned):
            try:
                await self._tell(states, SETTLE)
                return
            except MAY_PASS as error:
                if time.monotonic() > deadline:
                    why = next((s.problem.message for s in states if s.problem), error)
                    url = states[0].record.url
                    raise errors.Unavailable(f"a part of {url} is not served: {why}") from None
                await asyncio.sleep(_RETRY_S)

    def _states(self, resource: str, is_concerned: Callable[[Shard], bool]) -> list[ShardState]:
        states = self._shards.of_resource(resource)
        return [state for state in states if state.record.is_active and is_concerned(state.record)]

    async def _tell(self, states: list[ShardState], message: Raw) -> dict[str, int]:
        """Return the number of the last delivery that each shard has taken."""
        locations = list(map(self._shards.assignment.location, states))
        taken = await all_of(self._shards.router.call(at, message, _TAKEN) for at in locations)
        return {at.shard: number for at, number in zip(locations, taken, strict=True)}
