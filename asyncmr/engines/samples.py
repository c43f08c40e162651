"""Reads the first records of a job's real input, on this machine or in a cluster."""

import io
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

from asyncmr.base import compression, paths
from asyncmr.client import records
from asyncmr.formats import Source
from asyncmr.worker.runner.files import external
from asyncmr.worker.runner.steps.job_step import JobStep

if TYPE_CHECKING:
    from asyncmr.client.blocking import Client


def first_records(
    step: JobStep[Any], input_name: str, patterns: list[str], count: int, client: "Client | None"
) -> Iterator[tuple[str, Any]]:
    """Each file's path and records, until there have been `count` in all."""
    for path in (found for pattern in patterns for found in _files(pattern, client)):
        with _open(path, client) as raw:
            shown = paths.display(path)
            source = Source(shown, compression.inflated(raw, path), encoding=step.settings.encoding)
            taken = step.first_records(step.format_of(input_name), source, count)
        yield shown, taken
        if not (count := count - len(taken)):
            return


def _files(pattern: str, client: "Client | None") -> Iterator[str]:
    if not client or paths.is_external(pattern):
        yield from (file.path for file in external.list_input(pattern, []) if file.size)
        return
    found = records.files_in(client._inner, client._run, pattern)
    yield from (path for path in found if getattr(client.stat(path), "size", 0))


def _open(path: str, client: "Client | None") -> IO[bytes]:
    if client and not paths.is_external(path):
        return client.open(path)
    return io.BufferedReader(external.open_input(path))  # type: ignore[type-var]
