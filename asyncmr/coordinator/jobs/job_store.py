"""Stores jobs in the metadata: their progress while they run, and their final status after."""

import hashlib
from collections.abc import Container, Iterator
from dataclasses import dataclass
from posixpath import join

from msgspec import Raw, Struct
from msgspec.msgpack import Decoder, decode, encode
from msgspec.structs import replace

from asyncmr.base import limits, paths
from asyncmr.base.errors import Conflict, NotFound
from asyncmr.jobs import datasets
from asyncmr.scheduler import planning
from asyncmr.scheduler.actions import Release, Store, StoreAttempt, StoreStage
from asyncmr.scheduler.model import Commit, Job, StageSpec
from asyncmr.storage.metadata import block_references, namespace, trash
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.api import AttemptStatus, JobState, JobStatus, TaskList, TaskStatus
from asyncmr.wire.tasks import File, Header, JobSpec, Written, by_name
from asyncmr.wire.users import User

KEPT_JOBS = 2000
_FOR_RETRY = block_references.LASTING + "retry/"


@dataclass
class StoredJob:
    """An unfinished job as it is read from the metadata."""

    job: Job
    stages: list[StageSpec]
    commits: dict[tuple[int, int], Commit]
    attempts: list[AttemptStatus]


class Headline(Struct):
    """The fields of a `JobStatus` by which jobs are searched."""

    id: str
    name: str
    state: JobState
    user: str = "admin"


class JobFilter(Struct, frozen=True):
    search: str = ""  # A part of the name, id or user, in any case.
    user: str = ""
    state: JobState | None = None

    def matches(self, job: Headline) -> bool:
        wanted = self.search.casefold()
        has_text = any(wanted in text.casefold() for text in (job.id, job.name, job.user))
        return has_text and self.user in ("", job.user) and self.state in (None, job.state)


class _PackedTasks(Struct):
    """A `TaskList` whose tasks are yet to be decoded."""

    tasks: list[Raw]


def insert(tx: Transaction, spec: JobSpec, inputs: dict[str, list[File]]) -> None:
    query = "INSERT INTO jobs (id, spec, inputs, owner) VALUES (?, ?, ?, ?)"
    tx.rows(query, spec.id, encode(spec), encode(inputs), spec.user.nonce)


def unfinished(tx: Transaction, only: str | None = None) -> list[StoredJob]:
    query = "SELECT id, spec, inputs FROM jobs WHERE ended IS NULL AND id = coalesce(?, id)"
    found = []
    for job_id, spec, inputs in tx.rows(f"{query} ORDER BY position", only):
        stages = tx.column("SELECT spec FROM stages WHERE job = ? ORDER BY position", job_id)
        commits = tx.rows("SELECT stage, task, content FROM commits WHERE job = ?", job_id)
        attempts = tx.column("SELECT content FROM attempts WHERE job = ?", job_id)
        found.append(
            StoredJob(
                Job(decode(spec, type=JobSpec), decode(inputs, type=dict[str, list[File]])),
                [decode(stage, type=StageSpec) for stage in stages],
                {(stage, task): decode(commit, type=Commit) for stage, task, commit in commits},
                [decode(attempt, type=AttemptStatus) for attempt in attempts],
            )
        )
    return found


def check_needs_plan(tx: Transaction, job_id: str) -> None:
    """While a plan is being completed, its job may be cancelled, or go on with another copy."""
    has_ended = not tx.rows("SELECT 1 FROM jobs WHERE id = ? AND ended IS NULL", job_id)
    if has_ended or tx.rows("SELECT 1 FROM commits WHERE job = ? AND stage = 0", job_id):
        raise Conflict(f"job {job_id} no longer needs a plan")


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
        if isinstance(change, StoreAttempt):
            row = change.task.stage.job.id, change.status.id, encode(change.status)
            tx.rows("INSERT OR REPLACE INTO attempts VALUES (?, ?, ?)", *row)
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
        _create(tx, join(output, name), pieces, replication, pieces[0].header)


def _create(
    tx: Transaction, path: str, pieces: list[Written], replication: int, header: Header | None
) -> None:
    blocks, size = [block for piece in pieces for block in piece.blocks], limits.DEFAULT_BLOCK_BYTES
    namespace.create_file(tx, paths.normalize(path), blocks, replication, size, header)


def add_to_dataset(tx: Transaction, job: Job, files: list[Written], replication: int) -> None:
    """Add a job's files to its output. The partitions that they replace go to the trash."""
    output, tree = job.spec.output, namespace.Tree(tx)
    dataset = datasets.Dataset(tree, output, job.stages[-1].settings)
    digest = _schema_digest(job, files, tree.snapshot(n) if (n := dataset.earlier_part()) else None)
    changes = dataset.changes(named := by_name(files), job.id)
    for path in changes.removed:
        trash.delete(tx, join(output, path))
    for name, pieces in named.items():
        header = pieces[0].header or (None if name == paths.REJECTS else digest)
        _create(tx, join(output, changes.names[name]), pieces, replication, header)
    if not namespace.find(tx, success := join(output, paths.SUCCESS)):
        _create(tx, success, [], replication, None)
    job.warnings |= dict.fromkeys(changes.warnings(output))


