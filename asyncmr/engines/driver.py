"""Takes one job through the real scheduler, for an engine that has no coordinator.

The scheduler sees the engine as a single worker, and hands it a whole stage at a time.
"""

import sys
import time
from collections.abc import Callable, Iterable
from random import Random

from asyncmr.base.errors import InvalidRequest
from asyncmr.coordinator.jobs import launches
from asyncmr.scheduler import model, status
from asyncmr.scheduler.actions import Start
from asyncmr.scheduler.core import Scheduler
from asyncmr.wire.api import JobStatus
from asyncmr.wire.protocol import Launch, Peer
from asyncmr.wire.tasks import JobSpec, Outcome, TaskFailure

RunStage = Callable[[list[Launch]], Iterable[Outcome]]
NEEDS_COORDINATOR = (
    "a Continuous job runs only on a cluster or with `asyncmr run`; "
    "here, give the job that is inside it, such as file.py:MyJob"
)


def run(spec: JobSpec, worker_name: str, slots: int, run_stage: RunStage) -> JobStatus:
    """`run_stage` gives the outcomes of a stage's tasks, in order. The first failure ends the job.

    The input is split, and the number of reducers is chosen, for `slots` tasks at a time.
    """
    job, scheduler = model.Job(spec, {}), Scheduler(lambda block: [], Random(), {})
    worker = model.Worker(worker_name, "", slots, 1 << 62)
    scheduler.worker_joined(worker, {}, [], time.time())
    scheduler.take_up(job, [], {})
    while job.ended is None:
        worker.slots = sys.maxsize  # So that every task of the stage starts at once.
        started = [a.attempt for a in scheduler.actions(time.time()) if isinstance(a, Start)]
        worker.slots = slots
        started.sort(key=lambda attempt: attempt.task.index)
        stage = [
            launches.launch_of(a.task, a.status.id, lambda _: [], lambda name: Peer(name, ""))
            for a in started
        ]
        for launch, outcome in zip(stage, run_stage(stage), strict=True):
            if isinstance(outcome, TaskFailure):
                outcome.blame = "job"  # Which the scheduler does not retry.
            scheduler.attempt_ended(worker_name, launch.attempt, outcome, time.time())
            if job.is_continuous:
                raise InvalidRequest(NEEDS_COORDINATOR)
            if job.error:  # Also when the task succeeded, but took the job over a limit.
                break
    return status.job_status(job, ())
