"""Runs a job on Spark. Spark schedules asyncmr's own tasks, and shuffles their sorted output.

Stages are planned by the scheduler as usual. Code, side files and the data between steps go
through the output's file system, which every executor must share.
"""

import asyncio
import os
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from asyncmr.base import errors, paths
from asyncmr.client.submitting import Submission
from asyncmr.coordinator.jobs import submission
from asyncmr.engines import driver
from asyncmr.jobs import bundle
from asyncmr.wire.api import JobFailed, JobStatus
from asyncmr.wire.options import Settings
from asyncmr.wire.protocol import Assignment, Launch
from asyncmr.wire.tasks import (
    File,
    JobSpec,
    Outcome,
    ReduceWork,
    Shipped,
    TaskFailure,
    TaskResult,
    Written,
)
from asyncmr.worker import shuffle
from asyncmr.worker.runner.attempts import Attempts
from asyncmr.worker.runner.files import external
from asyncmr.worker.runner.task import Task

# Spark has settings of its own for these.
_REFUSED = (
    "queue",
    "task_cpus",
    "task_memory",
    "task_timeout",
    "max_attempts",
    "replication",
    "task_gpus",
    "requirements",
)
_WORKER = "spark"
Frame = tuple[tuple[int, int, int], tuple[int, bytes]]  # By partition, map and position.
_attempts: dict[str, Attempts] = {}  # An executor's Python process loads each job once.


def run(
    job: Any, inputs: Any, output: str | None, options: dict[str, Any], master: str | None
) -> JobStatus:
    inputs, output = paths.mapped(_reachable, inputs), output and _reachable(output)
    try:
        import pyspark
    except ImportError:
        raise errors.InvalidRequest("--engine spark needs `pip install asyncmr[spark]`") from None
    if not output:
        raise errors.InvalidRequest("--engine spark needs an --output that all executors can reach")
    with _staged(job, inputs, output, options) as spec:
        conf = pyspark.SparkConf().setAppName(f"asyncmr {spec.id}")
        conf.set("spark.speculation", "false")  # A job may have opted out, and is not yet loaded.
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        with pyspark.SparkContext(master, conf=conf) as context:
            slots = max(2, context.defaultParallelism)
            ended = driver.run(spec, _WORKER, slots, _Stages(context).run)
    if ended.error:
        raise JobFailed(ended)
    return ended


def _reachable(path: Any) -> str:
    paths.refuse_resource(path, "Spark")
    return paths.as_local(path)


@contextmanager
def _staged(job: Any, inputs: Any, output: str, options: dict[str, Any]) -> Iterator[JobSpec]:
    """Copy the job's code and side files to the output's file system while the job runs."""
    given = asyncio.run(Submission.of(job, inputs, output, options))
    request = given.request
    _check(Settings.of(request))
    spec = JobSpec(submission.new_job_id(), request, output, [], [], time.time())
    # The code has a directory of its own, since the output is judged only once it is loaded.
    nonce = f"{output.rstrip('/')}-{secrets.token_hex(4)}"
    store = external.destination(JobSpec(f"{spec.id}-code", request, nonce, [], [], 0))
    store.prepare(False, [])
    try:
        staged = {}
        for path, source in given.uploads():
            with store.create("code", written := Written("", 0)) as file:
                shutil.copyfileobj(source, file)
            staged[path] = Shipped(os.path.basename(path), File(written.staged, written.size))
        spec.code = [staged[request.job]] if request.job in staged else []
        for reference in request.files or []:
            url, name = bundle.side_file_name(reference)
            top = len(os.path.dirname(reference)) + 1
            own = [
                Shipped(p[top:], s.file) for p, s in staged.items() if paths.is_within(p, reference)
            ]
            spec.side_files += own or [Shipped(name, File(paths.as_local(url), 0))]
        yield spec
    finally:
        store.discard()
        external.destination(spec).discard()


def _check(settings: Settings) -> None:
    for name in _REFUSED:
        if getattr(settings, name) != getattr(Settings(), name):
            raise errors.InvalidRequest(f"Spark cannot honour the option {name}; leave it out")


class _Stages:
    """Runs each stage of a job as a Spark job, and keeps a map stage's output for its reducers."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._mapped = context.emptyRDD()  # The last map stage's outcomes and frames.

    def run(self, work: list[Launch]) -> list[Outcome]:
        outcomes = self._perform(work)
        if isinstance(first := outcomes[0], TaskResult) and first.plan:
            for step in first.plan.steps:
                _check(step.settings)
        return outcomes

    def _perform(self, work: list[Launch]) -> list[Outcome]:
        from pyspark import StorageLevel

        if isinstance(work[0].work, ReduceWork):
            frames = self._mapped.filter(lambda item: isinstance(item, tuple))
            runs = frames.repartitionAndSortWithinPartitions(len(work), lambda key: key[0])
            outcomes = runs.mapPartitionsWithIndex(partial(_reduce, work)).collect()
            self._mapped.unpersist()
            self._mapped = self._context.emptyRDD()
            return list(outcomes)
        results = self._context.parallelize(work, len(work)).flatMap(_map)
        if work[0].partitions:
            self._mapped = results.persist(StorageLevel.DISK_ONLY)
        return list(results.filter(lambda item: not isinstance(item, tuple)).collect())


@contextmanager
def _task(launch: Launch) -> Iterator[Task]:
    """A task on an executor. Its directory is inside the executor's own, which Spark removes."""
    from pyspark import SparkFiles

    folder = Path(SparkFiles.getRootDirectory(), "jobs", launch.job.id).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    launch.attempt = f"{launch.attempt.rpartition('.')[0]}.{secrets.token_hex(4)}"  # Spark retries.
    try:
        with chdir(folder):
            yield Task(Assignment(launch, "", _WORKER, "", [], str(folder), "", 0))
    finally:
        for path in folder.glob(f"{launch.attempt}*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _run(task: Task, runs: list[shuffle.Segment]) -> Outcome:
    attempts = _attempts.setdefault(task.launch.job.id, Attempts())
    outcome = attempts.run(task, lambda _: runs)
    if isinstance(outcome, TaskFailure) and outcome.blame == "machine":
        raise OSError(outcome.message)  # Spark tries it elsewhere.
    return outcome


def _map(launch: Launch) -> Iterator[Outcome | Frame]:
    with _task(launch) as task:
        yield (outcome := _run(task, []))
        output = task.job_directory / (launch.attempt + shuffle.SUFFIX)
        for partition in range(launch.partitions if isinstance(outcome, TaskResult) else 0):
            frames = shuffle.read_partition(shuffle.find_partition(output, partition))
            for position, frame in enumerate(frames):
                yield (partition, launch.index, position), (0, frame)


def _reduce(work: list[Launch], index: int, frames: Iterable[Frame]) -> Iterator[Outcome]:
    with _task(work[index]) as task, tempfile.NamedTemporaryFile(dir=".") as spool:
        runs = []
        for _, run_frames in groupby(frames, lambda item: item[0][1]):
            start = spool.tell()
            shuffle.write_partition(spool, (frame for _, frame in run_frames))
            runs.append(shuffle.Segment(Path(spool.name), start, spool.tell() - start))
        spool.flush()
        yield _run(task, runs)
