"""An asynchronous file object for reading from the cluster."""

from collections.abc import AsyncGenerator, Generator
from typing import Any, Self


class AsyncFile:
    """A file being read. Await it or use `async with`, then `read` or iterate over its lines."""

    def __init__(self, pieces: AsyncGenerator[bytes]) -> None:
        self._pieces = pieces
        self._buffer = bytearray()

    async def _fill(self) -> bool:
        piece = await anext(self._pieces, b"")
        self._buffer += piece
        return bool(piece)

    def _take(self, size: int) -> bytes:
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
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
