"""Sends a client's calls to the owners of shards, and follows them when they move."""

import asyncio
import time
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable
from math import inf
from operator import sub
from typing import TypeVar

from msgspec.msgpack import Decoder

from asyncmr.base import errors
from asyncmr.shards.messages import CALLS_ROUTE, RELAYED, Location, Locations, Owner
from asyncmr.wire.channel import Channels, Disconnected, Unreachable
from asyncmr.wire.coordinators import Coordinators

Answer = TypeVar("Answer")
MAY_PASS = errors.NotOwner, Disconnected
_DETOUR_S = 60.0  # After that, an owner that could not be reached is tried again.
_MOST_PATIENCE_S = 500.0  # A retry must come while the owner still remembers the first try.


def warn_caller(warning: str) -> None:
    """Pass on what an owner has said about a write, such as that it has only one copy."""
    warnings.warn(warning, RuntimeWarning, stacklevel=1)


class RetryWindow:
    """Keeps a write from being sent again to an owner that may not know of the first try."""

    def __init__(self) -> None:
        self._opened: tuple[float, float] | None = None
        self._unanswered_by: str | None = None  # The id of a resource that may have made it.

    async def send(
        self, shards: "ShardMap", location: Location, message: object, decoder: Decoder[Answer]
    ) -> Answer:
        """Make one try of a write that would do harm if it were made twice."""
        self.check()
        if shards.holding(location.start).shard != location.shard:
            raise errors.NotOwner("it has been split or dropped")  # Since it was looked up.
        if self._unanswered_by not in (None, resource := shards.resource):
            raise errors.Unavailable(
                f"a write was not answered, and {shards.url} has been replaced; "
                "the write may have been stored in the earlier one"
            )
        try:
            return await shards.router.call(location, message, decoder)
        except (Disconnected, errors.NotAnswered) as error:
            if not isinstance(error, Unreachable):
                self._unanswered_by = resource
            raise

    def check(self) -> None:
        """Call this before each try."""
        now = time.monotonic(), time.time()  # Only the second goes on while a laptop sleeps.
        self._opened = self._opened or now
        if max(map(sub, now, self._opened)) > _MOST_PATIENCE_S:
            raise errors.Unavailable(
                "a write was not answered, and it is too late to send it again; "
                "it may have been stored"
            )


class Router:
    """Calls owners directly where it can reach them, and otherwise through the coordinator."""

    def __init__(
        self, channels: Channels, coordinators: Coordinators | None, patience_s: float
    ) -> None:
        """The coordinator's own router has no `coordinators`."""
        self.patience_s = min(patience_s, _MOST_PATIENCE_S)
        self._channels = channels
        self._coordinators = coordinators
        self._route = CALLS_ROUTE if coordinators else f"{CALLS_ROUTE}?{RELAYED}"
        self._detours: dict[Owner, float] = {}

    async def call(self, location: Location, message: object, decoder: Decoder[Answer]) -> Answer:
        """Make one try. After one of `MAY_PASS`, locate the shard again and make another."""
        if not (owner := location.owner):
            raise errors.NotOwner("it has no owner")
        call = location.shard, message
        if self._coordinators and self._detours.get(owner, 0) > time.monotonic():
            return await self._channels.to(self._coordinators.url, CALLS_ROUTE).call(call, decoder)
        channel = self._channels.to(owner.url, self._route, owner.identity)
        try:
            return await channel.call(call, decoder)
        except (Unreachable, errors.Unauthorized) as error:
            now = time.monotonic()
            self._detours = {known: end for known, end in self._detours.items() if end > now}
            self._detours[owner] = now + _DETOUR_S
            # An owner may not have heard of a new token yet. The coordinator knows.
            raise Unreachable(str(error)) from None


class ShardMap:
    """The last known locations of one resource's shards."""

    def __init__(self, url: str, router: Router, fetch: Callable[[], Awaitable[Locations]]) -> None:
        self.router = router
        self.resource = ""  # Its id, which changes if its name is given to another.
        self.settings = b""  # As its shards have them.
        self.url = url
        self._fetch = fetch
        self.shards: list[Location] = []
        self._starts: list[bytes] = []
        self._fetched_at = 0.0
        self._fetching = asyncio.Lock()

    def holding(self, key: bytes) -> Location:
        return self.shards[bisect_right(self._starts, key) - 1]

    def before(self, key: bytes) -> Location:
        """Return the shard that holds the keys just below `key`."""
        return self.shards[bisect_left(self._starts, key) - 1]

    async def load(self) -> None:
        if not self.shards:
            await self.refresh()

    async def refresh(self) -> None:
        """Callers that ask at the same time share one request."""
        asked_at = time.monotonic()
        async with self._fetching:
            if self._fetched_at <= asked_at:
                started_at, found = time.monotonic(), await self._fetch()
                self.resource, self.shards, self.settings = (
                    found.resource,
                    found.shards,
                    found.settings,
                )
                self._starts, self._fetched_at = [s.start for s in found.shards], started_at

    async def recover(
        self,
        failed: Location,
        error: errors.Error,
        since: float | None,
        patience_s: float | None = None,
    ) -> float:
        """Get ready for another try, or give up. `since` is what the previous call returned."""
        now = time.monotonic()
        if since is not None:
            await asyncio.sleep(min(0.2, 0.01 + (now - since) / 10))
        await self.refresh()
        current = self.holding(failed.start)
        is_late = since is not None and now - since >= min(
            patience_s or inf, self.router.patience_s
        )
        if is_late or (current.is_hopeless and current.shard == failed.shard and since):
            problem = current.problem
            code, reason = (problem.code, problem.message) if problem else ("unavailable", error)
            raise errors.from_code(code, f"a part of {self.url} is not served: {reason}") from None
        return now if since is None else since
