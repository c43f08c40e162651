"""Joins several files into one stream that is still valid in their format.

A job's CSV parts each start with the same header, so only the first keeps it. Parquet files cannot
be joined at all. A client that joins several paths makes one request for each. Each answer has an
"ending" that describes its last file, and the client sends that with its next request, so that the
same rules apply across requests.
"""

import hashlib
from contextlib import aclosing

from asyncmr.base.errors import Conflict
from asyncmr.storage.blocks.reader import Reader
from asyncmr.wire.protocol import Span
from asyncmr.wire.tasks import File

_PARQUET, _OTHER = "parquet", "other"
_PARQUET_MARK = b"PAR1"


def etag_of(files: list[File]) -> str:
    ids = "".join(block.id for file in files for block in file.blocks)
    return f'"{hashlib.sha256(ids.encode()).hexdigest()[:32]}"'


async def join(reader: Reader, files: list[File], previous: str | None) -> tuple[list[Span], str]:
    """Return the spans to send, and their ending: a CSV header's digest, "parquet" or "other".

    `previous` is the ending of the stream so far. It is empty for the first of several requests,
    and None if these files are the whole stream.
    """
    files = [file for file in files if file.size]
    is_joined = len(files) > 1 or previous is not None
    if files and is_joined and (previous == _PARQUET or await _is_parquet(reader, files[0])):
        if len(files) > 1 or previous:
            raise Conflict(
                f"{files[0].path} cannot be joined with other files, since Parquet files do not "
                "join. Download the directory as it is, with `asyncmr fs get` or "
                "`download(..., merge=False)`, or write one part with the option reducers=1"
            )
        return [Span(files[0])], _PARQUET
    spans = []
    for file in files:
        is_repeated = file.header and file.header.digest == previous
        spans.append(Span(file, file.header.size if file.header and is_repeated else 0))
        previous = file.header.digest if file.header else _OTHER
    return spans, previous or ""


async def _is_parquet(reader: Reader, file: File) -> bool:
    for start in 0, max(0, file.size - len(_PARQUET_MARK)):
        async with aclosing(reader.read([Span(file)], start, start + len(_PARQUET_MARK))) as found:
            if b"".join([data async for data in found]) != _PARQUET_MARK:
                return False
    return True
