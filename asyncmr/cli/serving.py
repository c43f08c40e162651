"""What the commands that run a server share: their flags, and running until a signal."""

import gc
import logging
import re
import signal
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from asyncmr.base import limits
from asyncmr.base.units import parse_size
from asyncmr.wire.tls import Tls, given_authority


def server_option(name: str, about: str, **more: Any) -> Any:
    """Declares a flag that can also be set by an `ASYNCMR_` environment variable."""
    variable = "ASYNCMR_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, help=about, **more)


Listen = Annotated[str, server_option("listen", "The address to serve on.", metavar="HOST:PORT")]
DataDir = Annotated[Path | None, server_option("data-dir", "Where to keep data.", metavar="DIR")]
Slots = Annotated[
    int | None, server_option("slots", "How many tasks a worker runs at a time.", min=1)
]
Gpus = Annotated[
    str | None,
    server_option("gpus", "How many GPUs tasks may use, or which, as in 0,2.", metavar="N|LIST"),
]
Advertise = Annotated[
    str | None,
    server_option("advertise", "The address at which other hosts reach this one.", metavar="URL"),
]
ShardMemory = Annotated[
    str,
    server_option(
        "shard-memory",
        "How much memory a worker's tables may use for caches and buffers.",
        metavar="SIZE",
    ),
]
TlsCert = Annotated[
    Path | None, server_option("tls-cert", "Serve HTTPS with this PEM certificate.")
]
TlsKey = Annotated[
    Path | None, server_option("tls-key", "The certificate's key, if it is in a separate file.")
]
TlsCa = Annotated[
    Path | None, server_option("tls-ca", "Trust this certificate authority for the other servers.")
]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    server_option("log-level", "The lowest level of message to log."),
]

DEFAULT_SHARD_MEMORY = "512MiB"


def parse_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?(.*?)\]?:([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise typer.BadParameter(f"write --listen HOST:PORT, not {text!r}")
    return match[1] or "0.0.0.0", int(match[2])


def parse_shard_memory(text: str) -> int:
    if (size := parse_size(text)) < 16 * limits.MIB:
        raise typer.BadParameter(f"--shard-memory must be at least 16MiB, not {text!r}")
    return size


def tls_of(context: typer.Context) -> Tls:
    certificate, key, authority = (context.params[f"tls_{name}"] for name in ("cert", "key", "ca"))
    return Tls(certificate, key, given_authority(authority))


def serve(main: Callable[[], Coroutine[Any, Any, None]], log_level: str) -> None:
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
