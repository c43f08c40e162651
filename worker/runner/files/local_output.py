"""Writes and publishes a job's output at a `file:` path, on a disk that every worker shares."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from posixpath import relpath
from typing import IO

from msgspec.structs import replace

from asyncmr.base import durable, paths
from asyncmr.base.errors import Conflict
from asyncmr.jobs.datasets import Changes, Dataset
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import File, JobSpec, Written, by_name, sizes_by_name
from asyncmr.worker.runner.files import rename_journal
from asyncmr.worker.runner.files.local_files import Disk, as_bad_input, local


class Destination:
    """A job's output directory. Attempts write in a hidden one, and a rename publishes it."""

    def __init__(self, job: JobSpec, on_progress: Callable[[], None]) -> None:
        self._job_id, self._on_progress = job.id, on_progress
        self._output = Path(os.path.realpath(local(job.output)))
        self._staging = self._output.parent / f".asyncmr-{job.id}"
        self._ready, self._replaced = self._staging / "ready", self._staging / "replaced"

    def prepare(self, overwrite: bool, inputs: list[str], part_suffix: str | None = None) -> None:
        with as_bad_input(str(self._output)), rename_journal.settled(self._output):
            paths.check_output(Disk(), str(self._output), overwrite, _real(inputs), part_suffix)
            durable.make_directories(self._staging)

    def prepare_addition(self, settings: Settings, inputs: list[str]) -> File | None:
        dataset = Dataset(Disk(), str(self._output), settings)
        with as_bad_input(str(self._output)), rename_journal.settled(self._output):
            dataset.check(_real(inputs))
            durable.make_directories(self._staging)
            if not (part := dataset.earlier_part()):
                return None
            # Another job may replace the part's partition before this one has looked at it.
            kept = self._staging / "earlier" / relpath(part.path, self._output)
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.unlink(missing_ok=True)
            try:
                kept.hardlink_to(part.path)
            except OSError:  # Not every file system has links.
                kept = Path(part.path)
            return File(f"file:{kept}", part.size)

    @contextmanager
    def create(self, attempt: str, written: Written) -> Iterator[IO[bytes]]:
        # The staging directory is never made here, so a late attempt cannot bring it back.
        path = self._staging / f"{attempt}.{os.urandom(4).hex()}"
        with path.open("wb") as file:
            yield file
            file.flush()
            durable.sync_descriptor(file.fileno())
            durable.sync(self._staging)
            written.size, written.staged = file.tell(), f"file:{path}"

    def publish(
        self, files: list[Written], overwrite: bool, part_suffix: str | None = None
    ) -> list[str]:
        """Returns warnings. Each step can be repeated, to finish what a killed attempt began."""
        if not self._staging.exists():
            paths.check_published(Disk(), str(self._output), sizes_by_name(files))
            return []
        with (self._staging / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._assemble(files)
            if self._ready.exists():
                paths.check_output(Disk(), str(self._output), overwrite, [], part_suffix)
                if self._output.exists():
                    self._output.rename(self._replaced)
                self._ready.rename(self._output)
                durable.sync(self._output.parent)
        self.discard()
        return []

    def add(
        self,
        files: list[Written],
        settings: Settings,
        check_fit: Callable[[File, list[Written]], None],
    ) -> list[str]:
        """As `publish`, for a job that adds to its output.

        The hidden directory stays until `discard`, as the proof that this has been done.
        """
        output = self._output
        durable.make_directories(output)
        with rename_journal.settled(output):
            if rename_journal.is_done(self._staging):
                return []
            if not self._staging.exists():
                raise Conflict(
                    f"the job's hidden directory beside {output} was removed while it ran"
                )
            self._assemble(files)
            dataset = Dataset(Disk(), str(output), settings)
            if earlier := dataset.earlier_part():
                ready = [replace(file, staged=f"file:{self._ready / file.name}") for file in files]
                check_fit(File(f"file:{earlier.path}", earlier.size), ready)
            changes = dataset.changes(by_name(files), self._job_id)
            rename_journal.run(output, self._staging, self._renames(changes))
        return changes.warnings(str(output))

    def _renames(self, changes: Changes) -> list[tuple[Path, Path]]:
        """`_SUCCESS` is away while the output is neither as it was nor as it will be."""
        output = self._output
        leaving = [paths.SUCCESS] * (output / paths.SUCCESS).exists() + changes.removed
        arriving = changes.names | {paths.SUCCESS: paths.SUCCESS}
        return [
            *((output / name, self._staging / "removed" / name) for name in leaving),
            *((self._ready / name, output / final) for name, final in arriving.items()),
        ]

    def _assemble(self, files: list[Written]) -> None:
        if (assembled := self._staging / "assembled").exists():
            return
        self._ready.mkdir(exist_ok=True)
        for name, pieces in by_name(files).items():
            target, staged = self._ready / name, [Path(local(piece.staged)) for piece in pieces]
            target.parent.mkdir(parents=True, exist_ok=True)
            if not target.exists():
                (staged[0] if len(staged) == 1 else self._joined(staged)).rename(target)
            self._on_progress()
        (self._ready / paths.SUCCESS).touch()
        for folder, _, _ in os.walk(self._ready):
            durable.sync(folder)
        durable.write(assembled, b"")

    def _joined(self, staged: list[Path]) -> Path:
        with (path := self._staging / "joined").open("wb") as joined:
            for piece in staged:
                with piece.open("rb") as file:
                    shutil.copyfileobj(file, joined)
        durable.sync(path)
        return path

    def discard(self) -> None:
        rename_journal.undo(self._output, self._staging)
        if self._replaced.exists() and not self._output.exists():
            self._replaced.rename(self._output)
        # Renamed first, so that a publish that is repeated never finds it half removed.
        doomed = self._staging.with_name(self._staging.name + ".done")
        if self._staging.exists():
            self._staging.rename(doomed)
        shutil.rmtree(doomed, ignore_errors=True)


def _real(inputs: list[str]) -> list[str]:
    return [os.path.realpath(path) for path in map(paths.local_path, inputs) if path]
