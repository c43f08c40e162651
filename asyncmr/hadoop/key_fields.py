"""KeyFieldBasedPartitioner and KeyFieldBasedComparator, as functions of a key's bytes."""

import re
from itertools import accumulate
from typing import NamedTuple

from asyncmr.base.errors import InvalidRequest
from asyncmr.kernel.plain.buffer import hadoop_hash

_RANGE = re.compile(
    r"-k([1-9][0-9]*)(?:\.([1-9][0-9]*))?([nr]*)(?:,([0-9]+)(?:\.([0-9]+))?([nr]*))?"
)
_NUMBER = re.compile(rb"(-?)0*([0-9]*)(?:\.([0-9]*))?")
_COMPLEMENT = bytes(range(255, -1, -1))


class Range(NamedTuple):
    """One `-k` option. Positions count from 1. An end of 0 means the end of the key or field."""

    first_field: int = 1
    first_byte: int = 1
    last_field: int = 0
    last_byte: int = 0
    flags: str = ""


class KeyFields:
    """Partitions and sorts keys by the ranges in options such as `-k2,2nr`."""

    def __init__(self, options: str, separator: bytes) -> None:
        self._separator = separator
        ranges, flags = [], ""
        for word in re.sub(r"-k\s+", "-k", options).split():
            if word in ("-n", "-r", "-nr"):
                flags += word
            elif found := _RANGE.fullmatch(word):
                field, byte, own, last_field, last_byte, more = found.groups("")
                numbers = int(field), int(byte or 1), int(last_field or 0), int(last_byte or 0)
                ranges.append(Range(*numbers, own + more))
            elif word.startswith("-k"):  # Hadoop ignores any other word.
                raise InvalidRequest(f"{word} is not a key range like -k2.3,4nr")
        whole = [Range()] if options else []
        self._ranges = [each._replace(flags=each.flags or flags) for each in ranges or whole]

    def _parts(self, key: bytes) -> list[bytes | None]:
        """Each range's bytes, or None where the key is too short for it to start."""
        gap = len(self._separator)
        sizes = [len(field) for field in key.split(self._separator)] if gap else [len(key)]
        starts = list(accumulate((size + gap for size in sizes), initial=0))
        parts: list[bytes | None] = []
        for field, byte, last_field, last_byte, _ in self._ranges:
            start, end = starts[min(field, len(starts)) - 1] + byte - 1, len(key)
            if 0 < last_field <= len(sizes):
                end = starts[last_field - 1] + (last_byte or sizes[last_field - 1])
            parts.append(key[start:end] if start < len(key) else None)
        return parts

    def partition(self, key: bytes, partitions: int) -> int:
        text, state = key.decode(errors="replace"), 0  # Hadoop makes a String of it first.
        if self._ranges:
            joined = b"".join(filter(None, self._parts(text.encode())))
            return hadoop_hash(joined, state) % partitions
        for unit in memoryview(text.encode("utf-16")[2:]).cast("H"):  # Java's String.hashCode.
            state = (31 * state + unit) & 0x7FFFFFFF
        return state % partitions

    def sort_key(self, key: bytes) -> bytes:
        """Returns bytes whose order is the comparator's order of the keys.

        No encoded range is a prefix of another, so complementing its bytes reverses its order.
        """
        pieces = []
        for part, each in zip(self._parts(key), self._ranges, strict=True):
            if part is None:
                piece = b"\0"
            elif "n" in each.flags:
                piece = _ordered_number(part)
            else:
                piece = b"\1" + part.replace(b"\0", b"\0\1") + b"\0\0"
            pieces.append(piece.translate(_COMPLEMENT) if "r" in each.flags else piece)
        return b"".join(pieces) if pieces else key


def _ordered_number(text: bytes) -> bytes:
    """Encodes the number at the start of `text` as bytes that sort in numeric order."""
    found = _NUMBER.match(text)
    assert found, "every part of the pattern is optional"
    minus, whole, decimals = found.groups(b"")
    decimals = decimals.rstrip(b"0")
    # Between equal whole numbers, Hadoop compares the signed byte after the digits, else the first.
    after = text[found.end() :][:1] if found[3] is None else b""
    tie = 0 if decimals else (after or text or b"0")[0] ^ 0x80
    magnitude = len(whole).to_bytes(4) + whole + decimals + bytes([0, tie])
    is_negative = minus and (whole or decimals)
    return b"\1" + magnitude.translate(_COMPLEMENT) if is_negative else b"\2" + magnitude
