"""Disconnects clients that have stopped sending and receiving, to free what they hold."""

import asyncio
import fcntl
import logging
import sys
import termios
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from socket import SOL_SOCKET

from aiohttp import web
from aiohttp.typedefs import Handler

from asyncmr.base.background import Background

log = logging.getLogger("asyncmr")

# Set on a request whose client may rightly pause for any time.
MAY_PAUSE = web.RequestKey("may_pause", bool)
# Checks in one timeout. They are counted, not timed, so that our own stall is not a client's.
_CHECKS = 10
_SO_NWRITE = 0x1024  # macOS's option, which Python does not name.


@dataclass
class _Exchange:
    request: web.Request
    position: tuple[int, int, int] | None = None  # Bytes received, written, and not yet sent.
    idle_checks: int = 0


def _held_by_system(transport: asyncio.Transport) -> int:
    """Return the number of unsent bytes in the operating system's queue for a socket.

    That queue holds megabytes, so a slow reader's progress shows only there.
    """
    socket = transport.get_extra_info("socket")
    with suppress(OSError):
        if sys.platform == "darwin":
            return int(socket.getsockopt(SOL_SOCKET, _SO_NWRITE))
        answer = fcntl.ioctl(socket.fileno(), termios.TIOCOUTQ, bytes(4))
        return int.from_bytes(answer, sys.byteorder)
    return 0


class StallGuard:
    """Tracks each request, and aborts one whose client has moved no byte for the timeout."""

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
        """Run the periodic check while the application runs. Add it to `cleanup_ctx`."""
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
            queued = unsent + _held_by_system(transport) if unsent else 0
            position = request.content.total_bytes, request.writer.output_size, queued
            is_clients_turn = unsent or (transport.is_reading() and not request.content.is_eof())
            is_idle = is_clients_turn and position == exchange.position
            exchange.position = position
            exchange.idle_checks = exchange.idle_checks + 1 if is_idle else 0
            if exchange.idle_checks >= _CHECKS:
                path = request.rel_url.raw_path
                log.warning("dropping the client of %s: stalled for %g s", path, self._timeout_s)
                transport.abort()
