"""Decides where a request to one of several coordinators goes: here, onward, or nowhere yet."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web as http

from asyncmr.base import errors
from asyncmr.base.background import Signal
from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.standbys.forwarding import FORWARDED, Forwarder
from asyncmr.wire import web

Answer = Callable[[Coordinator], Awaitable[http.StreamResponse]]
_HOLD_S = 12.0  # How long a request waits for some coordinator to be active.
_RETRY_S = 0.1
_UNKNOWN = "the request may or may not have been carried out"


class _Interrupted(ConnectionError):
    """The request was being served by a coordinator that is no longer the active one."""


class Front:
    def __init__(self, forwarder: Forwarder) -> None:
        self.target: Coordinator | str | None = None  # Our own, or the URL of the active one.
        self.trouble = ""  # Why there is none.
        self.cut_off_since: float | None = None  # From etcd.
        self._forwarder = forwarder
        self._serving: dict[asyncio.Timeout, http.Request] = {}
        self._changed = Signal()

    def turn_to(self, target: Coordinator | str | None) -> None:
        """End all that the earlier target is serving, before it can send anything more."""
        if target == self.target:
            return
        self.target = target
        for scope, request in self._serving.items():
            if not scope.expired():
                scope.reschedule(0)
            if request.writer.output_size and request.transport:
                request.transport.abort()
        self._changed.notify()

    async def until_idle(self) -> None:
        await self._changed.until(lambda: not self._serving)

    @asynccontextmanager
    async def _until_turned(self, request: http.Request) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(None) as scope:
                self._serving[scope] = request
                yield
        except TimeoutError:
            if not scope.expired():
                raise
            raise _Interrupted("another coordinator is taking over") from None
        finally:
            del self._serving[scope]
            if not self._serving:
                self._changed.notify()

    async def serve(self, request: http.Request, answer: Answer) -> http.StreamResponse:
        arrived = time.monotonic()
        while True:
            target, has_begun = await self._await_target(request, arrived), False
            try:
                async with self._until_turned(request):
                    if isinstance(target, str):
                        has_begun = True
                        return await self._forwarder.forward(request, target)
                    await target.database.confirm()
                    has_begun = True
                    return await answer(target)
            except web.NETWORK_ERRORS as error:
                if not isinstance(target, str) and not isinstance(error, _Interrupted):
                    raise
                reason = errors.describe(error)
                has_begun = has_begun and not isinstance(error, aiohttp.ClientConnectorError)
            is_repeatable = request.method in ("GET", "HEAD") and not request.writer.output_size
            if has_begun and not is_repeatable:
                raise errors.NotActive(f"the active coordinator was lost ({reason}); {_UNKNOWN}")
            if time.monotonic() > arrived + _HOLD_S:
                raise errors.NotActive(f"the active coordinator cannot be reached: {reason}")
            await asyncio.sleep(_RETRY_S)

    async def _await_target(self, request: http.Request, arrived: float) -> Coordinator | str:
        def target() -> Coordinator | str | None:
            would_circle = isinstance(self.target, str) and FORWARDED in request.headers
            return None if would_circle else self.target

        if not target():
            deadline = min(arrived, self.cut_off_since or arrived) + _HOLD_S
            await self._changed.until(lambda: self.target, deadline - time.monotonic())
        if found := target():
            return found
        raise errors.NotActive(f"no coordinator is active: {self.trouble or 'one is taking over'}")
