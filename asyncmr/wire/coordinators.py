"""Finds the active coordinator among several addresses. With one address, it asks nothing."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Literal, NoReturn, TypeVar, cast

import aiohttp

from asyncmr.base.background import Signal, cancel, first_of
from asyncmr.wire import web
from asyncmr.wire.protocol import IDENTITY_HEADER, ROLE_HEADER

Value = TypeVar("Value")
# A standby passes requests on. One that is waiting holds them until some coordinator is active.
Standing = Literal["active", "standby", "waiting"]
_PROBE_S = 1.5
_STRAGGLER_S = 0.3  # Once one has answered, a frozen one is not waited for longer than this.
_SEARCH_S = 0.25
_REVIEW_S = 10.0  # How long requests go through a standby before the active one is sought again.


async def probe(
    session: aiohttp.ClientSession, url: str, timeout_s: float
) -> tuple[str | None, Standing]:
    """Return a coordinator's identity and standing."""
    headers = await web.greet(session, url, timeout_s)
    return headers.get(IDENTITY_HEADER), cast(Standing, headers.get(ROLE_HEADER, "active"))


class Coordinators:
    def __init__(self, urls: list[str], session: Callable[[], aiohttp.ClientSession]) -> None:
        self.urls = urls
        self.url = urls[0]  # The one to ask.
        self.standing: Standing | None = None if len(urls) > 1 else "active"  # None: no answer.
        self._session = session
        self._chosen_at = float("-inf")
        self._choosing = asyncio.Lock()
        self._changed = Signal()

    async def choose(self) -> None:
        """Turn to the active coordinator, or else to the best that answers.

        Callers that ask at the same time share one search.
        """
        asked_at = time.monotonic()
        async with self._choosing:
            if len(self.urls) > 1 and self._chosen_at <= asked_at:
                found = await self._search()
                best = min(found, key=("active", "standby", "waiting").index, default=None)
                self.url, self.standing = found[best] if best else self.url, best
                self._chosen_at = time.monotonic()
                self._changed.notify()

    async def _search(self) -> dict[Standing, str]:
        found: dict[Standing, str] = {}
        probes = {asyncio.create_task(probe(self._session(), u, _PROBE_S)): u for u in self.urls}
        try:
            while probes and "active" not in found:
                wait_s = _STRAGGLER_S if found else None
                await asyncio.wait(probes, timeout=wait_s, return_when=asyncio.FIRST_COMPLETED)
                if not (answered := [each for each in probes if each.done()]):
                    break
                for done in answered:
                    url = probes.pop(done)
                    if not isinstance(done.exception(), web.NETWORK_ERRORS):
                        found.setdefault(done.result()[1], url)
        finally:
            await cancel(*probes)
        return found

    async def review(self) -> None:
        """Choose again if the last choice was not the active coordinator, and is not recent."""
        patience_s = _REVIEW_S if self.standing == "standby" else 0
        if self.standing != "active" and time.monotonic() >= self._chosen_at + patience_s:
            await self.choose()

    async def until_replaced(
        self, url: str, is_suspect: Callable[[], bool] = lambda: True
    ) -> NoReturn:
        """Raise a network error once another than `url` is active.

        A coordinator that is frozen or cut off closes no connection, so this searches for as long
        as it is suspect.
        """
        if len(self.urls) == 1:
            await asyncio.Future()
        while not self._has_left(url):
            await asyncio.sleep(_SEARCH_S)
            await (self.choose() if is_suspect() else self.review())
        raise ConnectionError(f"{self.url} has taken over")

    async def unless_left(self, url: str, work: Awaitable[Value]) -> Value:
        """Await `work`, but raise a network error once another search has found a successor."""

        async def until_left() -> NoReturn:
            await self._changed.until(lambda: self._has_left(url))
            raise ConnectionError(f"{self.url} has taken over")

        return await (first_of(work, until_left()) if self.urls[1:] else work)

    def _has_left(self, url: str) -> bool:
        return self.standing == "active" and self.url != url
