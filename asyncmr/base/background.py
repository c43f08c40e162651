"""Work that goes on beside a coroutine, and waiting for it."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

Value = TypeVar("Value")
log = logging.getLogger("asyncmr")


class Background:
    """Tasks that nobody awaits. Their failures are logged, and they end with their owner."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def shielded(self, work: Coroutine[Any, Any, Value]) -> asyncio.Future[Value]:
        """Start work that goes on even if its caller is cancelled. Its errors go to the caller."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return shield(task)

    def every(self, interval_s: float, action: Callable[[], Awaitable[None]]) -> None:
        async def repeat() -> None:
            while True:
                await asyncio.sleep(interval_s)
                try:
                    await action()
                except Exception:
                    log.exception("periodic work failed")

        self.start(repeat())

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("background work failed", exc_info=task.exception())

    async def join(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self) -> None:
        while tasks := set(self._tasks):
            await cancel(*tasks)
            # If all had ended, that did not yield, so their callbacks have not removed them.
            self._tasks -= tasks


def shield(work: asyncio.Future[Value]) -> asyncio.Future[Value]:
    """Like `asyncio.shield`, which from Python 3.14 logs an error that comes after a cancel."""
    outer: asyncio.Future[Value] = work.get_loop().create_future()

    def pass_on(_: object) -> None:
        if work.cancelled():
            outer.cancel()
        elif (error := work.exception()) and not outer.done():
            outer.set_exception(error)
        elif not outer.done():
            outer.set_result(work.result())

    work.add_done_callback(pass_on)
    return outer


async def cancel(*tasks: asyncio.Future[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def all_of(calls: Iterable[Awaitable[Value]]) -> list[Value]:
    """Like `gather`, but no call outlives a failure."""
    tasks = list(map(asyncio.ensure_future, calls))
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        await cancel(*tasks)
        raise


async def first_of(*calls: Awaitable[Value]) -> Value:
    """Return or raise as the first call to end does, and cancel the others."""
    tasks = list(map(asyncio.ensure_future, calls))
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        await cancel(*tasks)


async def in_daemon_thread(call: Callable[[], Value]) -> Value:
    """For a call that may never return, such as a read from a pipe. No exit waits for it."""
    outcome: Future[Value] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


class Signal:
    """Wakes whoever waits for some state to change."""

    def __init__(self) -> None:
        self._changed = asyncio.Event()

    def notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> bool:
        if condition():
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await self._changed.wait()
        return bool(condition())
