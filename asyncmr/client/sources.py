"""Reads the local file or pipe of an upload, so that each retry can start from the beginning."""

import asyncio
import io
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import IO

from asyncmr.base import errors, limits
from asyncmr.base.background import in_daemon_thread
from asyncmr.base.units import format_size
from asyncmr.storage.blocks import checksums
from asyncmr.storage.blocks.checksums import Read, RunningChecksum
from asyncmr.wire import protocol

OnBytes = Callable[[int], None]
_FRAME_BYTES = limits.MIB
_IDLE_S = 0.5  # While a pipe is silent, an empty frame tells the server that we are still here.


class Source(ABC):
    """The data of one upload, shared by all its tries."""

    size: int | None
    checksum: RunningChecksum  # Of all that has been read.

    @abstractmethod
    def reader(self) -> Read:
        """Return a read function for one try, which starts at the beginning of the data."""

    async def framed_if_small(self) -> bytes | None:
        if self.size is None or self.size > protocol.SMALL_BYTES:
            return None
        data = await self.reader()(protocol.SMALL_BYTES + 1)
        return checksums.framed(data) if len(data) <= protocol.SMALL_BYTES else None

    async def frames(self) -> AsyncIterator[bytes]:
        """Yield the framed request body for one try."""
        read = self.reader()
        while True:
            reading = asyncio.ensure_future(read(_FRAME_BYTES))
            try:
                while not (await asyncio.wait([reading], timeout=_IDLE_S))[0]:
                    yield checksums.frame(b"")
            finally:
                reading.cancel()
            if not (data := reading.result()):
                yield checksums.last_frame(self.checksum.result())
                return
            yield checksums.frame(data)


class UploadSource(Source):
    """A local file or pipe.

    A read that an abandoned try began still finishes in its thread, and consumes bytes from the
    file. So every read names its position, a pipe's first bytes are kept for a later try, and
    `checksum` is updated by the same call that consumes the bytes.
    """

    def __init__(self, file: IO[bytes], path: str, on_bytes: OnBytes) -> None:
        self.checksum = RunningChecksum()
        self._file = file
        self._path = path
        self._on_bytes = on_bytes
        self._start = file.tell() if file.seekable() else None
        self._kept = bytearray()
        self._reported = 0
        self._turn = threading.Lock()
        # Only these are sure to seek cheaply, and to fill every read but the last.
        is_plain = self._start is not None and isinstance(file, io.BufferedReader | io.BytesIO)
        self.size = file.seek(0, os.SEEK_END) - file.seek(self._start or 0) if is_plain else None

    def _read_at(self, position: int, size: int) -> bytes:
        with self._turn:
            if position < len(self._kept):
                return bytes(self._kept[position : position + size])
            if self._start is None and position != self.checksum.size:
                raise errors.Unavailable(
                    f"the upload of {self._path} broke off, and a pipe cannot be read again "
                    f"beyond its first {format_size(limits.PIPE_REPLAY_BYTES)}"
                )
            if self._start is not None and self._file.tell() != self._start + position:
                self._file.seek(self._start + position)
            data = self._file.read(size)
            self.checksum.add(data[self.checksum.size - position :])
            if self._start is None and position < limits.PIPE_REPLAY_BYTES:
                self._kept += data
            return data

    def reader(self) -> Read:
        position = 0

        async def read(size: int) -> bytes:
            nonlocal position
            try:
                in_thread = in_daemon_thread if self._start is None else asyncio.to_thread
                reading = partial(self._read_at, position, size)
                data = reading() if isinstance(self._file, io.BytesIO) else await in_thread(reading)
                position += len(data)
                if position > self._reported:
                    self._on_bytes(position - self._reported)
                    self._reported = position
            except errors.Error:
                raise
            except Exception as error:  # It would pass for a network error, and be tried again.
                raise errors.Error(f"cannot read the data for {self._path}: {error}") from error
            return data

        return read
