"""Passes a request on from a standby to the active coordinator, and its answer back."""

from collections.abc import Mapping

import aiohttp
from aiohttp import web as http
from multidict import CIMultiDict
from yarl import URL

from asyncmr.base import errors
from asyncmr.base.background import first_of
from asyncmr.wire import tls, web

FORWARDED = "Asyncmr-Forwarded"  # Such a request is not passed on again, so none can circle.
_ONE_HOP = "connection", "keep-alive", "transfer-encoding", "upgrade", "expect", "sec-websocket-"
_DEFAULT_HEADERS = "Accept", "Accept-Encoding", "Content-Type", "User-Agent"
Socket = aiohttp.ClientWebSocketResponse | http.WebSocketResponse


def _passed_on(headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict((k, v) for k, v in headers.items() if not k.lower().startswith(_ONE_HOP))


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """After these errors aiohttp would send a PUT again, with only the rest of its body."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise ConnectionError(errors.describe(error)) from None


class Forwarder:
    """Its session has no token and keeps no cookie, so a request brings only its own rights."""

    def __init__(self, authority: str | None, is_secure: bool) -> None:
        trust = tls.trusting(authority) if is_secure else True
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trust),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=5),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=_DEFAULT_HEADERS,
            auto_decompress=False,
            middlewares=[_only_once],
            read_bufsize=1 << 19,
        )

    async def forward(self, request: http.Request, active: str) -> http.StreamResponse:
        """Raises one of `web.NETWORK_ERRORS` if the active coordinator fails."""
        url = URL(active + request.raw_path, encoded=True)
        headers = _passed_on(request.headers)
        headers[FORWARDED] = "1"
        # The Host header is the client's, so the certificate's name must be given apart.
        name = url.host if url.scheme == "https" else None
        if http.WebSocketResponse().can_prepare(request):
            return await self._forward_socket(request, url, headers, name)
        async with self._session.request(
            request.method,
            url,
            headers=headers,
            data=request.content if request.body_exists else None,
            allow_redirects=False,
            server_hostname=name,
        ) as answer:
            response = http.StreamResponse(status=answer.status, headers=_passed_on(answer.headers))
            await web.start_stream(request, response)
            async for data in answer.content.iter_any():
                await response.write(data)
        return response

    async def _forward_socket(
        self, request: http.Request, url: URL, headers: CIMultiDict[str], name: str | None
    ) -> http.StreamResponse:
        closing = aiohttp.ClientWSTimeout(ws_close=0.1)
        try:
            far = await self._session.ws_connect(
                url,
                headers=headers,
                max_msg_size=0,
                autoping=False,
                timeout=closing,
                server_hostname=name,
            )
        except aiohttp.WSServerHandshakeError as error:
            return http.Response(status=error.status)
        async with far:
            near = http.WebSocketResponse(
                max_msg_size=0, compress=False, autoping=False, timeout=0.1
            )
            await web.start_stream(request, near)
            await first_of(_relay(near, far), _relay(far, near))
        return near

    async def close(self) -> None:
        await self._session.close()


async def _relay(source: Socket, target: Socket) -> None:
    async for frame in source:
        if frame.type != aiohttp.WSMsgType.ERROR:
            data = frame.data.encode() if isinstance(frame.data, str) else frame.data
            await target.send_frame(data, frame.type)
