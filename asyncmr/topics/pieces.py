"""The files of a partition's history. Each has the format of a log's segment, whoever wrote it."""

import secrets
from collections.abc import Iterator
from typing import IO

from msgspec.msgpack import encode

from asyncmr.storage.log import entries
from asyncmr.topics.batches import Batch
from asyncmr.topics.messages import ENTRY, Append, Entry


def new_name() -> str:
    """A file's name seeds its checksums, as a segment's id does."""
    return secrets.token_hex(16)


def write(file: IO[bytes], name: str, batches: list[Batch]) -> None:
    file.write(entries.entry(name, 0, encode(Entry([Append(batches)]))))


def entries_in(name: str, data: bytes) -> Iterator[Entry]:
    return map(ENTRY.decode, entries.payloads(name, data))


def batches_in(name: str, data: bytes) -> list[Batch]:
    return [batch for entry in entries_in(name, data) for batch in entry.batches()]
