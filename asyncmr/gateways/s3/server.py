"""The gateway's HTTP server. It checks each request's signature, and answers errors as S3 does."""

import logging
import secrets
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web as http

from asyncmr.base import errors, limits
from asyncmr.client.connection import Connection
from asyncmr.gateways.s3 import documents, operations
from asyncmr.gateways.s3.call import Call, Users
from asyncmr.gateways.s3.failures import code_and_status
from asyncmr.gateways.s3.request import Request
from asyncmr.gateways.s3.signatures import signature_of
from asyncmr.wire import web
from asyncmr.wire.stalls import StallGuard
from asyncmr.wire.users import ADMIN

log = logging.getLogger("asyncmr")
_ID_HEADER = "x-amz-request-id"


@asynccontextmanager
async def running(
    connection: Connection, token: str, address: tuple[str, int], tls: ssl.SSLContext | None
) -> AsyncIterator[str]:
    """Serve until the block ends, and yield the URL."""
    users = Users(connection, token)
    await users.look_up(ADMIN.name)  # A wrong address or token should show at the start.

    async def answer(incoming: http.Request) -> http.StreamResponse:
        try:
            request = Request(incoming)
            signature = signature_of(request)
            call = Call(connection, request, signature, await users.signer_of(signature))
            return await operations.function_for(request)(call)
        except errors.Error as error:
            return _refusal(incoming, error)
        except ConnectionError:
            return _refusal(incoming, errors.Unavailable("the connection was lost"))
        except Exception:
            log.exception("%s %s failed", incoming.method, incoming.rel_url.raw_path)
            return _refusal(incoming, errors.Error("the gateway's log has the traceback"))

    stalls = StallGuard(limits.CLIENT_STALL_S)
    app = http.Application(middlewares=[stalls.watch])
    app.cleanup_ctx.append(stalls.patrol)
    app.on_response_prepare.append(_finish)
    app.router.add_route("*", r"/{path:[\s\S]*}", answer, expect_handler=_leave_to_body)
    with web.listen(*address) as listener:
        url = web.own_url(listener, bool(tls))
        async with web.serving(app, {listener: tls}):
            yield url


async def _leave_to_body(incoming: http.Request) -> None:
    """`100 Continue` is sent only once the body is wanted, so that a refusal comes before it."""


async def _finish(incoming: http.Request, response: http.StreamResponse) -> None:
    response.headers.setdefault(_ID_HEADER, secrets.token_hex(8))


def _refusal(incoming: http.Request, error: errors.Error) -> http.Response:
    web.break_off(incoming, error)
    code, status = code_and_status(error)
    message = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(error))  # For XML.
    fields = {"Code": code, "Message": message, "RequestId": secrets.token_hex(8)}
    response = documents.reply("Error", fields, status)
    response.headers[_ID_HEADER] = fields["RequestId"]
    if not incoming.content.is_eof():
        response.force_close()  # The client may or may not send the rest of the body.
    return response
