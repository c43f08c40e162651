"""Starts and stops the loops of continuous jobs, and reports on them and their checkpoints."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import asdict, replace

from asyncmr.base import paths
from asyncmr.continuous import checkpoints, watermarks
from asyncmr.continuous.api import CheckpointInfo, CheckpointList, CheckpointSummary, Sample
from asyncmr.continuous.checkpoints import Checkpoint
from asyncmr.continuous.messages import PLAN
from asyncmr.coordinator.continuous import claims
from asyncmr.coordinator.continuous.commits import Stores
from asyncmr.coordinator.continuous.driver import Driver
from asyncmr.coordinator.continuous.run import Run
from asyncmr.coordinator.jobs import job_store, submission
from asyncmr.coordinator.users import reach
from asyncmr.scheduler.core import Scheduler
from asyncmr.scheduler.model import Attempt, Job
from asyncmr.storage.metadata import block_references
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.api import JobStatus
from asyncmr.wire.tasks import File, Plan
from asyncmr.wire.users import User

_STARTING_S = 10.0
_OWN_COUNTERS = "maps", "data_local_maps", "rack_local_maps", "batches", "late_records"


class ContinuousJobs:
    def __init__(self, stores: Stores, scheduler: Scheduler, act: Callable[[], None]) -> None:
        self.runs: dict[str, Run] = {}  # By the job's id, until its end is durable.
        self._stores = stores
        self._scheduler = scheduler
        self._act = act

    async def complete_plan(self, job: Job, plan: Plan) -> Plan:
        """As `submission.complete_plan`. This also claims the checkpoint, and makes the output."""
        own, settings = PLAN.decode(plan.continuous), plan.steps[0].settings
        stores, slots = self._stores, self._scheduler.slots()

        if topic := paths.resource_of(job.spec.request.inputs()[0]):
            _, found = await stores.topics.access(topic.name).open_with_bounds()
            own.bounds = {partition: (each.start, each.end) for partition, each in found.items()}

        def complete(tx: Transaction) -> Plan:
            job_store.check_needs_plan(tx, job.id)
            claims.claim(tx, job.spec, own, settings, stores.kinds, slots)
            # Its inputs were held as an ordinary job's, before anyone knew what it was.
            block_references.hold_only(tx, job.id, job.spec.shipped_blocks())
            return submission.with_side_files(tx, job.spec, plan)

        if settings.overwrite and (output := paths.resource_of(job.spec.output)):
            return await stores.kinds[output.kind].change_paused(output.name, complete)
        return await stores.database.write(complete)

    def start(self, job: Job, copies: int) -> Run:
        """Does nothing for a job whose loop has been started."""
        if job.id not in self.runs:
            job.started = job.started or job.stages[0].tasks[0].history[-1].started
            self.runs[job.id] = Run(Driver(job, self._scheduler, self._act), self._stores, copies)
        return self.runs[job.id]

    def touched(self, changes: dict[str, bool]) -> None:
        for run in self.runs.values():
            run.touched(changes)

    async def until_started(self, job: Job) -> None:
        """Wait a while for the job's first look at its input, which settles where it starts."""
        if run := self.runs.get(job.id):
            await run.changed.until(lambda: run.source or job.ended, _STARTING_S)

    async def stop(self, job: Job) -> None:
        if run := self.runs.get(job.id):
            await run.stop()
            run.changed.notify()

    async def state_for(self, attempt: Attempt) -> list[File]:
        run = self.runs[attempt.task.stage.job.id]
        read = self._stores.database.read
        found = await read(checkpoints.state_files, run.plan.rules.name, attempt.task.index)
        run.driver.may_read(files := list(found.values()))
        return files

    async def figures(self, job: Job) -> Callable[[JobStatus], JobStatus]:
        """Return a function that adds a continuous job's figures to its status."""
        if not (run := self.runs.get(job.id)):
            return lambda status: status
        lag = await run.lag()
        name, read = run.plan.rules.name, self._stores.database.read
        return partial(_with_figures, run, run.checkpoint or await read(checkpoints.get, name), lag)

    async def samples(self) -> dict[str, Sample]:
        """The present figures of each running job, by its checkpoint's name."""
        runs = [run for run in self.runs.values() if run.checkpoint]
        found = await asyncio.gather(*map(_sample, runs))
        return {run.plan.rules.name: sample for run, sample in zip(runs, found, strict=True)}

    async def record_samples(self) -> None:
        found = await self.samples()
        for run in self.runs.values():
            if sample := found.get(run.plan.rules.name):
                run.gauges.history.append(sample)

    async def page(self, user: User, after: str, limit: int) -> CheckpointList:
        def read(tx: Transaction) -> list[CheckpointSummary]:
            listed = checkpoints.page(tx, after, -1 if user.paths else limit + 1)
            return [_summary(tx, each) for each in listed if reach.sees_checkpoint(user, each)]

        found = await self._stores.database.read(read)
        return CheckpointList(found[:limit], found[limit - 1].name if len(found) > limit else None)

    async def info(self, name: str) -> CheckpointInfo:
        info = await self._stores.database.read(_info, name)
        return (
            replace(info, history=list(run.gauges.history))
            if (run := self.runs.get(info.job))
            else info
        )

    async def close(self) -> None:
        for run in self.runs.values():
            await run.close()


