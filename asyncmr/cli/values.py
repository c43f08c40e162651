"""Reads keys from arguments and prints stored values, for the commands on resources."""

import sys
from typing import Annotated, Any, Literal

from typer import Argument, Option

from asyncmr.base import stored_values
from asyncmr.base.errors import InvalidRequest

Name = Annotated[str, Argument(metavar="NAME")]
Keys = Annotated[
    Literal["text", "json"],
    Option(help="How the keys in the arguments are written. A JSON array is a tuple."),
]


def checked_text(argument: str) -> str:
    """Python turns an argument's undecodable bytes into surrogates, which nobody meant to store."""
    try:
        argument.encode()
    except UnicodeError:
        raise InvalidRequest(f"{argument!r:.80} is not UTF-8") from None
    return argument


def parse_key(argument: str | None, keys: str) -> Any:
    if argument is None:
        return None
    text = checked_text(argument)
    return stored_values.key_from_json(text) if keys == "json" else text


def print_value(value: Any) -> None:
    sys.stdout.buffer.write(stored_values.to_json(value) + b"\n")
