"""Sends a slot its next tasks in advance, when tasks are so short that messaging would dominate.

A task that is queued behind an attempt takes no room and has no attempt yet. The worker starts it
when the one before it ends, and the scheduler opens its attempt when it hears of that end. A task
that is taken back may just have started, so only tasks that may run twice are queued.
"""

from collections.abc import Collection, Iterator
from itertools import chain

from asyncmr.scheduler import matching
from asyncmr.scheduler.model import Attempt, Job, Task, Worker

QUEUE_S = 0.1  # How much work a slot is given in advance.
QUEUE_TASKS = 32
OVERDUE_S = 0.25  # An attempt that has run this long is not short after all, and loses its queue.


def tasks_to_queue(
    attempt: Attempt, jobs: Collection[Job], workers: dict[str, Worker], now: float
) -> Iterator[Task]:
    """Yield the tasks to queue behind a running attempt.

    The caller must take each task out of the pending ones before it asks for the next.
    """
    stage, worker = attempt.task.stage, attempt.worker
    is_short = stage.finished_bytes and stage.usual_s(attempt.task) < QUEUE_S / 4
    if not (is_short and stage.spec.kind == "map" and stage.settings.speculative):
        return
    others = chain.from_iterable(job.open_stages() for job in jobs if job is not stage.job)
    is_alone = stage is stage.job.stages[-1] and not any(other.pending for other in others)
    if not (is_alone and worker.could_run(stage)) or is_overdue(attempt, now):
        return
    # Near the stage's end, tasks are left to whichever slot is free first.
    most = min(QUEUE_TASKS, len(stage.pending) // (2 * len(stage.job.running)))
    queued_s = sum(stage.usual_s(queued.task) for queued in attempt.queue)
    while len(attempt.queue) < most and (task := matching.local(stage, worker, workers, now)):
        queued_s += stage.usual_s(task)
        if queued_s > QUEUE_S or task.history:
            return
        yield task


def is_overdue(attempt: Attempt, now: float) -> bool:
    return now - attempt.status.started > OVERDUE_S
