"""Short tasks are sent to a slot before it is free."""

from random import Random

import pytest

import asyncmr
from asyncmr.scheduler import lookahead
from asyncmr.scheduler.actions import Enqueue, Start, Stop
from asyncmr.scheduler.core import Scheduler
from asyncmr.scheduler.model import Job, Worker
from asyncmr.wire.api import JobRequest
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import JobSpec, Plan, StepPlan, TaskResult
from support.gates import wait_at
from support.waiting import until


class OneSlot:
    def __init__(self):
        self.scheduler, self.now = Scheduler(lambda block: [], Random(0), {}), 1.0
        self.join({})

    def join(self, attempts):
        self.worker = Worker("w", "", 1, 100, can_queue=True)
        self.scheduler.worker_joined(self.worker, attempts, [], self.now)

    def submit(self, name="job", **settings):
        job = Job(JobSpec(name, JobRequest(command=["true"]), "/out", [], [], self.now), {})
        self.scheduler.take_up(job, [], {})
        self.actions()
        step = StepPlan(Settings(**settings), False, "never", copies=200)
        self.finish(job, 0, TaskResult(plan=Plan([step], {})))
        return job

    def finish(self, job, after_s=0.001, result=None):
        self.now += after_s
        self.scheduler.attempt_ended("w", next(iter(job.running)), result or TaskResult(), self.now)
        return self.actions()

    def actions(self):
        found = self.scheduler.actions(self.now)
        return [action for action in found if isinstance(action, Start | Enqueue | Stop)]


def names(actions):
    return [action.queued.attempt for action in actions if isinstance(action, Enqueue)]


def test_queued_tasks_take_no_room_and_run_in_their_order():
    slot = OneSlot()
    job = slot.submit()
    start, *queued = slot.finish(job)

    assert len(queued) == lookahead.QUEUE_TASKS
    assert [each.after for each in queued] == [start.attempt.status.id, *names(queued[:-1])]
    for name in names(queued):
        assert not any(isinstance(action, Start) for action in slot.finish(job))
        assert (list(job.running), slot.worker.busy_slots) == ([name], 1)
    while job.running:
        slot.finish(job)
    assert [len(task.history) for task in job.stages[1].tasks] == [1] * 200


@pytest.mark.parametrize(("task_s", "settings"), [(0.1, {}), (0.001, {"speculative": False})])
def test_long_tasks_and_those_that_must_not_run_twice_are_not_queued(task_s, settings):
    slot = OneSlot()

    assert list(map(type, slot.finish(slot.submit(**settings), task_s))) == [Start]


def test_another_job_gets_the_slot_once_the_queue_is_empty():
    slot = OneSlot()
    first = slot.submit()
    slot.finish(first)
    second = slot.submit("second")
    for _ in range(lookahead.QUEUE_TASKS + 1):
        slot.finish(first)

    assert (first.busy_slots, second.busy_slots) == (0, 1)


def test_a_queue_behind_a_task_that_turns_out_long_is_taken_back():
    slot = OneSlot()
    job = slot.submit()
    queued = names(slot.finish(job))
    slot.scheduler.tick(slot.now + 1)

    assert slot.actions() == [Stop("w", name) for name in reversed(queued)]
    assert len(job.stages[1].pending) == 198


def test_a_worker_that_joins_again_keeps_what_it_has_started_from_its_queue():
    slot = OneSlot()
    job = slot.submit()
    start, *queued = slot.finish(job)
    started = [start.attempt.status.id, names(queued)[0]]

    slot.join(dict.fromkeys(started, 0))

    assert list(job.running) == started
    assert not any(isinstance(action, Stop) for action in slot.actions())


def test_a_slot_gets_one_queue_however_many_attempts_ended_while_its_worker_was_away():
    slot = OneSlot()
    job = slot.submit()
    start, *queued = slot.finish(job)
    ended = [start.attempt.status.id, *names(queued)[:2]]

    slot.join(dict.fromkeys(ended, 0))
    assert slot.actions() + slot.finish(job) + slot.finish(job) == []
    start, *queued = slot.finish(job)

    assert [each.after for each in queued] == [start.attempt.status.id, *names(queued[:-1])]


def test_on_a_cluster_a_stuck_or_failing_task_holds_up_no_other(client, home, gate):
    port = gate.port

    class Copy(asyncmr.Job):
        def map(self, offset, line):
            if line == "300":
                wait_at(port, self)
            if line == "400" and wait_at(port, self) == "fail":
                raise ValueError("once")
            yield "sum", int(line)

        reduce = asyncmr.aggregate.sum

    client.write(f"{home}/f", "".join(f"{number:03}\n" for number in range(500)))
    job = client.submit(Copy, home, f"{home}/out", split_size=4, reducers=1)
    stuck = []
    while (arrival := gate.next()).task != 400:
        stuck.append(arrival)
    arrival.release("fail")
    until(lambda: job.status().counters["job"]["maps"] >= 498)
    gate.open()
    for arrival in stuck:
        arrival.release()
    job.wait()

    assert client.read(f"{home}/out") == b"sum\t%d\n" % sum(range(500))
