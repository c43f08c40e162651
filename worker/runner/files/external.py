"""Chooses the module that handles a path outside the cluster: a `file:` path or a URL."""

from collections.abc import Callable
from typing import IO

from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.wire.tasks import File, JobSpec
from asyncmr.worker.runner.files import local_files, remote_files, remote_output, web_files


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
) -> local_files.Destination | remote_output.Destination:
    if paths.is_web_address(job.output):
        raise InvalidRequest(f"{job.output} can only be an input: HTTP has no directories")
    is_local = paths.local_path(job.output)
    return (local_files.Destination if is_local else remote_output.Destination)(job, on_progress)
