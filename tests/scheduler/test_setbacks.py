"""A task that machines fail too often costs a continuous job its batch, but does not end it."""

from random import Random

import pytest

from asyncmr.scheduler.actions import Pause
from asyncmr.scheduler.core import MACHINE_FAILURES, Scheduler
from asyncmr.scheduler.model import Job, StageSpec, Worker
from asyncmr.wire.api import JobRequest
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import JobSpec, Plan, PollWork, StepPlan, TaskFailure, TaskResult


def report_a_failure(scheduler, attempt, now):
    scheduler.attempt_ended("w", attempt, TaskFailure("machine", "unavailable", "no disk"), now)


def lose_the_worker(scheduler, attempt, now):
    scheduler.worker_joined(Worker("w", "", 1, 100), {}, [], now)


@pytest.mark.parametrize("last_failure", [report_a_failure, lose_the_worker])
def test_a_continuous_job_outlives_any_failure_of_machines(last_failure):
    scheduler = Scheduler(lambda block: [], Random(0), {})
    job = Job(JobSpec("job", JobRequest(command=["true"]), "/out", [], [], 0), {})
    scheduler.worker_joined(Worker("w", "", 1, 100), {}, [], 0)
    scheduler.take_up(job, [], {})
    scheduler.actions(0)
    plan = Plan([StepPlan(Settings(), False, "never")], {}, continuous=b"a plan")
    scheduler.attempt_ended("w", *job.running, TaskResult(plan=plan), 0)
    scheduler.add_stage(job, StageSpec("poll", [PollWork(0, 0)]))

    for now, fail in enumerate([report_a_failure] * (MACHINE_FAILURES - 1) + [last_failure]):
        scheduler.actions(now)
        fail(scheduler, *job.running, now)

    pause = next(action for action in scheduler.actions(now) if isinstance(action, Pause))
    assert pause.setback.code == "unavailable"
    assert (job.error, job.ended, len(job.stages)) == (None, None, 1)
