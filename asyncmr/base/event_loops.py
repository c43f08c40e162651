"""Lets blocking code run coroutines, on an event loop in a background thread."""

import asyncio
import concurrent.futures
import functools
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import uvloop

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
_CLEANUP_TIMEOUT_S = 10


class _Call(Generic[Value]):
    """A coroutine that runs on a loop for another thread.

    It does what `run_coroutine_threadsafe` does with one lock, which matters for a table's rows.
    """

    _task: asyncio.Task[Value]

    def __init__(self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, Value]) -> None:
        self._loop = loop
        self._running = threading.Lock()
        self._running.acquire()
        loop.call_soon_threadsafe(self._begin, work)

    def _begin(self, work: Coroutine[Any, Any, Value]) -> None:
        self._task = self._loop.create_task(work)
        self._task.add_done_callback(lambda _: self._running.release())

    def result(self) -> Value:
        try:
            self._running.acquire()
        except BaseException:  # After Ctrl-C, let the work undo what it began.
            self._loop.call_soon_threadsafe(lambda: self._task.cancel())
            self._running.acquire(timeout=_CLEANUP_TIMEOUT_S)
            raise
        if self._task.cancelled():
            raise concurrent.futures.CancelledError
        return self._task.result()


def blocking(
    method: Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Value]],
) -> Callable[Concatenate[Any, Arguments], Value]:
    """Make a method that runs `method` on the object `self._inner`, in the thread `self._loop`."""

    def call(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        value: Value = self._loop.run(method(self._inner, *args, **kwargs))
        return value

    functools.update_wrapper(call, method)
    return call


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

    def _start(self, work: Coroutine[Any, Any, Value]) -> "_Call[Value]":
        if self._stop.is_set():
            work.close()
            raise RuntimeError("the client is closed")
        if not self._thread.is_alive():
            work.close()
            raise RuntimeError("a client cannot be used after a fork; make one in each process")
        if threading.current_thread() is self._thread:
            work.close()
            raise RuntimeError("a callback cannot call the client that is waiting for it")
        return _Call(self._loop, work)

    def run(self, work: Coroutine[Any, Any, Value]) -> Value:
        return self._start(work).result()

    def run_each(self, works: Iterable[Coroutine[Any, Any, object]]) -> None:
        """Run coroutines one after another. The next is made while the last one runs."""
        remaining, call = iter(works), None
        while True:
            work = None
            try:
                work = next(remaining, None)
            finally:
                try:
                    if call:
                        call.result()
                except BaseException:
                    if work:
                        work.close()
                    raise
            if not work:
                return
            call = self._start(work)

    def iterate(self, items: AsyncGenerator[Value]) -> Iterator[Value]:
        async def following() -> list[Value]:
            async for item in items:
                return [item]
            return []

        # If the caller stops early, asyncio closes the generator once it is dropped.
        while found := self.run(following()):
            yield found[0]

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
