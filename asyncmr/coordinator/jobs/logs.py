"""Fetches what a job's attempts have printed from the workers that ran them."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator
from pathlib import PurePath

import aiohttp
import msgspec

from asyncmr.base import errors
from asyncmr.coordinator.core import Coordinator
from asyncmr.wire import web
from asyncmr.wire.api import TaskStatus
from asyncmr.wire.protocol import LogPiece, LogPieces, LogRequest

_FOLLOW_S = 0.3


class JobLogs:
    def __init__(self, coordinator: Coordinator, job_id: str, attempt: str) -> None:
        """`attempt` is empty for all of them."""
        self._coordinator = coordinator
        self._job_id = job_id
        self._attempt = attempt
        self._timeout = aiohttp.ClientTimeout(
            sock_connect=5, sock_read=coordinator.blocks.peers.stall_s
        )

    async def _workers(self) -> list[str]:
        jobs, members = self._coordinator.jobs, self._coordinator.members.by_name
        if (await jobs.status(self._job_id)).checkpoint:  # Earlier batches' tasks are not listed.
            return sorted(name for name, member in members.items() if member.connection)
        if running := jobs.attempt(self._attempt):
            return [running.worker.name]
        return await jobs.summarize_tasks(self._job_id, self._workers_of)

    def _workers_of(self, tasks: Iterator[TaskStatus]) -> list[str]:
        attempts = (attempt for task in tasks for attempt in task.attempts)
        return sorted({a.worker for a in attempts if self._attempt in ("", a.id)})

    def _url(self, worker: str) -> str:
        member = self._coordinator.members.by_name.get(worker)
        if not (member and member.connection):
            raise ConnectionError("it is not connected")
        return f"{member.url}/internal/jobs/{self._job_id}/logs"

    async def so_far(self, tail_bytes: int | None) -> AsyncGenerator[bytes]:
        session = self._coordinator.session
        query = {"attempt": self._attempt, "tail": str(tail_bytes or "")}
        for name in await self._workers():
            try:
                async with session.get(
                    self._url(name), params=query, timeout=self._timeout
                ) as answer:
                    answer.raise_for_status()
                    async for data in answer.content.iter_any():
                        yield data
            except web.NETWORK_ERRORS as error:
                yield _unreadable(name, error)

    async def until_end(self) -> AsyncGenerator[bytes]:
        """As `tail -f` of several files. It yields b"" while there is nothing new."""
        jobs, shown, failed = self._coordinator.jobs, ("", ""), set[str]()
        offsets, has_ended = defaultdict[str, dict[str, int]](dict), False
        while not has_ended:
            has_ended = self._job_id not in jobs.active
            for name in await self._workers():
                try:
                    while pieces := await self._new(
                        name, LogRequest(self._attempt, offsets[name], has_ended)
                    ):
                        for piece in pieces:
                            if shown != (shown := (name, piece.path)):
                                yield f"==> {PurePath(piece.path).stem} on {name} <==\n".encode()
                            yield piece.text if piece.text.endswith(b"\n") else piece.text + b"\n"
                            offsets[name][piece.path] = piece.end
                        if not has_ended:  # One busy worker must not keep the others waiting.
                            break
                    failed.discard(name)
                except web.NETWORK_ERRORS as error:
                    if name not in failed:
                        yield _unreadable(name, error)
                    failed.add(name)
            yield b""
            await jobs.wait(self._job_id, _FOLLOW_S)

    async def _new(self, worker: str, request: LogRequest) -> list[LogPiece]:
        session, body = self._coordinator.session, msgspec.json.encode(request)
        async with session.post(self._url(worker), data=body, timeout=self._timeout) as answer:
            answer.raise_for_status()
            return msgspec.json.decode(await answer.read(), type=LogPieces).pieces


def _unreadable(worker: str, error: BaseException) -> bytes:
    return f"==> the logs on {worker} cannot be read: {errors.describe(error)} <==\n".encode()
