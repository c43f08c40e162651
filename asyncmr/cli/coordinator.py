"""`asyncmr coordinator` and `asyncmr cluster`, which run in the foreground."""

import re
from pathlib import Path
from typing import Annotated

import typer

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest
from asyncmr.base.units import format_days, parse_duration
from asyncmr.cli.common import TokenFile, load_aiohttp
from asyncmr.cli.serving import (
    DEFAULT_SHARD_MEMORY,
    Advertise,
    DataDir,
    Gpus,
    Listen,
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
from asyncmr.coordinator.config import CoordinatorConfig, EtcdConfig
from asyncmr.wire import tokens
from asyncmr.wire.options import DEFAULT_QUEUE
from asyncmr.wire.tls import Tls

WorkerTimeout = Annotated[
    float,
    server_option(
        "worker-timeout",
        "Seconds of silence after which a worker counts as dead.",
        min=0.5,
        metavar="S",
    ),
]
RepairDelay = Annotated[
    float,
    server_option(
        "repair-delay",
        "Seconds to wait before copying an absent worker's blocks.",
        min=0,
        metavar="S",
    ),
]
Replication = Annotated[
    int,
    server_option(
        "replication", "The default number of copies of each block.", min=1, max=limits.REPLICATION
    ),
]
MinCopies = Annotated[
    int,
    server_option("min-copies", "Refuse a write that would get fewer copies than this.", min=1),
]
ClientTimeout = Annotated[
    float,
    server_option(
        "client-timeout",
        "Seconds after which a stalled upload or download is dropped.",
        min=1,
        metavar="S",
    ),
]
TrashTime = Annotated[
    str,
    server_option("trash-time", "How long deleted files stay in the trash.", metavar="DURATION"),
]
HistoryTime = Annotated[
    str,
    server_option(
        "history-time", "How long ended jobs and their logs are kept.", metavar="DURATION"
    ),
]
AuditTime = Annotated[
    str, server_option("audit-time", "How long the audit log keeps an entry.", metavar="DURATION")
]
Queues = Annotated[
    list[str] | None,
    server_option("queue", "Define a queue and its weight. Repeatable.", metavar="NAME=WEIGHT"),
]

_DEFAULT_LISTEN = f"127.0.0.1:{tokens.DEFAULT_PORT}"
_DEFAULT_TRASH_TIME = format_days(CoordinatorConfig.trash_s)
_DEFAULT_HISTORY_TIME = format_days(CoordinatorConfig.history_s)
_DEFAULT_AUDIT_TIME = format_days(CoordinatorConfig.audit_s)
_ETCD_PORT = 2379


def _keep_time(given: str, flag: str, least_s: float = 0) -> float:
    """Any number of seconds is allowed, and one past the limit, such as `inf`, counts as that."""
    try:
        seconds = min(float(given), limits.DURATION_S)
    except ValueError:
        try:
            seconds = parse_duration(given)
        except InvalidRequest as error:
            raise typer.BadParameter(f"{flag}: {error}") from None
    if not seconds >= least_s:  # Also true of NaN.
        raise typer.BadParameter(f"{flag} must be at least {least_s} s, not {given!r}")
    return seconds


def _queue_weights(queues: list[str] | None) -> dict[str, float]:
    weights = {DEFAULT_QUEUE: 1.0}
    for queue in queues or []:
        match = re.fullmatch(r"([\w.-]{1,64})(?:=([0-9]{1,9}(?:\.[0-9]+)?))?", queue)
        if not match or not (weight := float(match[2] or 1)):
            raise typer.BadParameter(f"write --queue NAME=WEIGHT, such as batch=3, not {queue!r}")
        weights[match[1]] = weight
    return weights


async def _announce_and_wait(
    own_url: str, config: CoordinatorConfig, folder: Path, token_note: str
) -> None:
    import asyncio

    from asyncmr.wire import web

    url = config.advertise or web.outward_url(own_url, config.listen[0])
    print(f"asyncmr is up at {url}/")
    print(f"  data:  {folder.absolute()}")
    print(f"  token: {token_note}")
    tls = " --tls-cert FILE" if config.tls.certificate else ""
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
        listen=parse_address(given["listen"]),
        worker_timeout_s=given["worker_timeout"],
        repair_delay_s=given["repair_delay"],
        client_timeout_s=given["client_timeout"],
        replication=given["replication"],
        min_copies=given["min_copies"],
        trash_s=_keep_time(given["trash_time"], "--trash-time"),
        history_s=_keep_time(given["history_time"], "--history-time", least_s=1),
        audit_s=_keep_time(given["audit_time"], "--audit-time"),
        queues=_queue_weights(given["queues"]),
        tls=tls_of(context),
    )
    return config, note


