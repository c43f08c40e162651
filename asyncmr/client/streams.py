"""File objects for reading from the cluster: an asynchronous one, and a blocking one around it."""

import io
import os
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import suppress
from typing import IO, Any, Self

from asyncmr.client.transfers import Version

Run = Callable[[Coroutine[Any, Any, Any]], Any]  # Runs a coroutine on the client's loop, and waits.
_READ_BYTES = 1 << 20


class AsyncFile:
    """A file being read. Await it or use `async with`, then `read` or iterate over its lines."""

    def __init__(
        self, pieces: AsyncGenerator[bytes], start: int = 0, version: Version | None = None
    ) -> None:
        self._pieces = pieces
        self._buffer = bytearray()
        self._position = start
        self._version = version
        self._size: int | None = None
        self._is_closed = False

    def seekable(self) -> bool:
        return self._version is not None

    def tell(self) -> int:
        return self._position

    async def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if not self._version:
            raise io.UnsupportedOperation("several paths that are joined cannot seek")
        if whence not in (os.SEEK_SET, os.SEEK_CUR, os.SEEK_END):
            raise ValueError(f"whence is 0, 1 or 2, not {whence}")
        if whence == os.SEEK_END and self._size is None:
            self._size = await self._version.size()
        if (position := offset + (0, self._position, self._size or 0)[whence]) < 0:
            raise ValueError(f"cannot seek to {position}, before the start of the file")
        if 0 <= position - self._position <= len(self._buffer):
            self._take(position - self._position)
        else:
            await self._pieces.aclose()
            self._buffer.clear()
            self._pieces, self._position = self._version.pieces(position), position
        return position

    async def _fill(self) -> bool:
        if self._is_closed:
            raise ValueError("the file, or its client, is closed")
        piece = await anext(self._pieces, b"")
        self._buffer += piece
        return bool(piece)

    def _take(self, size: int) -> bytes:
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        self._position += len(data)
        return data

    async def read(self, size: int = -1) -> bytes:
        while (size < 0 or len(self._buffer) < size) and await self._fill():
            pass
        return self._take(len(self._buffer) if size < 0 else size)

    async def readline(self) -> bytes:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if not await self._fill():
                return self._take(searched)
        return self._take(end + 1)

    async def close(self) -> None:
        self._is_closed = True
        await self._pieces.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if line := await self.readline():
            return line
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        if not self._buffer:
            await self._fill()  # So that a missing file is an error here.
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()


class _BlockingFile(io.RawIOBase):
    def __init__(self, inner: AsyncFile, run: Run) -> None:
        self._run = run
        self._inner = inner

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._inner.seekable()

    def tell(self) -> int:
        return self._inner.tell()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._run(self._inner.seek(offset, whence)))

    def readinto(self, buffer: Any) -> int:
        data = self._run(self._inner.read(len(buffer)))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if not self.closed and not sys.is_finalizing():
            with suppress(RuntimeError):  # The client has been closed, and its transfers with it.
                self._run(self._inner.close())
        super().close()


def opened(inner: AsyncFile, run: Run) -> IO[bytes]:
    return io.BufferedReader(_BlockingFile(run(inner.__aenter__()), run), _READ_BYTES)