def _schema_digest(job: Job, files: list[Written], earlier: File | None) -> Header | None:
    """What a job's parts are marked with. Raises if `earlier`, which stays, may not fit them.

    The coordinator cannot read a schema. But parts that were fitted to another inherit its mark, so
    that a change since the job began shows.
    """
    parts = [file for file in files if file.name != paths.REJECTS]
    own = Header(0, hashlib.sha256(planning.final_schema(job)).hexdigest()[:32])
    checked = job.plan and job.plan.earlier_part
    fitting = [parts[0].header or own, *([checked.header] if checked else [])] if parts else []
    if earlier and fitting and earlier.header not in fitting:
        raise datasets.raced(job.spec.output)
    return earlier.header if earlier and not (earlier.header and earlier.header.size) else own


def end(tx: Transaction, spec: JobSpec, status: JobStatus, tasks: TaskList) -> None:
    """A job that has not succeeded keeps what a retry would need."""
    kept = None if status.state == "succeeded" else encode(spec)
    query = "UPDATE jobs SET ended = ?, status = ?, tasks = ?, spec = ?, inputs = NULL WHERE id = ?"
    tx.rows(query, status.ended, encode(status), encode(tasks), kept, status.id)
    tx.rows("DELETE FROM stages WHERE job = ?", status.id)
    tx.rows("DELETE FROM commits WHERE job = ?", status.id)
    tx.rows("DELETE FROM attempts WHERE job = ?", status.id)
    if kept:
        staged = (block.id for file in spec.staged_files() for block in file.blocks)
        block_references.hold(tx, _FOR_RETRY + status.id, staged)
    block_references.release(tx, status.id)


def spec_to_retry(tx: Transaction, job_id: str) -> JobSpec:
    for stored, ended in tx.rows("SELECT spec, ended FROM jobs WHERE id = ?", job_id):
        if ended is None:
            raise Conflict(f"job {job_id} has not ended; cancel it first")
        if stored is None:
            state = final_status(tx, job_id).state
            why = "has succeeded" if state == "succeeded" else "ended before retries were possible"
            raise Conflict(f"job {job_id} {why}; submit it anew")
        return decode(stored, type=JobSpec)
    raise NotFound(f"there is no job {job_id}")


def note_retry(tx: Transaction, job_id: str, retry: str) -> None:
    """Raises if an earlier retry is running or has succeeded, since work would be done twice."""
    while stored := tx.rows("SELECT spec, ended FROM jobs WHERE id = ?", job_id):
        [(encoded, ended)] = stored
        if ended is None or encoded is None:
            raise Conflict(f"the job has been retried already, as job {job_id}")
        spec = decode(encoded, type=JobSpec)
        tx.rows("UPDATE jobs SET spec = ? WHERE id = ?", encode(replace(spec, retry=retry)), job_id)
        job_id = spec.retry


def _ended(tx: Transaction, column: str, job_id: str) -> bytes:
    stored: bytes | None = tx.value(f"SELECT {column} FROM jobs WHERE id = ?", job_id)
    if stored is None:
        raise NotFound(f"there is no job {job_id}")
    return stored


def final_status(tx: Transaction, job_id: str) -> JobStatus:
    return decode(_ended(tx, "status", job_id), type=JobStatus)


def final_tasks(tx: Transaction, job_id: str) -> TaskList:
    return decode(_ended(tx, "tasks", job_id), type=TaskList)


def each_final_task(tx: Transaction, job_id: str) -> Iterator[TaskStatus]:
    """Decoding a million tasks in one call would keep the event loop from running for seconds."""
    packed = decode(_ended(tx, "tasks", job_id), type=_PackedTasks)
    return map(Decoder(TaskStatus).decode, packed.tasks)


def page(
    tx: Transaction,
    user: User,
    after: str | None,
    limit: int,
    wanted: JobFilter,
    unwanted_active: Container[str],
) -> list[tuple[str, JobStatus | None]]:
    """Return a page of job ids and final statuses, newest first. An unfinished job has None.

    `unwanted_active` has the unfinished jobs that do not match, which the metadata cannot tell.
    """
    start = tx.value("SELECT position FROM jobs WHERE id = ?", after) if after else 1 << 62
    query = (
        "SELECT position, id, status FROM jobs WHERE position < ? AND owner = coalesce(?, owner)"
        " ORDER BY position DESC LIMIT ?"
    )
    found: list[tuple[str, JobStatus | None]] = []
    owner = user.nonce if user.paths else None
    while len(found) < limit and (rows := tx.rows(query, start, owner, limit)):
        start = rows[-1][0]
        for _, job_id, status in rows:
            if not status and job_id not in unwanted_active:
                found.append((job_id, None))
            elif status and wanted.matches(decode(status, type=Headline)):
                found.append((job_id, decode(status, type=JobStatus)))
    return found[:limit]


def expire(tx: Transaction, before: float) -> None:
    oldest_kept = tx.value("SELECT ended FROM jobs ORDER BY ended DESC LIMIT 1 OFFSET ?", KEPT_JOBS)
    query = "DELETE FROM jobs WHERE ended < ? RETURNING id"
    for job_id in tx.column(query, max(before, oldest_kept or 0)):
        block_references.release(tx, _FOR_RETRY + job_id)
