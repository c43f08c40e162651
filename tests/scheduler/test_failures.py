"""How failed attempts are counted, on the scheduler alone."""

from random import Random

import pytest

from asyncmr.scheduler.actions import Pause
from asyncmr.scheduler.core import MACHINE_FAILURES, Scheduler
from asyncmr.scheduler.model import Job, StageSpec, Worker
from asyncmr.wire.api import JobRequest
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import JobSpec, Plan, PollWork, StepPlan, TaskFailure, TaskResult


def join(scheduler, now, attempts=None):
    scheduler.worker_joined(Worker("w", "", 1, 100), attempts or {}, [], now)


def planned(plan):
    scheduler = Scheduler(lambda block: [], Random(0), {})
    job = Job(JobSpec("job", JobRequest(command=["true"]), "/out", [], [], 0), {})
    join(scheduler, 0)
    scheduler.take_up(job, [], {})
    scheduler.actions(0)
    scheduler.attempt_ended("w", *job.running, TaskResult(plan=plan), 0)
    return scheduler, job


def report_a_failure(scheduler, attempt, now):
    scheduler.attempt_ended("w", attempt, TaskFailure("machine", "unavailable", "no disk"), now)


def lose_the_worker(scheduler, attempt, now):
    join(scheduler, now)


@pytest.mark.parametrize("last_failure", [report_a_failure, lose_the_worker])
def test_a_continuous_job_outlives_any_failure_of_machines(last_failure):
    plan = Plan([StepPlan(Settings(), False, "never")], {}, continuous=b"a plan")
    scheduler, job = planned(plan)
    scheduler.add_stage(job, StageSpec("poll", [PollWork(0, 0)]))

    for now, fail in enumerate([report_a_failure] * (MACHINE_FAILURES - 1) + [last_failure]):
        scheduler.actions(now)
        fail(scheduler, *job.running, now)

    pause = next(action for action in scheduler.actions(now) if isinstance(action, Pause))
    assert pause.setback.message.startswith("poll task 0 failed 12 times, last on w")
    assert (job.error, job.ended, len(job.stages)) == (None, None, 1)


def test_a_failure_that_is_reported_again_after_a_reconnection_counts_once():
    scheduler, job = planned(Plan([StepPlan(Settings(), False, "never", copies=1)], {}))
    scheduler.actions(0)
    [attempt], stage = job.running, job.stages[-1]
    failure = TaskFailure("user", "task_error", "it raised")

    scheduler.attempt_ended("w", attempt, failure, 1)
    join(scheduler, 2, {attempt: stage.basis})
    scheduler.attempt_ended("w", attempt, failure, 2)

    assert stage.tasks[0].user_failures == 1
