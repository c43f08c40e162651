"""Group commit: requests that arrive while one batch is being handled form the next batch."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from asyncmr.base.background import Background

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Batcher(Generic[Item, Answer]):
    """A lone request is handled at once, so batching costs no time when there is no load."""

    def __init__(
        self,
        handle: Callable[[list[Item]], Coroutine[Any, Any, Answer]],
        most_bytes: int,
        overlap_after_s: float | None = None,
    ) -> None:
        """A batch that takes longer than `overlap_after_s` no longer holds back the next."""
        self._handle = handle
        self._most_bytes = most_bytes
        self._overlap_after_s = overlap_after_s
        self._waiting: deque[tuple[list[Item], int, asyncio.Future[Answer]]] = deque()
        self._is_running = False
        self._background = Background()

    def add(self, items: list[Item], size_bytes: int) -> asyncio.Future[Answer]:
        """The items stay together, and get the answer or the error of their whole batch."""
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((items, size_bytes, future))
        if not self._is_running:
            self._is_running = True
            self._background.start(self._run())
        return future

    async def _run(self) -> None:
        while self._waiting:
            batch, futures, total_bytes = [], [], 0
            while self._waiting and total_bytes < self._most_bytes:
                items, size_bytes, future = self._waiting.popleft()
                batch += items
                futures.append(future)
                total_bytes += size_bytes
            handling = self._background.start(self._answer(batch, futures))
            await asyncio.wait([handling], timeout=self._overlap_after_s)
        self._is_running = False

    async def _answer(self, batch: list[Item], futures: list[asyncio.Future[Answer]]) -> None:
        try:
            answer = await self._handle(batch)
        except Exception as error:
            for future in futures:
                if not future.done():
                    future.set_exception(error)
        else:
            for future in futures:
                if not future.done():
                    future.set_result(answer)

    async def finish(self) -> None:
        """Wait until every request has been answered."""
        await self._background.join()

    async def close(self) -> None:
        await self._background.close()
