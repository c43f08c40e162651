"""Files outside the cluster: `file:` paths that every worker shares, and URLs."""

from typing import IO

from asyncmr import paths
from asyncmr.tasks import File, JobSpec
from asyncmr.worker.runner import local_files, remote_files


def list_input(pattern: str) -> list[File]:
    return (local_files.list_input if paths.local_path(pattern) else remote_files.list_input)(
        pattern
    )


def open_input(path: str, size: int = 0) -> IO[bytes]:
    """A seekable file that has `readinto`. `size` is what it had when the job began."""
    opener = local_files.open_input if paths.local_path(path) else remote_files.open_input
    return opener(path, size)


def destination(job: JobSpec) -> local_files.Destination | remote_files.Destination:
    is_local = paths.local_path(job.output)
    return local_files.Destination(job) if is_local else remote_files.Destination(job)
