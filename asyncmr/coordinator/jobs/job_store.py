"""Stores jobs in the metadata: their progress while they run, and their final status after."""

from dataclasses import dataclass
from posixpath import join

from msgspec.msgpack import decode, encode

from asyncmr.base import limits, paths
from asyncmr.base.errors import NotFound
from asyncmr.scheduler.actions import Release, Store, StoreStage
from asyncmr.scheduler.model import Commit, Job, StageSpec
from asyncmr.storage.metadata import block_references, namespace, trash
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.api import JobStatus, TaskList
from asyncmr.wire.tasks import File, JobSpec, Written, by_name

KEPT_JOBS = 2000


@dataclass
class StoredJob:
    """An unfinished job as it is read from the metadata."""

    job: Job
    stages: list[StageSpec]
    commits: dict[tuple[int, int], Commit]


def insert(tx: Transaction, spec: JobSpec, inputs: dict[str, list[File]]) -> None:
    query = "INSERT INTO jobs (id, spec, inputs) VALUES (?, ?, ?)"
    tx.rows(query, spec.id, encode(spec), encode(inputs))


def unfinished(tx: Transaction, only: str | None = None) -> list[StoredJob]:
    query = "SELECT id, spec, inputs FROM jobs WHERE ended IS NULL AND id = coalesce(?, id)"
    found = []
    for job_id, spec, inputs in tx.rows(f"{query} ORDER BY position", only):
        stages = tx.column("SELECT spec FROM stages WHERE job = ? ORDER BY position", job_id)
        commits = tx.rows("SELECT stage, task, content FROM commits WHERE job = ?", job_id)
        found.append(
            StoredJob(
                Job(decode(spec, type=JobSpec), decode(inputs, type=dict[str, list[File]])),
                [decode(stage, type=StageSpec) for stage in stages],
                {(stage, task): decode(commit, type=Commit) for stage, task, commit in commits},
            )
        )
    return found


def apply(tx: Transaction, changes: list[Store]) -> None:
    for change in changes:
        if isinstance(change, Release):
            blocks = [block.id for file in change.stage.parts() for block in file.blocks]
            block_references.release_some(tx, change.stage.job.id, blocks)
            continue
        if isinstance(change, StoreStage):
            stage = change.stage
            tx.rows(
                "INSERT INTO stages VALUES (?, ?, ?)", stage.job.id, stage.index, encode(stage.spec)
            )
            continue
        key = change.task.stage.job.id, change.task.stage.index, change.task.index
        tx.rows("DELETE FROM commits WHERE job = ? AND stage = ? AND task = ?", *key)
        if change.commit:
            tx.rows("INSERT INTO commits VALUES (?, ?, ?, ?)", *key, encode(change.commit))
            for file in change.commit.result.files:
                block_references.mark_written(tx, file.blocks)


def publish(tx: Transaction, output: str, files: list[Written], replication: int) -> None:
    """Create a job's output files and its success marker. An earlier output goes to the trash."""
    if namespace.find(tx, output):
        trash.delete(tx, output)
    for name, pieces in by_name([*files, Written(paths.SUCCESS, 0)]).items():
        path = paths.normalize(join(output, name))
        blocks = [block for piece in pieces for block in piece.blocks]
        block_size, header = limits.DEFAULT_BLOCK_BYTES, pieces[0].header
        namespace.create_file(tx, path, blocks, replication, block_size, header)


def end(tx: Transaction, status: JobStatus, tasks: TaskList) -> None:
    query = (
        "UPDATE jobs SET ended = ?, status = ?, tasks = ?, spec = NULL, inputs = NULL WHERE id = ?"
    )
    tx.rows(query, status.ended, encode(status), encode(tasks), status.id)
    tx.rows("DELETE FROM stages WHERE job = ?", status.id)
    tx.rows("DELETE FROM commits WHERE job = ?", status.id)
    block_references.release(tx, status.id)


def _ended(tx: Transaction, column: str, job_id: str) -> bytes:
    stored: bytes | None = tx.value(f"SELECT {column} FROM jobs WHERE id = ?", job_id)
    if stored is None:
        raise NotFound(f"there is no job {job_id}")
    return stored


def final_status(tx: Transaction, job_id: str) -> JobStatus:
    return decode(_ended(tx, "status", job_id), type=JobStatus)


def final_tasks(tx: Transaction, job_id: str) -> TaskList:
    return decode(_ended(tx, "tasks", job_id), type=TaskList)


def page(tx: Transaction, after: str | None, limit: int) -> list[tuple[str, JobStatus | None]]:
    """Return a page of job ids and final statuses, newest first. An unfinished job has None."""
    start = tx.value("SELECT position FROM jobs WHERE id = ?", after) if after else 1 << 62
    query = "SELECT id, status FROM jobs WHERE position < ? ORDER BY position DESC LIMIT ?"
    return [
        (job_id, status and decode(status, type=JobStatus))
        for job_id, status in tx.rows(query, start, limit)
    ]


def expire(tx: Transaction, before: float) -> None:
    oldest_kept = tx.value("SELECT ended FROM jobs ORDER BY ended DESC LIMIT 1 OFFSET ?", KEPT_JOBS)
    tx.rows("DELETE FROM jobs WHERE ended < ?", max(before, oldest_kept or 0))
