"""`asyncmr worker`, which runs in the foreground."""

import os
import re
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from asyncmr.base.units import parse_size
from asyncmr.cli.common import TokenFile, load_aiohttp
from asyncmr.cli.serving import (
    DEFAULT_SHARD_MEMORY,
    Advertise,
    Gpus,
    LogLevel,
    ShardMemory,
    Slots,
    TlsCa,
    TlsCert,
    TlsKey,
    parse_address,
    parse_shard_memory,
    serve,
    server_option,
    tls_of,
)
from asyncmr.wire import tokens
from asyncmr.worker import fork_server


def worker(
    context: typer.Context,
    coordinator_url: Annotated[
        str,
        server_option("coordinator", "The coordinator's address, or several.", metavar="URL[,URL]"),
    ],
    name: Annotated[
        str | None,
        server_option("name", "The worker's name. The default is based on the host's name."),
    ] = None,
    listen: Annotated[
        str | None,
        server_option(
            "listen", "The address to serve on. The default is a free port.", metavar="HOST:PORT"
        ),
    ] = None,
    advertise: Advertise = None,
    data_dirs: Annotated[
        list[Path] | None,
        server_option("data-dir", "Where to keep data. Give it once for each disk.", metavar="DIR"),
    ] = None,
    slots: Slots = None,
    offer_memory: Annotated[
        str | None,
        server_option(
            "offer-memory", "How much memory tasks may reserve in total.", metavar="SIZE"
        ),
    ] = None,
    gpus: Gpus = None,
    environment_cache: Annotated[
        str,
        server_option(
            "environment-cache", "How much disk the packages of jobs may take.", metavar="SIZE"
        ),
    ] = "10GiB",
    rack: Annotated[
        str, server_option("rack", "The worker's rack. A block's copies are spread over racks.")
    ] = "default",
    scan_rate: Annotated[
        str,
        server_option(
            "scan-rate", "How many bytes a second to reread when checking replicas.", metavar="SIZE"
        ),
    ] = "8MiB",
    shard_port: Annotated[
        int,
        server_option(
            "shard-port",
            "The port to serve tables and topics on. The default is a free one.",
            min=0,
            max=65535,
        ),
    ] = 0,
    shard_memory: ShardMemory = DEFAULT_SHARD_MEMORY,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    tls_ca: TlsCa = None,
    token_file: TokenFile = None,
    log_level: LogLevel = "info",
    run_as: Annotated[
        str | None,
        server_option("run-as", "Run tasks as this account. It needs root.", metavar="USER"),
    ] = None,
    until_stdin_closes: Annotated[bool, typer.Option("--until-stdin-closes", hidden=True)] = False,
) -> None:
    """Run a worker, which stores blocks and runs tasks."""
    started = fork_server.start()
    load_aiohttp()
    from asyncmr.wire import web
    from asyncmr.worker import daemon
    from asyncmr.worker.config import WorkerConfig, named_gpus

    if name is not None and not re.fullmatch(r"\w[\w.@:-]{0,127}", name):
        raise typer.BadParameter("a worker's name has letters, digits and . _ - @ :")
    config = WorkerConfig(
        coordinators=web.checked_urls(coordinator_url),
        token=tokens.find_token(token_file),
        data_directories=data_dirs or [tokens.home() / (f"worker-{name}" if name else "worker")],
        name=name,
        listen=parse_address(listen) if listen else None,
        advertise=advertise and web.checked_url(advertise),
        rack=rack,
        gpus=named_gpus(gpus),
        environment_bytes=parse_size(environment_cache),
        tls=tls_of(context),
        scan_bytes_per_s=max(1, parse_size(scan_rate)),
        shard_port=shard_port,
        run_as=run_as,
        token_file=token_file or tokens.stored_token_path(),
        shard_memory_bytes=parse_shard_memory(shard_memory),
    )
    if shard_port and config.listen and shard_port == config.listen[1]:
        raise typer.BadParameter("--shard-port must differ from the port of --listen")
    config.slots = slots or config.slots
    config.memory_bytes = parse_size(offer_memory or config.memory_bytes)

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    async def main() -> None:
        async with daemon.running(config, started) as running:
            folders = ", ".join(str(path.absolute()) for path in config.data_directories)
            print(f"worker {running.name} is at {running.url}\n  data: {folders}", flush=True)
            await running.stopped

    if until_stdin_closes:
        threading.Thread(target=stop_with_parent, daemon=True).start()
    serve(main, log_level)
