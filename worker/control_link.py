"""A worker's control connection: a WebSocket to the coordinator that reconnects by itself."""

import asyncio
import logging
import time
from typing import Protocol

import aiohttp
import msgspec
from yarl import URL

from asyncmr.base import errors
from asyncmr.base.background import Background, first_of
from asyncmr.wire import protocol, web
from asyncmr.wire.coordinators import Coordinators
from asyncmr.wire.protocol import FromCoordinator, FromWorker, Heartbeat, Hello, Refusal, Welcome

log = logging.getLogger("asyncmr")
_RETRY_S = 0.25
_TAKEOVER_S = 0.1  # Between tries, while a standby is about to be active.
_LINGER_S = 0.03
_QUIET_S = 1.5  # After this long a silence, another coordinator may have taken over.
_HEADERS = {protocol.VERSION_HEADER: str(protocol.VERSION)}
_DECODER: msgspec.msgpack.Decoder[list[FromCoordinator] | Refusal] = msgspec.msgpack.Decoder(
    list[FromCoordinator] | Refusal
)


class Member(Protocol):
    """What the connection needs from the worker that owns it."""

    def hello(self) -> Hello: ...

    def heartbeat(self) -> Heartbeat: ...

    def obey(self, message: FromCoordinator) -> None: ...


class Link:
    """Sends a worker's reports to the coordinator, and passes its commands to the worker."""

    def __init__(self, name: str, urls: list[str], session: aiohttp.ClientSession) -> None:
        self.name = name
        self.joined = asyncio.Event()
        self.coordinators = Coordinators(urls, lambda: session)
        self._heard_at = 0.0
        self._session = session
        self._timeout_s = 30.0
        # None while disconnected. Nothing is lost: the next hello states everything afresh.
        self._outbox: list[FromWorker] | None = None
        self._is_due = asyncio.Event()

    def send(self, message: FromWorker, may_linger: bool = False) -> None:
        """Queue a message. With `may_linger`, it waits briefly to share a frame with others."""
        if self._outbox is None:
            return
        if not may_linger:
            self._is_due.set()
        elif not self._outbox:
            asyncio.get_running_loop().call_later(_LINGER_S, self._is_due.set)
        self._outbox.append(message)

    async def ask(
        self, method: str, path: str, kind: type[web.Message], body: object = None
    ) -> web.Message:
        """Make an HTTP request to the coordinator, and decode its JSON answer."""
        self._is_due.set()  # The coordinator may need a lingering message to answer this.
        coordinator = self.coordinators.url
        url = URL(coordinator + path, encoded=True)
        data = None if body is None else msgspec.json.encode(body)

        async def fetch() -> bytes:
            async with self._session.request(method, url, data=data, headers=_HEADERS) as response:
                await web.raise_for_error(response)
                return await response.read()

        try:
            answer = await self.coordinators.unless_left(coordinator, fetch())
        except errors.NotActive as error:
            raise ConnectionError(error) from None
        return msgspec.json.decode(answer, type=kind)

    async def run(self, member: Member) -> None:
        """Stay connected, reconnecting after every failure.

        A refusal is raised only if the worker has never joined. Otherwise the worker keeps its data
        and goes on trying.
        """
        complaint = None
        while True:
            await self.coordinators.choose()
            url, self._heard_at = self.coordinators.url, time.monotonic()
            try:
                if self.coordinators.standing == "waiting":
                    raise ConnectionError("no coordinator is active")
                replaced = self.coordinators.until_replaced(url, self._is_quiet)
                await first_of(self._converse(url, member), replaced)
                problem = "the connection to the coordinator closed"
            except errors.Error as error:
                if not self.joined.is_set():
                    raise
                problem = f"the coordinator refuses this worker: {error}"
            except web.NETWORK_ERRORS as error:
                problem = f"cannot reach {url}: {errors.describe(error)}"
                if isinstance(error, aiohttp.ServerDisconnectedError):
                    problem += " (if it serves TLS, write https://)"
            if problem != complaint:
                log.warning("%s; trying again", complaint := problem)
            await asyncio.sleep(
                _TAKEOVER_S if self.coordinators.standing == "waiting" else _RETRY_S
            )

    def _is_quiet(self) -> bool:
        return time.monotonic() > self._heard_at + _QUIET_S

    async def _connect(self, url: str) -> aiohttp.ClientWebSocketResponse:
        try:
            async with asyncio.timeout(self._timeout_s):
                return await self._session.ws_connect(
                    f"{url}/internal/control",
                    headers=_HEADERS,
                    max_msg_size=0,
                    timeout=aiohttp.ClientWSTimeout(ws_close=0.5),
                )
        except aiohttp.WSServerHandshakeError as error:
            if error.status == errors.Unauthorized.http_status:
                raise errors.Unauthorized(f"{url} has a different token") from None
            if error.status == errors.Forbidden.http_status:
                raise errors.Forbidden("a worker needs the cluster's own token") from None
            raise

    async def _converse(self, url: str, member: Member) -> None:
        socket = await self._connect(url)
        background = Background()
        hello, self._outbox = member.hello(), []

        async def write() -> None:
            try:
                await socket.send_bytes(msgspec.msgpack.encode(hello))
                while await self._is_due.wait():
                    self._is_due.clear()
                    if messages := self._outbox:
                        self._outbox = []
                        await socket.send_bytes(msgspec.msgpack.encode(messages))
            except ConnectionError:
                await socket.close()

        async def beat() -> None:
            self.send(member.heartbeat())

        try:
            background.start(write())
            while (frame := await socket.receive(self._timeout_s)).type == aiohttp.WSMsgType.BINARY:
                messages, self._heard_at = _DECODER.decode(frame.data), time.monotonic()
                if isinstance(messages, Refusal):
                    raise errors.from_code(messages.error.code, messages.error.message)
                for message in messages:
                    member.obey(message)
                    if isinstance(message, Welcome):
                        log.info("worker %s joined %s", self.name, url)
                        self._timeout_s = max(5.0, 2 * message.worker_timeout_s)
                        background.every(min(0.5, message.worker_timeout_s / 5), beat)
                        self.joined.set()
        finally:
            self._outbox = None
            await background.close()
            await socket.close()
