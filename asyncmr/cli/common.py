"""Flags and helpers that several commands share."""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from asyncmr.wire import tokens

if TYPE_CHECKING:
    from asyncmr.client.blocking import Client

Url = Annotated[
    str | None,
    typer.Option(
        "--url", envvar="ASYNCMR_URL", help="The coordinator's address, or several with commas."
    ),
]
TokenFile = Annotated[
    Path | None,
    typer.Option(
        "--token-file",
        envvar="ASYNCMR_TOKEN_FILE",
        help="A file that holds the token. You can set ASYNCMR_TOKEN instead.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def new_app(about: str) -> typer.Typer:
    return typer.Typer(
        help=about,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help"], "max_content_width": 100},
    )


def load_aiohttp() -> None:
    """Imports aiohttp without loading the system's certificates, which saves 0.1 s.

    aiohttp would parse them twice on import. A session that needs them loads them itself.
    """
    environment = os.environ.copy()
    os.environ["SSL_CERT_FILE"] = os.devnull
    import aiohttp  # noqa: F401

    del os.environ["SSL_CERT_FILE"]
    os.environ.update(environment)


def connect(url: str | None, token_file: Path | None) -> "Client":
    load_aiohttp()
    from asyncmr.client.blocking import Client

    return Client(url, tokens.find_token(token_file))


def say(message: str) -> None:
    """Prints a message to stderr."""
    print(message, file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def print_table(rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(width) if index in right else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row[:-1], widths, strict=False))
        )
        print(*padded, row[-1], sep="  ")


def format_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
