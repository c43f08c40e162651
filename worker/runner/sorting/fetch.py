"""Fetches a reducer's partition of every map's output to the reducer's own disk."""

from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path
from typing import IO, cast
from urllib.parse import urlsplit

import msgspec

from asyncmr.base import compression
from asyncmr.base.errors import BadInput, Unavailable
from asyncmr.wire.protocol import MapOutputs, ShuffleRequest
from asyncmr.worker import shuffle
from asyncmr.worker.runner import worker_requests
from asyncmr.worker.runner.task import Task
from asyncmr.worker.shuffle import Segment

PARALLEL_FETCHES = 4
MAPS_PER_REQUEST = 500
_PIECE_BYTES = 1 << 20


class FetchFailed(Exception):
    """Some map output could not be fetched: it is `lost`, or its worker is `unreachable`."""

    def __init__(self, reason: str, lost: list[str], unreachable: str | None = None) -> None:
        super().__init__(reason)
        self.lost = lost
        self.unreachable = unreachable


def fetch_partition(task: Task) -> list[Segment]:
    """Return the partition as one sorted run for each map, in the order of the maps."""
    sources = task.launch.map_outputs
    turn = task.launch.index % max(1, len(sources))  # So that reducers start on different workers.
    pool = ThreadPoolExecutor(PARALLEL_FETCHES)
    try:
        fetches = [pool.submit(_fetch, task, source) for source in sources[turn:] + sources[:turn]]
        done, _ = wait(fetches, return_when=FIRST_EXCEPTION)
        found = [placed for fetch in done for placed in fetch.result()]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [segment for _, segment in sorted(found)]


def _fetch(task: Task, source: MapOutputs) -> list[tuple[int, Segment]]:
    places, attempts = zip(*source.attempts, strict=True)
    if source.peer.name == task.assignment.worker:
        segments = [_find_here(task, attempt) for attempt in attempts]
    else:
        segments = []
        with (path := task.scratch_path()).open("wb") as spool:
            for start in range(0, len(attempts), MAPS_PER_REQUEST):
                batch = list(attempts[start : start + MAPS_PER_REQUEST])
                segments += _download(task, source, batch, spool, path)
    if lost := [segment.attempt for segment in segments if not segment.size]:
        raise FetchFailed(f"{source.peer.name} no longer has the map output {lost[0]}", lost)
    return list(zip(places, segments, strict=True))


def _find_here(task: Task, attempt: str) -> Segment:
    for directory in task.assignment.data_directories:
        if (path := shuffle.output_path(directory, attempt)).exists():
            return shuffle.find_partition(path, task.launch.index, attempt)
    return Segment(Path(), 0, 0, attempt)


def _download(
    task: Task, source: MapOutputs, attempts: list[str], spool: IO[bytes], path: Path
) -> list[Segment]:
    assignment, peer = task.assignment, source.peer
    in_zstd = urlsplit(peer.url).hostname != urlsplit(assignment.worker_url).hostname
    wanted, segments = msgspec.json.encode(ShuffleRequest(task.launch.index, attempts, in_zstd)), []
    url = f"{peer.url}/internal/shuffle"
    try:
        with worker_requests.request(assignment, "POST", url, assignment.stall_s, wanted) as reply:
            body = cast(IO[bytes], reply)
            body = compression.decompressing(body, "its answer", "zstd") if in_zstd else body
            for attempt in attempts:
                _, left = shuffle.SIZE.unpack(_read_exactly(body, shuffle.SIZE.size))
                segments.append(Segment(path, spool.tell(), left, attempt))
                while left:
                    left -= spool.write(_read_exactly(body, min(left, _PIECE_BYTES)))
                    task.heartbeats += 1
    except (Unavailable, BadInput) as error:
        raise FetchFailed(f"cannot fetch from {peer.name}: {error}", [], peer.name) from None
    return segments


def _read_exactly(body: IO[bytes], size: int) -> bytes:
    if len(data := body.read(size)) < size:
        raise Unavailable(f"its answer ended {size - len(data):,} bytes early")
    return data
