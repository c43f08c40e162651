"""`asyncmr cluster`, `coordinator` and `worker`, which run in the foreground."""

import gc
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from asyncmr.base import limits
from asyncmr.base.units import parse_size
from asyncmr.cli.common import TokenFile, load_aiohttp
from asyncmr.coordinator.config import CoordinatorConfig
from asyncmr.wire import tokens
from asyncmr.wire.options import DEFAULT_QUEUE
from asyncmr.wire.tls import Tls, given_authority
from asyncmr.worker import fork_server

if TYPE_CHECKING:
    from asyncmr.coordinator.core import Coordinator


def _server_option(name: str, about: str, **more: Any) -> Any:
    """Declares a flag that can also be set by an `ASYNCMR_` environment variable."""
    variable = "ASYNCMR_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, help=about, **more)


Listen = Annotated[str, _server_option("listen", "The address to serve on.", metavar="HOST:PORT")]
DataDir = Annotated[Path | None, _server_option("data-dir", "Where to keep data.", metavar="DIR")]
Slots = Annotated[
    int | None, _server_option("slots", "How many tasks a worker runs at a time.", min=1)
]
Gpus = Annotated[
    str | None,
    _server_option("gpus", "How many GPUs tasks may use, or which, as in 0,2.", metavar="N|LIST"),
]
WorkerTimeout = Annotated[
    float,
    _server_option(
        "worker-timeout",
        "Seconds of silence after which a worker counts as dead.",
        min=0.5,
        metavar="S",
    ),
]
RepairDelay = Annotated[
    float,
    _server_option(
        "repair-delay",
        "Seconds to wait before copying an absent worker's blocks.",
        min=0,
        metavar="S",
    ),
]
Replication = Annotated[
    int,
    _server_option(
        "replication", "The default number of copies of each block.", min=1, max=limits.REPLICATION
    ),
]
MinCopies = Annotated[
    int,
    _server_option("min-copies", "Refuse a write that would get fewer copies than this.", min=1),
]
ClientTimeout = Annotated[
    float,
    _server_option(
        "client-timeout",
        "Seconds after which a stalled upload or download is dropped.",
        min=1,
        metavar="S",
    ),
]
TrashTime = Annotated[
    float,
    _server_option(
        "trash-time", "Seconds for which deleted files stay in the trash.", min=0, metavar="S"
    ),
]
HistoryTime = Annotated[
    float,
    _server_option(
        "history-time", "Seconds for which ended jobs and their logs are kept.", min=1, metavar="S"
    ),
]
Queues = Annotated[
    list[str] | None,
    _server_option("queue", "Define a queue and its weight. Repeatable.", metavar="NAME=WEIGHT"),
]
ShardMemory = Annotated[
    str,
    _server_option(
        "shard-memory",
        "How much memory a worker's tables may use for caches and buffers.",
        metavar="SIZE",
    ),
]
TlsCert = Annotated[
    Path | None, _server_option("tls-cert", "Serve HTTPS with this PEM certificate.")
]
TlsKey = Annotated[
    Path | None, _server_option("tls-key", "The certificate's key, if it is in a separate file.")
]
TlsCa = Annotated[
    Path | None, _server_option("tls-ca", "Trust this certificate authority for the other servers.")
]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    _server_option("log-level", "The lowest level of message to log."),
]

_DEFAULT_LISTEN = f"127.0.0.1:{tokens.DEFAULT_PORT}"
_DEFAULT_SHARD_MEMORY = "512MiB"


