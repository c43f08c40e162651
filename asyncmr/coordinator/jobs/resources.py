"""Where a kind of resource, such as tables, plugs in to be the input and the output of jobs."""

from collections.abc import Callable, Mapping
from posixpath import join
from typing import Protocol, TypeVar

from asyncmr.base import paths
from asyncmr.coordinator.jobs import job_store
from asyncmr.scheduler.model import Job
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.tasks import File, JobSpec, Written

Answer = TypeVar("Answer")


class Kind(Protocol):
    async def seal_logs(self, name: str) -> None:
        """Put into blocks whatever has been acknowledged."""

    def snapshot(self, tx: Transaction, name: str) -> list[File]:
        """Return a file with a `layout` for each map task."""

    def output_layout(self, tx: Transaction, name: str) -> bytes:
        """Check an output, and return what the tasks that write it need to know."""

    async def prepare_overwrite(self, name: str, job: JobSpec, files: list[Written]) -> None:
        """Do what can be done before `commit`. Raises `Unavailable` until it has been done."""

    def abandon(self, tx: Transaction, job: JobSpec) -> None:
        """Undo that for a job which has failed."""

    async def change_paused(self, name: str, change: Callable[[Transaction], Answer]) -> Answer:
        """Run a transaction that may call `commit`."""

    def commit(
        self, tx: Transaction, name: str, job: JobSpec, files: list[Written], overwrite: bool
    ) -> None: ...

    def id_of(self, tx: Transaction, name: str) -> str | None:
        """It tells a resource from an earlier one of the same name."""

    async def deliver(
        self, resource: str, files: list[Written], change: Callable[[Transaction], Answer]
    ) -> Answer:
        """Commit a continuous job's files to the resource with this id, together with `change`."""


Kinds = Mapping[str, Kind]


def without_rejects(files: list[Written]) -> list[Written]:
    return [file for file in files if file.name != paths.REJECTS]


def publish(tx: Transaction, kinds: Kinds, job: Job, files: list[Written], copies: int) -> None:
    """Commit a job's files to its resource. Its bad records go where a job without output's do."""
    output = paths.resource_of(job.spec.output)
    assert output, "a directory is published by the job store"
    overwrite = job.stages[-1].settings.overwrite
    kinds[output.kind].commit(tx, output.name, job.spec, without_rejects(files), overwrite)
    if rejects := [file for file in files if file.name == paths.REJECTS]:
        job_store.publish(tx, folder := join(paths.RESULTS, job.id), rejects, copies)
        job.warnings[f"the bad records are kept for a day in {folder}/{paths.REJECTS}"] = None
