"""A write-ahead journal for one disk's small replicas, so that many of them share one sync.

A replica is durable once it is in the journal. Its own file is written at once, but synced only
at the next checkpoint, which then deletes the journal. After a crash, the files that the journal
names are checked against it and written again if need be.

The journal is the files `journal/N`. Each is a series of records: the block's id in 16 bytes, its
size in 4 and its checksum in 8, both big-endian, and then its bytes. The checksum is that of the
block's only chunk (see `block_file`). A record that is cut short or fails its checksum was never
acknowledged, and ends its file.
"""

import logging
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from asyncmr.base import durable
from asyncmr.storage.blocks import block_file
from asyncmr.wire.protocol import SmallBlock

log = logging.getLogger("asyncmr")
_HEADER = struct.Struct(">16sIQ")


@dataclass
class _Segment:
    path: Path
    blocks: list[str] = field(default_factory=list)


class Journal:
    """Every method blocks. `checkpoint` may run beside `store`."""

    def __init__(self, data_directory: Path) -> None:
        self._data_directory = data_directory
        self._folder = data_directory / "journal"
        self._open: _Segment | None = None
        self._closed: list[_Segment] = []
        self._last_number = 0
        self._lock = threading.Lock()

    def recover(self) -> None:
        durable.make_directories(self._folder)
        for path in sorted(self._folder.glob("[0-9]*")):
            self._last_number = max(self._last_number, int(path.name))
            # A killed process may have left it unsynced, and its blocks are about to be reported.
            durable.sync(path)
            segment = _Segment(path)
            try:
                for block in _records(path):
                    segment.blocks.append(block.id)
                    if not self._is_whole(block):
                        self._write_file(block)
            except OSError as error:
                log.error("cannot replay %s, which is kept for the next start: %s", path, error)
            else:
                self._closed.append(segment)
        durable.sync(self._folder)

    def store(self, blocks: list[SmallBlock]) -> None:
        records = (
            _HEADER.pack(bytes.fromhex(block.id), len(block.data), block.checksum) + block.data
            for block in blocks
        )
        with self._lock:
            is_new = not self._open
            if not self._open:
                self._last_number += 1
                self._open = _Segment(self._folder / str(self._last_number))
            try:
                _write(self._open.path, os.O_APPEND, b"".join(records), sync=True)
                if is_new:
                    durable.sync(self._folder)
                for block in blocks:
                    self._open.blocks.append(block.id)
                    self._write_file(block)
            except OSError:
                self._close_segment()  # Recovery would not read past a record that is cut short.
                raise

    def checkpoint(self) -> None:
        with self._lock:
            self._close_segment()
        while self._closed:
            segment = self._closed[0]
            paths = [self._path_of(block) for block in segment.blocks]
            folders = sorted({os.path.dirname(path) for path in paths})
            for path in *paths, *folders, f"{self._data_directory}/blocks":
                with suppress(FileNotFoundError):  # The replica has been deleted since.
                    durable.sync(path)
            segment.path.unlink(missing_ok=True)
            durable.sync(self._folder)
            del self._closed[0]

    def _close_segment(self) -> None:
        if self._open:
            self._closed.append(self._open)
            self._open = None

    def _path_of(self, block: str) -> str:
        return block_file.path_in(self._data_directory, block)

    def _is_whole(self, block: SmallBlock) -> bool:
        try:
            return block_file.read_chunk(self._path_of(block.id), 0)[0] == block.data
        except (FileNotFoundError, block_file.Damaged):
            return False

    def _write_file(self, block: SmallBlock) -> None:
        path = self._path_of(block.id)
        content = block.data + block_file.footer([block.checksum], len(block.data))
        try:
            try:
                _write(path, os.O_TRUNC, content)
            except FileNotFoundError:
                Path(path).parent.mkdir(exist_ok=True)
                _write(path, os.O_TRUNC, content)
        except OSError:
            with suppress(OSError):  # Half a file would pass for a replica at the next start.
                os.unlink(path)
            raise


def _write(path: str | Path, flags: int, content: bytes, sync: bool = False) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o600)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
        if sync:
            durable.sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def _records(path: Path) -> Iterator[SmallBlock]:
    with path.open("rb") as file:
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            name, size, checksum = _HEADER.unpack(header)
            block = SmallBlock(name.hex(), file.read(min(size, block_file.CHUNK_BYTES)), checksum)
            if not size or block_file.checksum(block.id, 0, block.data) != checksum:
                return
            yield block