def _parse_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?(.*?)\]?:([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise typer.BadParameter(f"write --listen HOST:PORT, not {text!r}")
    return match[1] or "0.0.0.0", int(match[2])


def _parse_shard_memory(text: str) -> int:
    if (size := parse_size(text)) < 16 * limits.MIB:
        raise typer.BadParameter(f"--shard-memory must be at least 16MiB, not {text!r}")
    return size


def _tls(context: typer.Context) -> Tls:
    certificate, key, authority = (context.params[f"tls_{name}"] for name in ("cert", "key", "ca"))
    return Tls(certificate, key, given_authority(authority))


def _queue_weights(queues: list[str] | None) -> dict[str, float]:
    weights = {DEFAULT_QUEUE: 1.0}
    for queue in queues or []:
        match = re.fullmatch(r"([\w.-]{1,64})(?:=([0-9]{1,9}(?:\.[0-9]+)?))?", queue)
        if not match or not (weight := float(match[2] or 1)):
            raise typer.BadParameter(f"write --queue NAME=WEIGHT, such as batch=3, not {queue!r}")
        weights[match[1]] = weight
    return weights


def _serve(main: Callable[[], Coroutine[Any, Any, None]], log_level: str) -> None:
    """Run until a signal. SIGTERM is a clean stop, and Ctrl-C exits with 130."""
    import asyncio

    import uvloop

    logging.basicConfig(level=log_level.upper(), format="%(asctime)s %(levelname)s %(message)s")
    gc.freeze()
    gc.set_threshold(20_000)
    received: list[int] = []

    async def until_signal() -> None:
        task = asyncio.create_task(main())

        def stop(number: int) -> None:
            if not received:
                task.cancel()
            received.append(number)

        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    uvloop.run(until_signal())
    raise typer.Exit(130 if signal.SIGINT in received else 0)


async def _announce_and_wait(coordinator: "Coordinator", folder: Path, token_note: str) -> None:
    import asyncio

    from asyncmr.wire import web

    url = web.outward_url(coordinator.url, coordinator.config.listen[0])
    print(f"asyncmr is up at {url}/")
    print(f"  data:  {folder.absolute()}")
    print(f"  token: {token_note}")
    tls = " --tls-cert FILE" if coordinator.config.tls.certificate else ""
    print(f"  join a worker with: asyncmr worker --coordinator {url}{tls}", flush=True)
    await asyncio.Event().wait()


def _config(context: typer.Context, directory: Path) -> tuple[CoordinatorConfig, str]:
    """Returns the coordinator's settings, and a note that says where its token came from."""
    given = context.params
    token_file = given["token_file"] and Path(given["token_file"])
    note = f"from {token_file or 'ASYNCMR_TOKEN'}"
    if not (token := tokens.given_token(token_file)):
        token, note = tokens.store_token_once(), f"in {tokens.stored_token_path()}"
    if given["min_copies"] > given["replication"]:
        raise typer.BadParameter("--min-copies cannot be more than --replication")
    config = CoordinatorConfig(
        token=token,
        data_directory=directory,
        listen=_parse_address(given["listen"]),
        worker_timeout_s=given["worker_timeout"],
        repair_delay_s=given["repair_delay"],
        client_timeout_s=given["client_timeout"],
        replication=given["replication"],
        min_copies=given["min_copies"],
        trash_s=given["trash_time"],
        history_s=given["history_time"],
        queues=_queue_weights(given["queues"]),
        tls=_tls(context),
    )
    return config, note


def coordinator(
    context: typer.Context,
    listen: Listen = _DEFAULT_LISTEN,
    data_dir: DataDir = None,
    worker_timeout: WorkerTimeout = CoordinatorConfig.worker_timeout_s,
    repair_delay: RepairDelay = CoordinatorConfig.repair_delay_s,
    replication: Replication = CoordinatorConfig.replication,
    min_copies: MinCopies = CoordinatorConfig.min_copies,
    client_timeout: ClientTimeout = CoordinatorConfig.client_timeout_s,
    trash_time: TrashTime = CoordinatorConfig.trash_s,
    history_time: HistoryTime = CoordinatorConfig.history_s,
    queues: Queues = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    tls_ca: TlsCa = None,
    token_file: TokenFile = None,
    log_level: LogLevel = "info",
) -> None:
    """Run a coordinator. It holds the metadata and schedules tasks."""
    load_aiohttp()
    from asyncmr.coordinator import server

    config, note = _config(context, data_dir or tokens.home() / "coordinator")

    async def main() -> None:
        async with server.running(config) as running:
            await _announce_and_wait(running, config.data_directory, note)

    _serve(main, log_level)


def cluster(
    context: typer.Context,
    workers: Annotated[
        int | None,
        _server_option(
            "workers", "How many workers. The default is as many as last time, or 3.", min=1
        ),
    ] = None,
    slots: Slots = None,
    gpus: Gpus = None,
    shard_memory: ShardMemory = _DEFAULT_SHARD_MEMORY,
    listen: Listen = _DEFAULT_LISTEN,
    data_dir: DataDir = None,
    worker_timeout: WorkerTimeout = CoordinatorConfig.worker_timeout_s,
    repair_delay: RepairDelay = CoordinatorConfig.repair_delay_s,
    replication: Replication = CoordinatorConfig.replication,
    min_copies: MinCopies = CoordinatorConfig.min_copies,
    client_timeout: ClientTimeout = CoordinatorConfig.client_timeout_s,
    trash_time: TrashTime = CoordinatorConfig.trash_s,
    history_time: HistoryTime = CoordinatorConfig.history_s,
    queues: Queues = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    tls_ca: TlsCa = None,
    token_file: TokenFile = None,
    log_level: LogLevel = "info",
) -> None:
    """Run a coordinator and workers on this machine."""
    load_aiohttp()
    from asyncmr.engines import local_cluster
    from asyncmr.worker.config import named_gpus

    folder = data_dir or tokens.home() / "cluster"
    config, note = _config(context, folder / "coordinator")
    count = workers or len(list(folder.glob("worker-*"))) or 3
    memory_bytes = _parse_shard_memory(shard_memory)

    async def main() -> None:
        async with local_cluster.running(
            config, folder, count, slots, shard_memory_bytes=memory_bytes, gpus=named_gpus(gpus)
        ) as running:
            await _announce_and_wait(running, folder, note)

    _serve(main, log_level)


def worker(
    context: typer.Context,
    coordinator_url: Annotated[
        str, _server_option("coordinator", "The coordinator's address.", metavar="URL")
    ],
    name: Annotated[
        str | None,
        _server_option("name", "The worker's name. The default is based on the host's name."),
    ] = None,
    listen: Annotated[
        str | None,
        _server_option(
            "listen", "The address to serve on. The default is a free port.", metavar="HOST:PORT"
        ),
    ] = None,
    advertise: Annotated[
        str | None,
        _server_option(
            "advertise", "The address at which other hosts reach this worker.", metavar="URL"
        ),
    ] = None,
    data_dirs: Annotated[
        list[Path] | None,
        _server_option(
            "data-dir", "Where to keep data. Give it once for each disk.", metavar="DIR"
        ),
    ] = None,
    slots: Slots = None,
    offer_memory: Annotated[
        str | None,
        _server_option(
            "offer-memory", "How much memory tasks may reserve in total.", metavar="SIZE"
        ),
    ] = None,
    gpus: Gpus = None,
    environment_cache: Annotated[
        str,
        _server_option(
            "environment-cache", "How much disk the packages of jobs may take.", metavar="SIZE"
        ),
    ] = "10GiB",
    rack: Annotated[
        str, _server_option("rack", "The worker's rack. A block's copies are spread over racks.")
    ] = "default",
    scan_rate: Annotated[
        str,
        _server_option(
            "scan-rate", "How many bytes a second to reread when checking replicas.", metavar="SIZE"
        ),
    ] = "8MiB",
    shard_port: Annotated[
        int,
        _server_option(
            "shard-port",
            "The port to serve tables and topics on. The default is a free one.",
            min=0,
            max=65535,
        ),
    ] = 0,
    shard_memory: ShardMemory = _DEFAULT_SHARD_MEMORY,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    tls_ca: TlsCa = None,
    token_file: TokenFile = None,
    log_level: LogLevel = "info",
    until_stdin_closes: Annotated[bool, typer.Option("--until-stdin-closes", hidden=True)] = False,
) -> None:
    """Run a worker, which stores blocks and runs tasks."""
    started = fork_server.start()
    load_aiohttp()
    from asyncmr.client.connection import checked_url
    from asyncmr.worker import daemon
    from asyncmr.worker.config import WorkerConfig, named_gpus

    if name is not None and not re.fullmatch(r"\w[\w.@:-]{0,127}", name):
        raise typer.BadParameter("a worker's name has letters, digits and . _ - @ :")
    config = WorkerConfig(
        coordinator=checked_url(coordinator_url),
        token=tokens.find_token(token_file),
        data_directories=data_dirs or [tokens.home() / (f"worker-{name}" if name else "worker")],
        name=name,
        listen=_parse_address(listen) if listen else None,
        advertise=advertise and checked_url(advertise),
        rack=rack,
        gpus=named_gpus(gpus),
        environment_bytes=parse_size(environment_cache),
        tls=_tls(context),
        scan_bytes_per_s=max(1, parse_size(scan_rate)),
        shard_port=shard_port,
        shard_memory_bytes=_parse_shard_memory(shard_memory),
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
    _serve(main, log_level)
