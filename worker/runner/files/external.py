"""Chooses the module that handles a path outside the cluster: a `file:` path or a URL."""

import io
from collections.abc import Callable
from typing import IO

from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats import Parquet, Source
from asyncmr.formats.base import PARQUET_MARK
from asyncmr.jobs import datasets
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import File, Header, JobSpec, PublishWork, Written
from asyncmr.worker.runner.files import (
    local_files,
    local_output,
    remote_files,
    remote_output,
    web_files,
)


def list_input(pattern: str, hidden: list[str]) -> list[File]:
    """The hidden names that were left out are added to `hidden`."""
    if paths.is_web_address(pattern):
        return [web_files.describe(pattern)]
    lister = local_files.list_input if paths.local_path(pattern) else remote_files.list_input
    return lister(pattern, hidden)


def open_input(path: str, size: int = 0, reads_ahead: bool = True) -> IO[bytes]:
    """A seekable file that has `readinto`. `size` is what it had when the job began."""
    if paths.is_web_address(path):
        return web_files.open_input(path, size)
    if paths.local_path(path):
        return local_files.open_input(path, size)
    return remote_files.open_input(path, size, reads_ahead)


def destination(
    job: JobSpec, on_progress: Callable[[], None] = lambda: None
) -> local_output.Destination | remote_output.Destination:
    if paths.is_web_address(job.output):
        raise InvalidRequest(f"{job.output} can only be an input: HTTP has no directories")
    is_local = paths.local_path(job.output)
    return (local_output.Destination if is_local else remote_output.Destination)(job, on_progress)


def prepare_output(job: JobSpec, settings: Settings, inputs: list[str]) -> File | None:
    """Check the output, and make room to stage it. Returns a part that the new ones must fit."""
    if settings.output_mode != "new":
        return destination(job).prepare_addition(settings, inputs)
    destination(job).prepare(settings.overwrite, inputs, settings.part_suffix)
    return None


def publish(
    job: JobSpec, settings: Settings, work: PublishWork, on_progress: Callable[[], None]
) -> list[str]:
    """Returns warnings."""
    place = destination(job, on_progress)
    if settings.output_mode == "new":
        return place.publish(work.files, work.overwrite, settings.part_suffix)

    def check_fit(earlier: File, files: list[Written]) -> None:
        """Another job may have changed the output since this one was checked against it."""
        for part in [file for file in files if file.name != paths.REJECTS][:1]:
            header = part.header if work.is_first else None  # Other tools spell headers otherwise.
            if _layout(earlier.path, header) != _layout(part.staged, header):
                raise datasets.raced(paths.display(job.output))

    return place.add(work.files, settings, check_fit)


def _layout(path: str, header: Header | None) -> object:
    with io.BufferedReader(open_input(path, reads_ahead=False)) as file:  # type: ignore[type-var]
        if file.peek(5)[:5] == PARQUET_MARK:
            from asyncmr.columnar import schemas

            return schemas.plain(Parquet()._open(Source(path, file)).schema_arrow)
        return file.read(header.size) if header else b""
