"""Handles for a job that has been submitted."""

import asyncio
import codecs
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any
from urllib.parse import quote

from asyncmr.base.event_loops import LoopThread, blocking
from asyncmr.client.blocking_handle import BlockingHandle
from asyncmr.client.connection import Connection
from asyncmr.wire import api

_POLL_S = 0.2
_LONG_POLL_S = 10.0
_LATE_S = 5.0  # How long past its timeout a wait still listens for the last status.


class AsyncJobHandle:
    """A submitted job."""

    def __init__(self, connection: Connection, id: str) -> None:
        self.id = id
        self._connection = connection
        self._route = f"/v1/jobs/{quote(id, safe='')}"

    def __repr__(self) -> str:
        return f"<AsyncJobHandle {self.id}>"

    async def _ask(self, method: str, suffix: str = "", **query: Any) -> api.JobStatus:
        path = self._route + suffix
        status: api.JobStatus = await self._connection.call(method, path, api.JobStatus, **query)
        return status

    async def status(self) -> api.JobStatus:
        return await self._ask("GET")

    async def cancel(self) -> api.JobStatus:
        return await self._ask("POST", "/cancel")

    async def wait(
        self,
        timeout: float | None = None,
        *,
        on_status: Callable[[api.JobStatus], None] | None = None,
    ) -> api.JobStatus:
        """Raises `JobFailed` unless it succeeds, or `TimeoutError`, which leaves it running."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            left_s = max(0.0, deadline - time.monotonic())
            poll_s = min(left_s, _POLL_S if on_status else _LONG_POLL_S)
            try:
                async with asyncio.timeout(None if timeout is None else left_s + _LATE_S):
                    status = await self._ask("GET", wait=True, timeout=f"{poll_s:.3f}")
            except TimeoutError:
                raise TimeoutError(f"the coordinator does not answer about job {self.id}") from None
            if on_status:
                on_status(status)
            if status.state == "succeeded":
                return status
            if status.has_ended:
                raise api.JobFailed(status)
            if time.monotonic() >= deadline:
                raise TimeoutError(f"job {self.id} is still {status.state}")

    async def tasks(self) -> list[api.TaskStatus]:
        listed: api.TaskList = await self._connection.call(
            "GET", self._route + "/tasks", api.TaskList
        )
        return listed.tasks

    async def logs(self, *, attempt: str | None = None) -> str:
        pieces = self._connection.stream(self._route + "/logs", attempt=attempt)
        return b"".join([data async for data in pieces]).decode(errors="replace")

    async def follow_logs(self, *, attempt: str | None = None) -> AsyncGenerator[str]:
        """Yield the text of `logs` as it is printed, until the job ends."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        async for data in self._connection.stream(
            self._route + "/logs", attempt=attempt, follow=True
        ):
            yield decoder.decode(data)

    async def retry(self) -> "AsyncJobHandle":
        """Submit a job that has failed or was cancelled again. Returns the new job."""
        return AsyncJobHandle(self._connection, (await self._ask("POST", "/retry")).id)


class JobHandle(BlockingHandle[AsyncJobHandle]):
    """A submitted job."""

    def __init__(self, client: object, loop: LoopThread, inner: AsyncJobHandle) -> None:
        super().__init__(client, loop, inner)
        self.id = inner.id

    status = blocking(AsyncJobHandle.status)
    wait = blocking(AsyncJobHandle.wait)
    cancel = blocking(AsyncJobHandle.cancel)
    tasks = blocking(AsyncJobHandle.tasks)
    logs = blocking(AsyncJobHandle.logs)

    def follow_logs(self, *, attempt: str | None = None) -> Iterator[str]:
        """Yield the text of `logs` as it is printed, until the job ends."""
        return self._loop.iterate(self._inner.follow_logs(attempt=attempt))

    def retry(self) -> "JobHandle":
        """Submit a job that has failed or was cancelled again. Returns the new job."""
        return JobHandle(self._client, self._loop, self._loop.run(self._inner.retry()))
