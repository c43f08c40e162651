"""Lets blocking code run coroutines, on an event loop in a background thread."""

import asyncio
import threading
from collections.abc import Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any, TypeVar

import uvloop

Value = TypeVar("Value")
_CLEANUP_TIMEOUT_S = 10


class LoopThread:
    """An event loop in its own thread. It works even if the caller's thread already runs a loop."""

    def __init__(self) -> None:
        self._loop = uvloop.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name="asyncmr", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stop.wait())

    def run(self, work: Coroutine[Any, Any, Value]) -> Value:
        if self._stop.is_set():
            work.close()
            raise RuntimeError("the client is closed")
        if threading.current_thread() is self._thread:
            work.close()
            raise RuntimeError("a callback cannot call the client that is waiting for it")
        ended = threading.Event()

        async def watched() -> Value:
            try:
                return await work
            finally:
                ended.set()

        future = asyncio.run_coroutine_threadsafe(watched(), self._loop)
        try:
            return future.result()
        finally:
            if future.cancel():  # After Ctrl-C, let the work undo what it began.
                ended.wait(_CLEANUP_TIMEOUT_S)

    @contextmanager
    def entered(self, manager: AbstractAsyncContextManager[Value]) -> Iterator[Value]:
        """Enters an async context manager on the loop, for use in an ordinary `with`."""
        value = self.run(manager.__aenter__())
        try:
            yield value
        finally:
            self.run(manager.__aexit__(None, None, None))

    def close(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()
