"""Prints the results of a continuous job that has no output, as they are committed."""

import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from posixpath import basename
from typing import TYPE_CHECKING

from asyncmr.base import paths
from asyncmr.base.errors import NotFound
from asyncmr.wire.api import JobStatus

if TYPE_CHECKING:
    from asyncmr.client.blocking import Client
    from asyncmr.client.job_handles import JobHandle

_INTERVAL_S = 0.1
_PARTS_AT_ONCE = 20


class ContinuousResults:
    def __init__(self, client: "Client") -> None:
        self._client = client
        self._batches = 0
        # The last part stays, so that the next ones join it and a CSV header is not repeated.
        self._last: list[str] = []
        self._last_size = 0

    def print_until_end(self, handle: "JobHandle", show: Callable[[JobStatus], None]) -> None:
        """Return as soon as the job has turned out to be another kind, or to have an output."""
        while True:
            self.print_new(status := handle.status())
            is_planned = status.stages[0].done > 0
            if status.has_ended or (is_planned and not _is_printed(status)):
                return
            show(status)
            time.sleep(_INTERVAL_S)

    def print_new(self, status: JobStatus) -> None:
        if not _is_printed(status):
            return
        if (batches := status.counters["job"]["batches"]) != self._batches:
            found = set(self._client.glob(f"{status.output}/**/part-*")) - set(self._last)
            parts = sorted(found, key=basename)
            for start in range(0, len(parts), _PARTS_AT_ONCE):
                with _not_interrupted():
                    self._print(parts[start : start + _PARTS_AT_ONCE])
            self._batches = batches
        if status.has_ended:
            with suppress(NotFound):
                self._client.delete(status.output, recursive=True)

    def _print(self, parts: list[str]) -> None:
        with self._client.open(self._last + parts) as joined:
            joined.read(self._last_size)
            shutil.copyfileobj(joined, sys.stdout.buffer, 1 << 20)
        sys.stdout.flush()
        *printed, last = self._last + parts
        self._last, self._last_size = [last], self._client.usage(last).size
        for path in printed:
            self._client.delete(path)


def _is_printed(status: JobStatus) -> bool:
    return bool(status.checkpoint) and paths.is_within(status.output, paths.RESULTS)


@contextmanager
def _not_interrupted() -> Iterator[None]:
    """Put off the first Ctrl-C, so that no result is printed in part, or twice."""
    received = []

    def note(number: int, frame: object) -> None:
        received.append(number)
        signal.signal(signal.SIGINT, earlier)

    earlier = signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
    if received:
        signal.raise_signal(signal.SIGINT)
