"""Builds the status of a job and its tasks, as the API reports it."""

from collections.abc import Collection, Iterator
from heapq import nlargest
from operator import attrgetter
from posixpath import basename, splitext

from asyncmr.base import limits, paths
from asyncmr.base.units import format_size
from asyncmr.scheduler.core import CANCELLED
from asyncmr.scheduler.model import Job, Stage, Task, Worker
from asyncmr.scheduler.planning import loop_warnings
from asyncmr.wire.api import (
    HeavyKey,
    HeavyPartition,
    JobState,
    JobStatus,
    StageStatus,
    TaskList,
    TaskStatus,
)
from asyncmr.wire.tasks import TaskResult

_HEAVIEST = 5


def job_status(job: Job, workers: Collection[Worker]) -> JobStatus:
    maps = {"maps": 0, "data_local_maps": 0, "rack_local_maps": 0}
    most = limits.COUNTER_AMOUNT  # A job that passes it fails, and its status must still be stored.
    counters = {
        group: {name: max(-most, min(most, amount)) for name, amount in amounts.items()}
        for group, amounts in job.counters.items()
    }
    return JobStatus(
        id=job.id,
        name=name_of(job),
        state=state_of(job),
        error=job.error if job.ended else None,
        output=paths.without_passwords(job.spec.output),
        submitted=job.spec.submitted,
        started=job.started,
        ended=job.ended,
        stages=[_stage_status(stage) for stage in job.stages],
        counters=counters | {"job": maps | counters.get("job", {})},
        warnings=[*job.warnings, *loop_warnings(job)],
        waiting_for=None if job.ended else _waiting_for(job, workers),
        queue=job.queue,
        user=job.spec.user.name,
        heaviest_keys=nlargest(_HEAVIEST, _keys(job), key=attrgetter("records")),
        heaviest_partitions=nlargest(_HEAVIEST, _partitions(job), key=attrgetter("size")),
    )


def name_of(job: Job) -> str:
    plan, request = job.plan, job.spec.request
    return request.name or (plan.name if plan else splitext(basename(request.job or ""))[0])


def _reduced(job: Job) -> Iterator[tuple[Task, TaskResult]]:
    stages = (stage for stage in job.latest.values() if stage.sources)
    return ((task, task.commit.result) for s in stages for task in s.tasks if task.commit)


def _keys(job: Job) -> Iterator[HeavyKey]:
    for task, result in _reduced(job):
        is_combined = bool(job.plan and job.plan.steps[task.stage.spec.step].combines)
        for count, key in result.heaviest:
            yield HeavyKey(task.stage.index, key, count, is_combined)


def _partitions(job: Job) -> Iterator[HeavyPartition]:
    for task, result in _reduced(job):
        own = result.counters.get("job", {})
        records, size = own.get("reduce_input_records", 0), own.get("shuffle_bytes", 0)
        yield HeavyPartition(task.stage.index, task.index, records, size)


def state_of(job: Job) -> JobState:
    if job.ended is None:
        return "queued" if job.started is None else "running"
    if job.error:
        return "cancelled" if job.error == CANCELLED else "failed"
    return "succeeded"


def _waiting_for(job: Job, workers: Collection[Worker]) -> str | None:
    stage = job.open_stages()[0]
    if any(worker.could_run(stage) for worker in workers):
        return "a free slot" if stage.unfinished and not job.running else None
    if all(worker.draining for worker in workers):
        return "a worker to join"
    gpus = f", {stage.settings.task_gpus:g} GPUs" * bool(stage.gpu_thousandths)
    memory = format_size(stage.memory_bytes)
    return f"a worker that has {stage.cpus} slots{gpus} and {memory} of memory"


def _stage_status(stage: Stage) -> StageStatus:
    running: dict[Task, float] = {}
    for attempt in stage.job.running.values():
        if attempt.task.stage is stage:
            running[attempt.task] = max(running.get(attempt.task, 0), attempt.status.progress)
    tasks = len(stage.tasks)
    # A map whose output was lost after it had been read is not run again.
    is_past = stage is not stage.job.stages[-1] and not stage.job.error
    done = tasks if is_past and stage not in stage.job.open_stages() else tasks - stage.unfinished
    progress = (done + sum(running.values())) / tasks if tasks else 1.0
    return StageStatus(_name(stage), stage.spec.kind, tasks, done, len(running), progress)


def _name(stage: Stage) -> str:
    spec, plan = stage.spec, stage.job.plan
    if stage.is_light or not plan:
        return spec.kind
    step = plan.steps[spec.step]
    if len(plan.steps) == 1:
        return "exec" if step.copies else spec.kind
    return f"{step.settings.name} {spec.kind}" + (f", round {spec.round + 1}" if step.loop else "")


def task_list(job: Job) -> TaskList:
    return TaskList(list(task_statuses(job)))


def task_statuses(job: Job) -> Iterator[TaskStatus]:
    def status(task: Task) -> TaskStatus:
        stage = task.stage
        found = TaskStatus(stage.index, stage.spec.kind, task.index, "pending", task.history)
        if task.running:
            found.state = "running"
        elif task.commit:
            found.state = "succeeded"
        elif job.error:
            found.state = "stopped"
        return found

    return (status(task) for stage in job.stages for task in stage.tasks)
