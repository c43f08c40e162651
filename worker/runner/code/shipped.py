"""Downloads a job's code and side files to the worker's disk, once for all of its runners."""

import fcntl
import shutil
from collections.abc import Callable
from pathlib import Path

from asyncmr.base.errors import InvalidRequest
from asyncmr.wire.tasks import Shipped
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.task import Task

_COPY_BYTES = 1 << 20


def _shared_folder(task: Task, name: str, fill: Callable[[Path], None]) -> Path:
    """A folder that the job's runners share. The first that needs it calls `fill`."""
    folder = task.job_directory / name
    if not folder.exists():
        with (task.job_directory / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                draft = task.scratch_path()
                draft.mkdir()
                fill(draft)
                draft.rename(folder)
    return folder


def _download(task: Task, shipped: Shipped, folder: Path) -> Path:
    target = folder / shipped.name
    if not target.resolve().is_relative_to(folder.resolve()):
        raise InvalidRequest(f"{shipped.name} would leave the task's directory")
    target.parent.mkdir(parents=True, exist_ok=True)
    file = shipped.file
    with task_files.open_raw(task, file.path, file.size) as source, target.open("wb") as copy:
        while data := source.read(_COPY_BYTES):
            copy.write(data)
            task.heartbeats += 1
    target.chmod(0o555)  # A script can be run, and no task changes it for the others.
    return target


def fetch_code(task: Task) -> Path:
    def fill(folder: Path) -> None:
        for shipped in task.launch.job.code:
            path = _download(task, shipped, folder)
            if shipped is task.launch.job.code[0] and path.suffix == ".zip":
                shutil.unpack_archive(path, folder)

    return _shared_folder(task, "code", fill)


def link_side_files(task: Task) -> None:
    def fill(folder: Path) -> None:
        for shipped in side_files:
            _download(task, shipped, folder)

    if side_files := task.launch.job.side_files:
        # Planning may add the files that the job's class names, hence the count in the name.
        for path in _shared_folder(task, f"files-{len(side_files)}", fill).iterdir():
            (task.directory / path.name).symlink_to(path)


def unpack_archives(task: Task, archives: dict[str, str]) -> None:
    """Replace each of these side files by a directory of what it holds."""

    def fill(folder: Path) -> None:
        for archive, name in archives.items():
            _unpack(task.directory / archive, folder / name)

    for archive, name in archives.items():
        folder = _shared_folder(task, "archives", fill)
        (task.directory / archive).unlink()
        (task.directory / name).symlink_to(folder / name)


def _unpack(archive: Path, folder: Path) -> None:
    import tarfile
    import zipfile

    folder.mkdir()
    try:
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                tar.extractall(folder, filter="tar")  # It refuses members that would leave.
        else:
            shutil.unpack_archive(archive, folder, "zip")
    except (tarfile.TarError, zipfile.BadZipFile, shutil.ReadError, EOFError) as error:
        raise InvalidRequest(f"the archive {folder.name} cannot be unpacked: {error}") from None
    for path in folder.rglob("*"):
        if not path.is_symlink():
            path.chmod(0o755 if path.is_dir() else 0o555)
