"""Reads a file in chunks of whole lines, so that each line belongs to exactly one split."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO

from asyncmr.base import limits
from asyncmr.base.errors import BadInput
from asyncmr.formats.base import Source

READ_BYTES = 1 << 20
_LINE_END = re.compile(rb"\r\n?|\n")
_BINARY_MARKS = {
    rb"PAR1\x15": "is Parquet; give the option input_format",
    rb"\x1f\x8b\x08": "is gzip; end its name in .gz, or unpack it if it is an archive",
    rb"\x28\xb5\x2f\xfd": "is zstd; end its name in .zst",
    rb"\xfd7zXZ\x00": "is xz; end its name in .xz",
    rb"BZh[1-9]1AY&SY": "is bz2; end its name in .bz2",
    rb"\x04\x22\x4d\x18": "is lz4, which cannot be read; decompress it first",
    rb"Obj\x01": "is Avro, which cannot be read; convert it to Parquet or JSON Lines",
    rb"SEQ[\x01-\x06]": "is a SequenceFile, which cannot be read; convert it to text",
}
_ARCHIVE_MARKS = {
    rb"PK\x03\x04|PK\x05\x06": "zip",
    rb"(?s:.{257})ustar(\x00|  \x00)": "tar",
    rb"7z\xbc\xaf\x27\x1c": "7z",
    rb"Rar!\x1a\x07": "rar",
}
# Compiled here, since a runner that did it on first use would spend 3 ms on it for each job.
_BINARY = [(re.compile(mark), advice) for mark, advice in _BINARY_MARKS.items()]
_ARCHIVES = [(re.compile(mark), kind) for mark, kind in _ARCHIVE_MARKS.items()]
_MARK_BYTES = 512
_WIDE_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE


def is_bytewise(encoding: str) -> bool:
    """Whether the bytes 0A and 0D always end a line, and each line decodes on its own."""
    stateful = codecs.lookup(encoding).name.startswith(("iso2022", "utf-7", "hz"))
    return not stateful and "\r\n".encode(line_codec(encoding)) == b"\r\n"


def line_codec(encoding: str) -> str:
    return "utf-8" if codecs.lookup(encoding).name == "utf-8-sig" else encoding


def too_long(path: str, offset: int) -> BadInput:
    return BadInput(
        f"{path}: the record at byte {offset:,} is longer than the limit "
        f"of {limits.RECORD_BYTES:,} bytes"
    )


def undecodable(source: Source, offset: int) -> str:
    """Returns the message for a byte that cannot be decoded.

    A task that reads the middle of a file first checks the file's start. If that shows that the
    file is not text at all, this raises the more helpful error instead.
    """
    if source.start and source.file.seekable():
        position = source.file.tell()
        source.file.seek(0)
        check_is_text(source, source.file.read(_MARK_BYTES))
        source.file.seek(position)
    return (
        f"byte {offset:,} is not valid {source.encoding}; name the file's "
        "encoding with the encoding option, for example --encoding latin-1"
    )


def check_not_archive(source: Source, first_bytes: bytes) -> None:
    for mark, kind in _ARCHIVES:
        if mark.match(first_bytes):
            raise BadInput(f"{source.path} is a {kind} archive; unpack it, and give its files")


def check_is_text(source: Source, first_bytes: bytes) -> None:
    """Raises if a file looks like an archive, a known binary format or UTF-16.

    Such a file may decode without an error and give garbage.
    """
    check_not_archive(source, first_bytes)
    head = first_bytes[:64]
    for mark, advice in _BINARY:
        if mark.match(head):
            raise BadInput(f"{source.path} {advice}")
    zeros = head[0::2].count(0), head[1::2].count(0)
    if head.startswith(_WIDE_MARKS) or (
        len(head) >= 4 and min(zeros) == 0 < len(head) * 0.4 <= max(zeros)
    ):
        raise BadInput(
            f"{source.path} looks like UTF-16, not {source.encoding}; name its encoding "
            "with the encoding option, for example --encoding utf-16"
        )


def _line_start(file: IO[bytes], position: int, give_up_at: int) -> int:
    """The first line start at or after `position`, or else some position past `give_up_at`."""
    position -= 1
    file.seek(position)
    while position < give_up_at and (data := file.read(1 << 16)):
        if found := _LINE_END.search(data):
            cut_pair = found[0] == b"\r" and found.end() == len(data) and file.read(1) == b"\n"
            return position + found.end() + cut_pair
        position += len(data)
    return position


def line_chunks(source: Source) -> Iterator[tuple[int, bytes]]:
    """Yields (offset, chunk of whole lines) for the lines that start in the source's range.

    A leading byte order mark (BOM) is dropped.
    """
    return ((offset, chunk) for offset, _, chunk in marked_chunks(source))


def marked_chunks(source: Source) -> Iterator[tuple[int, int, bytes]]:
    """Works like `line_chunks`, but yields (offset, size of the dropped BOM, chunk)."""
    for offset, chunk in _raw_chunks(source):
        if offset == 0:
            check_not_archive(source, chunk)
        if offset == 0 and chunk.startswith(codecs.BOM_UTF8):
            # The first line gets its own chunk, so that later lines keep their true offsets.
            found = _LINE_END.search(chunk)
            offset = found.end() if found else len(chunk)
            if first := chunk[len(codecs.BOM_UTF8) : offset]:
                yield 0, len(codecs.BOM_UTF8), first
            chunk = chunk[offset:]
        if chunk:
            yield offset, 0, chunk


def _raw_chunks(source: Source) -> Iterator[tuple[int, bytes]]:
    file, offset, end = source.file, source.start, source.end
    if end is not None:
        if offset:
            offset = _line_start(file, offset, end)
        if offset >= end:
            return
        end = _line_start(file, end, end + limits.RECORD_BYTES + 2)
        file.seek(offset)

    yield from whole_lines(
        pieces_of(file, None if end is None else end - offset), source.path, offset
    )


def pieces_of(file: IO[bytes], size: int | None = None) -> Iterator[bytes]:
    """Reads a file in pieces, up to `size` bytes in total if that is given."""
    left = 1 << 62 if size is None else size
    while data := file.read(min(READ_BYTES, left)):
        left -= len(data)
        yield data


def whole_lines(pieces: Iterable[bytes], path: str, offset: int = 0) -> Iterator[tuple[int, bytes]]:
    """Regroups pieces of bytes into chunks that end at line endings. Yields (offset, chunk)."""
    position = offset
    held: list[bytes | memoryview] = []
    for data in pieces:
        position += len(data)
        # A CR at the very end may be half of a CRLF, so it waits for the next read.
        cut = data.rfind(b"\n") + 1
        cut = max(cut, data.rfind(b"\r", cut, len(data) - 1) + 1)
        if cut:
            yield offset, b"".join([*held, memoryview(data)[:cut]])
            offset, held = position - len(data) + cut, []
        elif position - offset > limits.RECORD_BYTES:
            raise too_long(path, offset)
        held.append(data[cut:])
    if last := b"".join(held):
        yield offset, last


def wide_lines(source: Source) -> Iterator[tuple[int, str]]:
    """Yields (offset, line with its ending) for encodings, like UTF-16, that are not bytewise."""
    encoder = codecs.getincrementalencoder(source.encoding)()
    text = io.TextIOWrapper(source.file, source.encoding, newline="")
    offset = 0
    try:
        while line := text.readline(limits.RECORD_BYTES + 1):
            if len(line) > limits.RECORD_BYTES:
                raise too_long(source.path, offset)
            if unmarked := line if offset else line.removeprefix("\ufeff"):
                yield offset, unmarked
            offset += len(encoder.encode(line))
    except UnicodeError as error:
        raise BadInput(
            f"{source.path} is not valid {source.encoding} after byte {offset:,} ({error}); "
            "check the encoding option"
        ) from None
    finally:
        if not text.closed:
            text.detach()


def decoded_lines(source: Source) -> Iterator[tuple[int, str, int | None]]:
    """Yields (offset, line with its ending, offset of its first undecodable byte or None)."""
    if not is_bytewise(source.encoding):
        yield from ((offset, line, None) for offset, line in wide_lines(source))
        return
    yield from decode_chunks(source, marked_chunks(source))


def decode_chunks(
    source: Source, chunks: Iterable[tuple[int, int, bytes]]
) -> Iterator[tuple[int, str, int | None]]:
    for offset, mark_size, chunk in chunks:
        if offset == 0:
            check_is_text(source, chunk)
        yield from decode_each(chunk, offset, mark_size, line_codec(source.encoding))


def decode_each(
    chunk: bytes, offset: int, mark_size: int, codec: str
) -> Iterator[tuple[int, str, int | None]]:
    for line in chunk.splitlines(keepends=True):
        try:
            text, bad_at = line.decode(codec), None
        except UnicodeDecodeError as error:
            text, bad_at = line.decode(codec, "backslashreplace"), offset + mark_size + error.start
        yield offset, text, bad_at
        offset += len(line)


def ended_by_lf(chunk: bytes) -> bytes:
    """Makes every line of a chunk end in LF, including the last."""
    if b"\r" in chunk:
        chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return chunk if chunk.endswith(b"\n") else chunk + b"\n"
