"""Accepts Thrift connections, and answers each one's calls in turn."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from thriftpy2.thrift import TApplicationException

from asyncmr.base import errors, limits
from asyncmr.base.background import Background
from asyncmr.client.connection import Connection
from asyncmr.gateways.hbase import wire
from asyncmr.gateways.hbase.definition import bound, thrift
from asyncmr.gateways.hbase.scanners import Scanners
from asyncmr.gateways.hbase.service import Service
from asyncmr.gateways.hbase.tables import Tables

log = logging.getLogger("asyncmr")
_LINGER_S = 5.0


@asynccontextmanager
async def running(connection: Connection, host: str, port: int) -> AsyncIterator[str]:
    """Serve until the block ends, and yield the address."""
    tables, scanners, background = Tables(connection), Scanners(), Background()
    await tables.names()  # A wrong address or token should show at the start.
    service = Service(tables, scanners)

    def accept(stream: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        background.start(_converse(service, stream, writer))

    server = await asyncio.start_server(accept, host, port, limit=limits.MIB, backlog=1024)
    background.every(10.0, scanners.expire)
    try:
        host, port = server.sockets[0].getsockname()[:2]
        yield f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    finally:
        server.close()
        await background.close()
        await scanners.close_all()


async def _converse(
    service: Service, stream: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        while call := await _next_call(stream, writer):
            answer = await _answer(service, *call)
            if writer.is_closing():
                break
            writer.write(answer)
            async with asyncio.timeout(limits.CLIENT_STALL_S):
                await writer.drain()
    except (OSError, asyncio.IncompleteReadError):  # The client has gone, or has stalled.
        writer.transport.abort()
    finally:
        writer.close()


async def _next_call(
    stream: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> tuple[wire.Header, dict[int, Any]] | None:
    """Return None if the connection should end."""
    if not (first := await stream.read(1)):
        return None
    header = None
    try:
        async with asyncio.timeout(limits.CLIENT_STALL_S):
            reader = await wire.reader_for(first, stream)
            header = await reader.header()
            return header, await reader.arguments()
    except errors.InvalidRequest as error:
        log.warning("closing the connection from %s: %s", writer.get_extra_info("peername"), error)
        if header and not writer.is_closing():
            writer.write(_failure(header, TApplicationException.PROTOCOL_ERROR, str(error)))
            writer.write_eof()
            # A client reads the reason only after it has sent the rest of its call.
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_S):
                    while await stream.read(limits.MIB):
                        pass
        return None


def _failure(header: wire.Header, kind: int, message: str) -> bytes:
    return header.answer(TApplicationException(kind, message), is_exception=True)


async def _answer(service: Service, header: wire.Header, fields: dict[int, Any]) -> bytes:
    name = header.name
    if not service.has(name):
        reason = f"the call {name} is not supported"
        return _failure(header, TApplicationException.UNKNOWN_METHOD, reason)
    result = getattr(thrift.Hbase, f"{name}_result")()
    try:
        arguments = bound(getattr(thrift.Hbase, f"{name}_args"), fields)
        result.success = await service.call(name, vars(arguments))
    except errors.Error as error:
        message = str(error).encode(errors="backslashreplace")
        # Each call declares which of the three exceptions it may raise.
        if isinstance(error, errors.AlreadyExists) and hasattr(result, "exist"):
            result.exist = thrift.AlreadyExists(message)
        elif isinstance(error, errors.InvalidRequest) and hasattr(result, "ia"):
            result.ia = thrift.IllegalArgument(message)
        else:
            result.io = thrift.IOError(message)
    except Exception as error:
        log.exception("the call %s failed", name)
        return _failure(header, TApplicationException.INTERNAL_ERROR, repr(error))
    return header.answer(result)
