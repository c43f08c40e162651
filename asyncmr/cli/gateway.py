"""`asyncmr gateway`: servers that speak another system's protocol to a cluster's clients."""

from importlib.util import find_spec
from typing import Annotated

import typer

from asyncmr.base.errors import InvalidRequest
from asyncmr.cli.common import TokenFile, Url, load_aiohttp, new_app
from asyncmr.cli.serving import LogLevel, TlsCa, TlsCert, TlsKey, parse_address, serve, tls_of
from asyncmr.wire import tls, tokens, users

app = new_app("Serve a cluster to the clients of other systems.")

# It has no variable, as ASYNCMR_LISTEN may be set for a coordinator on the same host.
Listen = Annotated[
    str, typer.Option("--listen", help="The address to serve on.", metavar="HOST:PORT")
]
_RETRY_S = 60.0


@app.command()
def s3(
    context: typer.Context,
    listen: Listen = "127.0.0.1:8471",
    url: Url = None,
    token_file: TokenFile = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    tls_ca: TlsCa = None,
    log_level: LogLevel = "info",
) -> None:
    """Serve files over S3's protocol. A bucket is a top-level directory."""
    if not find_spec("awscrt"):
        raise InvalidRequest("the S3 gateway needs `pip install asyncmr[s3]`")
    load_aiohttp()
    import asyncio

    from asyncmr.client.connection import Connection
    from asyncmr.gateways.s3 import server

    address, token, secure = parse_address(listen), tokens.find_token(token_file), tls_of(context)
    if users.name_in(token):
        raise InvalidRequest("the S3 gateway needs the cluster's own token, to check signatures")

    async def main() -> None:
        connection = Connection(url, token, _RETRY_S, secure.authority)
        try:
            async with server.running(connection, token, address, secure.serving()) as own_url:
                print(f"the S3 gateway is up at {own_url}, for {connection.url}")
                print(
                    "  The access key is a token's name (admin for the cluster's own), and the "
                    "secret key is the token.",
                    flush=True,
                )
                await asyncio.Event().wait()
        finally:
            await connection.close()

    serve(main, log_level)


@app.command()
def hbase(
    listen: Listen = "127.0.0.1:9090",
    url: Url = None,
    token_file: TokenFile = None,
    log_level: LogLevel = "info",
) -> None:
    """Serve tables over HBase's Thrift 1 protocol, which has no authentication."""
    if not all(map(find_spec, ("happybase", "regex", "thriftpy2"))):
        raise InvalidRequest("the HBase gateway needs `pip install asyncmr[hbase]`")
    load_aiohttp()
    import asyncio

    from asyncmr.client.connection import Connection
    from asyncmr.gateways.hbase import server

    address, token = parse_address(listen), tokens.find_token(token_file)

    async def main() -> None:
        connection = Connection(url, token, _RETRY_S, tls.given_authority(None))
        try:
            async with server.running(connection, *address) as bound:
                print(f"the HBase gateway is up at {bound}, for {connection.url}")
                print(
                    "  Thrift has no authentication: whoever can connect may read, change and "
                    "drop tables with this gateway's token.",
                    flush=True,
                )
                await asyncio.Event().wait()
        finally:
            await connection.close()

    serve(main, log_level)