def _etcd_config(context: typer.Context) -> EtcdConfig | None:
    from asyncmr.wire import web

    given = context.params
    certificate, key, authority = (given[f"etcd_{name}"] for name in ("cert", "key", "ca"))
    if not given["etcd"]:
        if given["etcd_user"] or certificate or key or authority or given["advertise"]:
            raise typer.BadParameter("--advertise and the --etcd-... flags go with --etcd")
        return None
    if "@" in given["etcd"]:
        raise typer.BadParameter("give etcd's user with --etcd-user NAME:PASSWORD")
    urls = web.checked_urls(given["etcd"], _ETCD_PORT)
    if (certificate or authority) and not urls[0].startswith("https:"):
        raise typer.BadParameter(
            "with --etcd-ca or --etcd-cert, write etcd's addresses with https://"
        )
    if key and not certificate:
        raise typer.BadParameter("--etcd-key goes with --etcd-cert")
    name, colon, password = (given["etcd_user"] or "").partition(":")
    if name and not colon:
        raise typer.BadParameter("write --etcd-user NAME:PASSWORD")
    tls = Tls(certificate, key, authority and str(authority))
    return EtcdConfig(
        urls, given["etcd_prefix"].rstrip("/"), (name, password) if name else None, tls
    )


def coordinator(
    context: typer.Context,
    listen: Listen = _DEFAULT_LISTEN,
    data_dir: DataDir = None,
    worker_timeout: WorkerTimeout = CoordinatorConfig.worker_timeout_s,
    repair_delay: RepairDelay = CoordinatorConfig.repair_delay_s,
    replication: Replication = CoordinatorConfig.replication,
    min_copies: MinCopies = CoordinatorConfig.min_copies,
    client_timeout: ClientTimeout = CoordinatorConfig.client_timeout_s,
    trash_time: TrashTime = _DEFAULT_TRASH_TIME,
    history_time: HistoryTime = _DEFAULT_HISTORY_TIME,
    audit_time: AuditTime = _DEFAULT_AUDIT_TIME,
    queues: Queues = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    tls_ca: TlsCa = None,
    token_file: TokenFile = None,
    log_level: LogLevel = "info",
    etcd: Annotated[
        str | None,
        server_option(
            "etcd", "Be one of several coordinators, which share this etcd.", metavar="URL[,URL]"
        ),
    ] = None,
    advertise: Advertise = None,
    etcd_prefix: Annotated[
        str, server_option("etcd-prefix", "What this cluster's keys in etcd start with.")
    ] = EtcdConfig.prefix,
    etcd_user: Annotated[
        str | None, server_option("etcd-user", "Sign in to etcd.", metavar="NAME:PASSWORD")
    ] = None,
    etcd_ca: Annotated[
        Path | None, server_option("etcd-ca", "Trust this certificate authority for etcd.")
    ] = None,
    etcd_cert: Annotated[
        Path | None, server_option("etcd-cert", "Show etcd this PEM certificate.")
    ] = None,
    etcd_key: Annotated[
        Path | None, server_option("etcd-key", "That certificate's key, if it is apart.")
    ] = None,
) -> None:
    """Run a coordinator. It holds the metadata and schedules tasks."""
    load_aiohttp()
    from asyncmr.coordinator import server
    from asyncmr.wire import web

    shared = _etcd_config(context)
    config, note = _config(context, data_dir or tokens.home() / "coordinator")
    config.advertise = advertise and web.checked_url(advertise)

    async def main() -> None:
        async with (
            server.running_in_group(config, shared) if shared else server.running(config) as running
        ):
            await _announce_and_wait(running.url, config, config.data_directory, note)

    serve(main, log_level)


def cluster(
    context: typer.Context,
    workers: Annotated[
        int | None,
        server_option(
            "workers", "How many workers. The default is as many as last time, or 3.", min=1
        ),
    ] = None,
    slots: Slots = None,
    gpus: Gpus = None,
    shard_memory: ShardMemory = DEFAULT_SHARD_MEMORY,
    listen: Listen = _DEFAULT_LISTEN,
    data_dir: DataDir = None,
    worker_timeout: WorkerTimeout = CoordinatorConfig.worker_timeout_s,
    repair_delay: RepairDelay = CoordinatorConfig.repair_delay_s,
    replication: Replication = CoordinatorConfig.replication,
    min_copies: MinCopies = CoordinatorConfig.min_copies,
    client_timeout: ClientTimeout = CoordinatorConfig.client_timeout_s,
    trash_time: TrashTime = _DEFAULT_TRASH_TIME,
    history_time: HistoryTime = _DEFAULT_HISTORY_TIME,
    audit_time: AuditTime = _DEFAULT_AUDIT_TIME,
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
    memory_bytes = parse_shard_memory(shard_memory)

    async def main() -> None:
        async with local_cluster.running(
            config, folder, count, slots, shard_memory_bytes=memory_bytes, gpus=named_gpus(gpus)
        ) as running:
            await _announce_and_wait(running.url, config, folder, note)

    serve(main, log_level)
