"""Splits chunks of text into lines, and formats pairs as lines."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from asyncmr.base.python_values import as_text
from asyncmr.base.serialization import check_not_iterator

from .applied import Pair
from .records import take_frame

# `str` refuses an integer of too many digits, and that limit can be as low as 640.
_PRINTABLE_BITS = 2048


class Lines:
    """Iterates over (offset, line) in a chunk that starts at byte `offset` of its file.

    `offset` moves past a line only once it is decoded. After an error, it points at the bad line.
    """

    def __init__(self, chunk: bytes, offset: int, encoding: str) -> None:
        self.offset = offset
        self._lines = iter(chunk.splitlines(keepends=True))
        self._encoding = encoding

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> tuple[int, str]:
        line = next(self._lines)
        record = self.offset, line.rstrip(b"\r\n").decode(self._encoding)
        self.offset += len(line)
        return record


class Words:
    """Iterates over (word, 1) for each word of `line.split()`."""

    def __init__(self, line: str) -> None:
        self._words = iter(line.split())

    def __iter__(self) -> "Words":
        return self

    def __next__(self) -> tuple[str, int]:
        return next(self._words), 1


def count_lines(chunk: bytes) -> int:
    return chunk.count(b"\n")


def split_line(
    line: bytes, separator: bytes, fields: int, keep_separator: bool
) -> tuple[bytes, bytes]:
    """Splits a line into key and value.

    The key is the first `fields` fields. If the line has no more than that, all of it is the key.
    """
    pieces = line.split(separator, fields) if fields and separator else [line]
    if len(pieces) <= max(fields, 1):
        return line, b""
    key = separator.join(pieces[:fields])
    return key, line[len(key) :] if keep_separator else pieces[-1]


def rejoin_lines(chunk: bytes, separator: bytes, fields: int, joiner: bytes) -> bytes:
    """Split each LF-ended line, and write it as key, `joiner`, value."""
    *lines, rest = chunk.split(b"\n")
    if rest:
        raise ValueError("the last line has no ending")
    return b"".join(
        joiner.join(split_line(line, separator, fields, False)) + b"\n" for line in lines
    )


def format_text(pairs: Iterable[Pair]) -> bytes:
    """Formats about one frame's worth of pairs as lines. Returns b"" when no pairs are left."""
    return take_frame(
        b"\t".join(format_field(side) for side in pair if side is not None) + b"\n"
        for pair in pairs
    )[1]


def format_field(field: Any) -> bytes:
    if isinstance(field, tuple):
        return b"\t".join(b"" if item is None else format_field(item) for item in field)
    if isinstance(field, bytes | bytearray):
        return bytes(field)
    check_not_iterator(field)
    if type(field) is int and field.bit_length() > _PRINTABLE_BITS:
        field = Decimal(field)
    return as_text(field).encode("utf-8", "surrogateescape")
