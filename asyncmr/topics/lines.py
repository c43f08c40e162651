"""Turns the lines that curl or the command line sends into the values of records."""

from typing import Any, Literal

from asyncmr.base import limits, stored_values
from asyncmr.base.errors import InvalidRequest, TooLarge

LineFormat = Literal["jsonl", "text", "bytes"]


def values_of(line: bytes, format_: LineFormat) -> list[Any]:
    """Return the value of a line that has lost its LF, or none for a blank line of JSON Lines."""
    if len(line) > limits.APPEND_BYTES:
        raise TooLarge(f"it is past the limit of {limits.APPEND_BYTES:,} bytes")
    if format_ == "bytes":
        return [line]
    try:
        text = line.decode().removeprefix("\ufeff").removesuffix("\r")
    except UnicodeError:
        raise InvalidRequest(
            "it is not UTF-8; the format `bytes` keeps lines as they are"
        ) from None
    if format_ == "text":
        return [text]
    try:
        values = [stored_values.from_json(text, "it")] if text.strip() else []
    except InvalidRequest as error:
        raise InvalidRequest(f"{error}; for plain lines, use the format `text`") from None
    stored_values.pack(values)  # A value past a limit is refused here, where its line is known.
    return values


def parse(body: bytes, format_: LineFormat) -> list[Any]:
    values = []
    for number, line in enumerate(body.removesuffix(b"\n").split(b"\n") if body else [], 1):
        try:
            values += values_of(line, format_)
        except InvalidRequest as error:
            raise InvalidRequest(f"line {number}: {error}") from None
    return values
