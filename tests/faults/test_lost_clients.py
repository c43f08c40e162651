"""A client whose host vanishes during its request is not logged as the server's own bug."""

import asyncio
import errno

import pytest
from aiohttp.web import RequestHandler, middleware
from yarl import URL

from asyncmr.client.connection import Connection
from asyncmr.gateways.s3 import server as s3_server
from asyncmr.wire import web
from support.cluster import TOKEN
from support.s3 import connect


@pytest.fixture(params=[errno.ETIMEDOUT, errno.EHOSTUNREACH], ids=errno.errorcode.get)
def lose_put(request, monkeypatch):
    """Starts a PUT, loses its connection, and returns the error that the server makes of that."""
    connection_lost, failures = RequestHandler.connection_lost, asyncio.Queue()
    # Loopback never fails like this. These are what keepalive reports for a host without power.
    error = OSError(request.param, "the host is gone")
    monkeypatch.setattr(RequestHandler, "connection_lost", lambda h, _: connection_lost(h, error))
    monkeypatch.setattr(web, "break_off", lambda _, failure: failures.put_nowait(failure))

    async def lose(url):
        reader, writer = await asyncio.open_connection(url.host, url.port)
        writer.write(
            f"PUT {url.raw_path_qs} HTTP/1.1\r\nHost: {url.authority}\r\n"
            "Content-Length: 10\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        assert b"100 Continue" in await reader.readline()
        writer.close()
        return await failures.get()

    return lose


async def test_a_server_says_that_the_request_broke_off(lose_put):
    @middleware
    async def read_body(request, handler):
        await web.read_body(request)

    with web.listen("127.0.0.1", 0) as listener:
        async with web.serving(web.application(read_body, "server"), {listener: None}):
            failure = await lose_put(URL(web.own_url(listener)))

    assert "the request broke off" in str(failure)


async def test_the_s3_gateway_says_that_the_request_broke_off(lose_put, cluster, home):
    connection = Connection(cluster.url, TOKEN, 1.0, None)
    try:
        async with s3_server.running(connection, TOKEN, ("127.0.0.1", 0), None) as endpoint:
            s3 = connect(endpoint, signature_version="s3v4")
            signed = s3.generate_presigned_url("put_object", {"Bucket": home[1:], "Key": "f"})
            failure = await lose_put(URL(signed, encoded=True))
    finally:
        await connection.close()

    assert "the request broke off" in str(failure)
