"""A worker's routes for tasks: the shuffle, logs, and what its own runners need of the cluster."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from aiohttp import web as http

from asyncmr.base import errors, limits
from asyncmr.storage.blocks.block_store import BlockStore
from asyncmr.storage.blocks.peers import Peers
from asyncmr.storage.blocks.writer import Writer
from asyncmr.wire import stalls, web
from asyncmr.wire.protocol import (
    Allocate,
    Allocation,
    Located,
    LogPieces,
    LogRequest,
    ShuffleRequest,
)
from asyncmr.wire.tasks import File
from asyncmr.worker import shuffle, task_logs
from asyncmr.worker.control_link import Link
from asyncmr.worker.link_compressor import LinkCompressor
from asyncmr.worker.supervisor import Supervisor

_PIECE_BYTES = 1 << 20


class TaskRoutes:
    def __init__(self, supervisor: Supervisor, store: BlockStore, peers: Peers, link: Link) -> None:
        self._supervisor = supervisor
        self._store = store
        self._peers = peers
        self._link = link

    def routes(self) -> list[http.RouteDef]:
        return [
            http.post("/internal/shuffle", self._shuffle, name="shuffle"),
            http.put("/internal/attempts/{attempt}/output", self._output, name="output"),
            http.get("/internal/attempts/{attempt}/blocks", self._locate, name="locate"),
            http.get("/internal/attempts/{attempt}/state", self._state, name="state"),
            http.get("/internal/jobs/{job:[0-9a-f-]+}/logs", self._logs),
            http.post("/internal/jobs/{job:[0-9a-f-]+}/logs", self._new_logs),
        ]

    async def _shuffle(self, request: http.Request) -> http.StreamResponse:
        """For each map asked for: its partition's size as a msgpack uint64, and the partition.

        The size is 0 for an output that is not here.
        """
        wanted = await web.read_json(request, ShuffleRequest)
        paths = [self._supervisor.map_outputs.get(attempt) for attempt in wanted.attempts]
        return await _stream(request, _partitions(paths, wanted.partition), wanted.in_zstd)

    async def _log_paths(self, request: http.Request, attempt: str) -> list[Path]:
        directories = [disk.directory.path for disk in self._store.working_disks()]
        paths = await asyncio.to_thread(task_logs.of_job, directories, request.match_info["job"])
        return [p for p in paths if not attempt or p.stem in (attempt, attempt.rpartition(".")[0])]

    async def _logs(self, request: http.Request) -> http.StreamResponse:
        paths = await self._log_paths(request, request.query.get("attempt", ""))
        if tail := request.query.get("tail"):
            return await _stream(request, task_logs.last_texts(paths, self._link.name, int(tail)))
        return await _stream(request, task_logs.texts(paths, self._link.name))

    async def _new_logs(self, request: http.Request) -> http.StreamResponse:
        wanted = msgspec.json.decode(await request.content.read(), type=LogRequest)
        paths = await self._log_paths(request, wanted.attempt)

        def read() -> LogPieces:
            pieces, size = [], 0
            for path in paths:
                piece = task_logs.read_on(path, wanted.offsets.get(str(path), 0), wanted.is_last)
                pieces += [piece] if piece.text else []
                if (size := size + len(piece.text)) >= _PIECE_BYTES:
                    break
            return LogPieces(pieces)

        return web.reply(await asyncio.to_thread(read))

    def _attempt(self, request: http.Request) -> str:
        attempt = request.match_info["attempt"]
        if attempt not in self._supervisor.attempts:
            raise errors.NotFound(f"attempt {attempt} is not running here")
        return attempt

    async def _output(self, request: http.Request) -> http.Response:
        async def allocate(wanted: Allocate) -> Allocation:
            return await self._ask(request, "POST", "blocks", Allocation, body=wanted)

        self._attempt(request)
        writer = Writer(self._peers, allocate, limits.DEFAULT_BLOCK_BYTES)
        request[stalls.MAY_PAUSE] = True  # The task computes between its writes.
        return web.reply((await writer.write(partial(web.read_up_to, request.content))).blocks)

    async def _locate(self, request: http.Request) -> http.Response:
        route = "blocks?" + request.rel_url.raw_query_string
        return web.reply(await self._ask(request, "GET", route, list[Located]))

    async def _state(self, request: http.Request) -> http.Response:
        return web.reply(await self._ask(request, "GET", "state", list[File]))

    async def _ask(
        self,
        request: http.Request,
        method: str,
        route: str,
        kind: type[web.Message],
        body: object = None,
    ) -> web.Message:
        """Ask the coordinator on an attempt's behalf, for as long as the attempt lasts."""
        while True:
            path = f"/internal/attempts/{self._attempt(request)}/{route}"
            with suppress(*web.NETWORK_ERRORS):
                return await self._link.ask(method, path, kind, body)
            await asyncio.sleep(0.2)


async def _stream(
    request: http.Request, pieces: Iterator[bytes], in_zstd: bool = False
) -> http.StreamResponse:
    compressor = LinkCompressor() if in_zstd else None

    def take() -> bytes:
        taken, size = [], 0
        while size < _PIECE_BYTES // 2 and (piece := next(pieces, None)) is not None:
            taken.append(piece)
            size += len(piece)
        return compressor.frame(b"".join(taken)) if compressor and taken else b"".join(taken)

    response = http.StreamResponse()
    await web.start_stream(request, response)
    while data := await asyncio.to_thread(take):
        started = time.monotonic()
        await response.write(data)
        if compressor:
            compressor.note_wait(time.monotonic() - started)
    return response


def _partitions(paths: list[Path | None], partition: int) -> Iterator[bytes]:
    for path in paths:
        segment = None
        with suppress(shuffle.DamagedRun):
            segment = path and shuffle.find_partition(path, partition)
        yield shuffle.SIZE.pack(shuffle.UINT64, segment.size if segment else 0)
        if segment:
            yield from iter(partial(shuffle.SegmentFile(segment).read, _PIECE_BYTES), b"")
