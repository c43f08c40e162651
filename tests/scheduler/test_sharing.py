"""Queues, preemption and resource requests, on the scheduler alone."""

from random import Random

import pytest

from asyncmr.scheduler import fairness
from asyncmr.scheduler.core import Scheduler
from asyncmr.scheduler.model import Job, Worker
from asyncmr.wire.api import JobRequest
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import JobSpec, Plan, StepPlan, TaskResult


class Shared:
    def __init__(self, slots, memory_bytes=100, **weights):
        self.scheduler, self.now = Scheduler(lambda block: [], Random(0), weights), 1.0
        self.worker = Worker("w", "", slots, memory_bytes)
        self.scheduler.worker_joined(self.worker, {}, [], self.now)

    def submit(self, tasks=100, **settings):
        name = f"job{self.now}".replace(".", "-")
        job = Job(JobSpec(name, JobRequest(command=["true"]), "/out", [], [], self.now), {})
        self.scheduler.take_up(job, [], {})
        self.wait(0.1)
        step = StepPlan(Settings(speculative=False, **settings), False, "never", copies=tasks)
        self.finish(job, TaskResult(plan=Plan([step], {})))
        return job

    def finish(self, job, result=None):
        self.scheduler.attempt_ended("w", next(iter(job.running)), result or TaskResult(), self.now)
        self.scheduler.actions(self.now)

    def wait(self, seconds):
        for _ in range(round(seconds * 10)):
            self.now += 0.1
            self.scheduler.tick(self.now)
            self.scheduler.actions(self.now)
            assert self.worker.busy_slots <= self.worker.slots
            assert self.worker.busy_memory_bytes <= self.worker.memory_bytes


def test_queues_share_by_weight_and_their_jobs_evenly_and_then_it_is_calm():
    shared = Shared(slots=8, big=3, small=1)
    jobs = [shared.submit(queue=queue) for queue in ("small", "big", "big")]
    shared.wait(5)
    running = set(shared.worker.attempts)
    shared.wait(20)

    assert [job.busy_slots for job in jobs] == [2, 3, 3]
    assert set(shared.worker.attempts) == running


@pytest.mark.parametrize("slots", [1, 4])
def test_a_small_job_starts_soon_and_costs_the_long_one_no_tries(slots):
    shared = Shared(slots)
    long = shared.submit(max_attempts=1)
    small = shared.submit(tasks=1)
    shared.wait(1.5)

    assert (small.busy_slots, long.busy_slots) == (1, slots - 1)
    shared.wait(20)
    shared.finish(small)
    assert small.ended and long.busy_slots == slots
    assert not any(task.user_failures or task.machine_failures for task in long.stages[-1].tasks)


def test_a_task_is_not_preempted_for_ever():
    shared = Shared(slots=1)
    long = shared.submit(tasks=1)
    for _ in range(fairness.PREEMPTIONS):
        small = shared.submit(tasks=1)
        shared.wait(2)
        shared.finish(small)
    shared.submit(tasks=1)
    shared.wait(60)

    assert long.busy_slots == 1


def test_room_is_made_for_a_task_that_needs_several_cpus_or_much_memory():
    shared = Shared(slots=6)
    narrow = shared.submit(task_memory=15)
    wide = shared.submit(task_cpus=2, task_memory=50)
    shared.wait(5)

    assert (narrow.busy_slots, wide.busy_slots) == (3, 2)


def test_a_small_job_takes_a_slot_that_a_wide_task_cannot_use_yet():
    shared = Shared(slots=2)
    long = shared.submit(tasks=1)
    long.stages[-1].tasks[0].preemptions = fairness.PREEMPTIONS
    wide = shared.submit(task_cpus=2)
    small = shared.submit(tasks=1)
    shared.wait(1)

    assert (long.busy_slots, wide.busy_slots, small.busy_slots) == (1, 0, 1)
