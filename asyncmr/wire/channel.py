"""Calls over a WebSocket, for requests that are too small and frequent for HTTP's overhead.

Many calls share one connection. They reach the server in the order in which they were made, and
may be answered in any order. Each frame is a msgpack list of calls, or of replies.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, Generic, TypeVar

import aiohttp
import msgspec
from aiohttp import web as http
from msgspec import Raw, Struct

from asyncmr.base import errors
from asyncmr.base.background import Background, cancel
from asyncmr.wire import protocol, web
from asyncmr.wire.api import ErrorInfo

log = logging.getLogger("asyncmr")
Message = TypeVar("Message")

_QUIET_S = 0.5  # After calls have waited this long with no reply, the server is probed.
_PROBE_S = 2.0
_MOST_PROBES = 120  # A server that answers these but no call is given up too.


class Disconnected(errors.Unavailable):
    """The connection failed, so the call may or may not have been carried out."""


class Unreachable(Disconnected):
    """The connection could not be made."""


class _Call(Struct, Generic[Message], array_like=True):
    number: int
    message: Message


class _Reply(Struct, array_like=True):
    number: int
    answer: Raw
    error: ErrorInfo | None = None


_REPLIES = msgspec.msgpack.Decoder(list[_Reply])
_NOTHING = Raw(msgspec.msgpack.encode(None))


class _Outbox:
    """Sends all the items that are ready in one frame."""

    def __init__(self) -> None:
        self._items: list[object] = []
        self._is_due = asyncio.Event()

    def put(self, item: object) -> None:
        self._items.append(item)
        self._is_due.set()

    def flush(self) -> None:
        """Send a frame even if it is empty."""
        self._is_due.set()

    async def drain(self, socket: aiohttp.ClientWebSocketResponse | http.WebSocketResponse) -> None:
        try:
            while await self._is_due.wait():
                self._is_due.clear()
                items, self._items = self._items, []
                await socket.send_bytes(msgspec.msgpack.encode(items))
        except ConnectionError:
            await socket.close()


class Channel:
    """One connection. Once it has failed, so does every call."""

    def __init__(
        self, session: aiohttp.ClientSession, url: str, route: str, identity: str | None
    ) -> None:
        """With `identity`, the token is sent only after the server has shown that identity."""
        self.failure: errors.Error | None = None
        self._session = session
        self._url = url
        self._identity = identity
        self._numbers = count()
        self._waiting: dict[int, tuple[asyncio.Future[Any], msgspec.msgpack.Decoder[Any]]] = {}
        self._frames = 0
        self._outbox = _Outbox()
        self._conversation = asyncio.create_task(self._converse(route))

    def call(
        self, message: object, decoder: msgspec.msgpack.Decoder[Message]
    ) -> asyncio.Future[Message]:
        future: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        if self.failure:
            future.set_exception(self.failure)
        else:
            self._waiting[number := next(self._numbers)] = future, decoder
            self._outbox.put((number, message))
        return future

    async def _converse(self, route: str) -> None:
        kind: type[Disconnected] = Unreachable
        reason, helpers = "the connection closed", Background()
        try:
            async with await self._connect(route) as socket:
                kind = Disconnected
                helpers.start(self._outbox.drain(socket))
                helpers.start(self._watch())
                while (frame := await socket.receive()).type == aiohttp.WSMsgType.BINARY:
                    self._receive(frame.data)
        except web.NETWORK_ERRORS as error:
            reason = errors.describe(error)
        except errors.Error as error:
            self._fail(error)
        finally:
            self._fail(kind(f"{self._url}: {reason}"))
            await helpers.close()

    async def _connect(self, route: str) -> aiohttp.ClientWebSocketResponse:
        if self._identity:
            await self._probe()
        try:
            async with asyncio.timeout(_PROBE_S * 5):
                return await self._session.ws_connect(
                    self._url + route,
                    headers={protocol.VERSION_HEADER: str(protocol.VERSION)},
                    max_msg_size=0,
                    timeout=aiohttp.ClientWSTimeout(ws_close=0.1),
                )
        except aiohttp.WSServerHandshakeError as error:
            if error.status == errors.Unauthorized.http_status:
                raise errors.Unauthorized(f"{self._url} does not take this token") from None
            if error.status == errors.Conflict.http_status:
                raise errors.Conflict(f"{self._url} runs another version of asyncmr") from None
            raise

    async def _probe(self) -> None:
        found = await web.identity_at(self._session, self._url, _PROBE_S)
        if self._identity not in (None, found):
            raise web.AnotherServer("another server answers there")

    def _receive(self, frame: bytes) -> None:
        self._frames += 1
        for reply in _REPLIES.decode(frame):
            future, decoder = self._waiting.pop(reply.number, (None, None))
            if not (future and decoder) or future.cancelled():
                continue
            if reply.error:
                future.set_exception(errors.from_code(reply.error.code, reply.error.message))
            else:
                future.set_result(decoder.decode(reply.answer))

    async def _watch(self) -> None:
        """Give up on a server that is frozen or cut off, since it closes no connection."""
        probes = 0
        while probes < _MOST_PROBES:
            frames, was_waiting = self._frames, bool(self._waiting)
            await asyncio.sleep(_QUIET_S)
            probes = probes + 1 if was_waiting and frames == self._frames else 0
            try:
                if probes:
                    # A machine that has rebooted passes the probe, but resets this connection.
                    self._outbox.flush()
                    await self._probe()
            except web.NETWORK_ERRORS:
                if frames == self._frames:
                    break
        self._fail(Disconnected(f"{self._url} does not answer"))
        self._conversation.cancel()

    def _fail(self, failure: errors.Error) -> None:
        self.failure = self.failure or failure
        waiting, self._waiting = self._waiting, {}
        for future, _ in waiting.values():
            if not future.done():
                future.set_exception(self.failure)

    async def close(self) -> None:
        self._fail(Disconnected(f"{self._url}: the connection was closed"))
        await cancel(self._conversation)


class Channels:
    """Keeps one working channel for each server and route."""

    def __init__(self, session: Callable[[], aiohttp.ClientSession]) -> None:
        self._session = session
        self._open: dict[tuple[str, str, str | None], Channel] = {}
        self._background = Background()

    def to(self, url: str, route: str, identity: str | None = None) -> Channel:
        channel = self._open.get((url, route, identity))
        if channel and not channel.failure:
            return channel
        for key in [key for key, channel in self._open.items() if channel.failure]:
            self._background.start(self._open.pop(key).close())
        channel = self._open[url, route, identity] = Channel(self._session(), url, route, identity)
        return channel

    async def close(self) -> None:
        await asyncio.gather(*(channel.close() for channel in self._open.values()))
        await self._background.close()


async def serve(
    request: http.Request, kind: Any, answer: Callable[[Any], Awaitable[object]]
) -> http.WebSocketResponse:
    """Answer calls of type `kind` until the connection closes, which cancels those under way."""
    if request.headers.get(protocol.VERSION_HEADER) != str(protocol.VERSION):
        raise errors.Conflict("the caller speaks another protocol")
    socket = http.WebSocketResponse(max_msg_size=0, compress=False, timeout=0.1)
    await socket.prepare(request)
    decoder = msgspec.msgpack.Decoder(list[_Call[kind]])
    outbox, background = _Outbox(), Background()

    async def reply(call: _Call[Any]) -> None:
        try:
            outbox.put((call.number, await answer(call.message)))
        except errors.Error as error:
            outbox.put(_Reply(call.number, _NOTHING, web.info(error)))
        except Exception:
            log.exception("a call on %s failed", request.path)
            failure = errors.Error("an internal error; the server's log has the traceback")
            outbox.put(_Reply(call.number, _NOTHING, web.info(failure)))

    background.start(outbox.drain(socket))
    try:
        while (frame := await socket.receive()).type == aiohttp.WSMsgType.BINARY:
            for call in decoder.decode(frame.data):
                background.start(reply(call))
    finally:
        await background.close()
    return socket
