"""Hanging up on clients that neither send nor receive, so that what they hold is let go."""

import asyncio
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler

from asyncmr.background import Background

log = logging.getLogger("asyncmr")

# Set on a request whose client may rightly pause for any time.
MAY_PAUSE = web.RequestKey("may_pause", bool)
# Checks in one timeout. They are counted, not timed, so that our own stall is not a client's.
_CHECKS = 10


@dataclass
class _Exchange:
    request: web.Request
    position: tuple[int, int, int] | None = None  # Bytes received, written, and not yet sent.
    idle_checks: int = 0


class StallGuard:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._exchanges: dict[asyncio.Task[object], _Exchange] = {}

    @web.middleware
    async def watch(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # The task outlasts this call: it also writes the response.
        if task := asyncio.current_task():
            self._exchanges[task] = _Exchange(request)
            task.add_done_callback(self._exchanges.pop)
        return await handler(request)

    async def patrol(self, app: web.Application) -> AsyncIterator[None]:
        """For the application's `cleanup_ctx`."""
        background = Background()
        background.every(self._timeout_s / _CHECKS, self._drop_stalled)
        yield
        await background.close()

    async def _drop_stalled(self) -> None:
        for exchange in self._exchanges.values():
            request, transport = exchange.request, exchange.request.transport
            if not transport or transport.is_closing() or request.get(MAY_PAUSE):
                continue
            unsent = transport.get_write_buffer_size()
            position = request.content.total_bytes, request.writer.output_size, unsent
            is_clients_turn = unsent or (transport.is_reading() and not request.content.is_eof())
            is_idle = is_clients_turn and position == exchange.position
            exchange.position = position
            exchange.idle_checks = exchange.idle_checks + 1 if is_idle else 0
            if exchange.idle_checks >= _CHECKS:
                path = request.rel_url.raw_path
                log.warning("dropping the client of %s: stalled for %g s", path, self._timeout_s)
                transport.abort()
