"""Splits a file into records at a delimiter that the user chose, in place of line endings."""

import codecs
from collections.abc import Iterable, Iterator

from asyncmr.base import limits
from asyncmr.formats import lines
from asyncmr.formats.base import Source


def overlaps_itself(delimiter: bytes) -> bool:
    """Whether two occurrences of the delimiter can overlap, as `aa` does in `aaa`.

    If so, where a record ends depends on where the search began.
    """
    return any(delimiter.startswith(delimiter[size:]) for size in range(1, len(delimiter)))


def can_search_bytes(encoding: str) -> bool:
    """Whether the undecoded bytes can be searched, since no match can start inside a character."""
    is_single_byte = len(bytes(range(256)).decode(encoding, "replace")) == 256
    return lines.is_bytewise(encoding) and (is_single_byte or "utf-8" in encoding)


def split(
    pieces: Iterable[bytes], delimiter: bytes, path: str, at: int
) -> Iterator[tuple[int, bytes]]:
    """Yields (offset, record) from a stream of bytes that starts at offset `at`."""
    held = bytearray()
    for data in pieces:
        searched = max(0, len(held) - len(delimiter) + 1)
        held += data
        if held.find(delimiter, searched) >= 0:
            *whole, rest = bytes(held).split(delimiter)
            held = bytearray(rest)
            for record in whole:
                yield at, record
                at += len(record) + len(delimiter)
        elif len(held) > limits.RECORD_BYTES:
            raise lines.too_long(path, at)
    if held:
        yield at, bytes(held)


def records(source: Source, delimiter: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields (offset, record) for the records that start in the source's range.

    If the delimiter overlaps itself, the range must begin at the start of a record.
    """
    begin = source.start
    if begin and not overlaps_itself(delimiter):
        begin = max(0, begin - len(delimiter))
    if begin:
        source.file.seek(begin)
    for offset, record in split(lines.pieces_of(source.file), delimiter, source.path, begin):
        if source.end is not None and offset >= source.end:
            return
        if offset >= source.start:
            yield offset, record if offset else record.removeprefix(codecs.BOM_UTF8)


def decoded_first(source: Source, delimiter: str) -> Iterator[tuple[int, str]]:
    """Works like `records`, for encodings that must be decoded before they can be searched."""
    encoder, offset = codecs.getincrementalencoder(source.encoding)(), 0
    pieces = (line.encode() for _, line in lines.wide_lines(source))
    for _, record in split(pieces, delimiter.encode(), source.path, 0):
        yield offset, (text := record.decode())
        offset += len(encoder.encode(text + delimiter))