async def _sample(run: Run) -> Sample:
    lag, rate = await run.lag(), run.gauges.records_per_second()
    assert run.checkpoint
    late = run.checkpoint.counters.get("job", {}).get("late_records", 0)
    return Sample(time.time(), lag, run.checkpoint.watermark, rate, late)


def _with_figures(
    run: Run, checkpoint: Checkpoint, lag: int | None, status: JobStatus
) -> JobStatus:
    own = dict.fromkeys(_OWN_COUNTERS, 0) | checkpoint.counters.get("job", {})
    status.counters = checkpoint.counters | {"job": own}
    status.checkpoint, status.lag, status.watermark = checkpoint.name, lag, checkpoint.watermark
    status.rejects = checkpoint.rejects if checkpoint.has_rejects else None
    status.records_per_second = run.gauges.records_per_second()
    status.heaviest_partitions = []
    if not status.has_ended:
        status.waiting_for = f"an end to: {run.trouble}" if run.trouble else status.waiting_for
        if run.source and not run.source.exists:
            status.waiting_for = f"its input {paths.display(checkpoint.input)} to exist"
        status.watermark_held_by = _holder(run, checkpoint)
    return status


def _holder(run: Run, checkpoint: Checkpoint) -> str | None:
    rules, now = run.plan.rules, time.time()
    if not (rules.has_time and checkpoint.heard):
        return None
    if run.holds_watermark:
        return "the files that were there at the start, until all have been read"
    partition = watermarks.slowest(checkpoint, run.unread, rules, now)
    is_topic = paths.resource_of(checkpoint.input) or paths.is_kafka(checkpoint.input)
    name = f"partition {partition}" if is_topic else "the directory (partition 0)"
    greatest, silent_s = checkpoint.greatest.get(partition), now - checkpoint.heard[partition]
    time_note = (
        "which has had no record" if greatest is None else f"whose greatest time is {greatest}"
    )
    return f"{name}, {time_note}" + (f"; silent for {silent_s:.0f} s" if silent_s >= 1 else "")


def _summary(tx: Transaction, checkpoint: Checkpoint) -> CheckpointSummary:
    return CheckpointSummary(
        name=checkpoint.name,
        job=checkpoint.job,
        is_running=checkpoints.is_running(tx, checkpoint),
        input=paths.without_passwords(checkpoint.input),
        output=checkpoint.output or None,
        batches=checkpoint.batches,
        committed=checkpoint.committed,
        watermark=checkpoint.watermark,
    )


def _info(tx: Transaction, name: str) -> CheckpointInfo:
    checkpoint = checkpoints.get(tx, name)
    states = (checkpoints.state_files(tx, name, index) for index in range(len(checkpoint.states)))
    return CheckpointInfo(
        **asdict(_summary(tx, checkpoint)),
        offsets=checkpoint.offsets,
        greatest_times=checkpoint.greatest,
        reducers=len(checkpoint.states),
        state_size=sum(file.size for files in states for file in files.values()),
        history=[],
    )
