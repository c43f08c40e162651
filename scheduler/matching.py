"""Chooses a task for a worker that has room, preferring tasks whose input is near it."""

from collections.abc import Iterable
from functools import partial

from asyncmr.scheduler.model import Job, Stage, Task, Worker
from asyncmr.scheduler.pending import ANYWHERE, NOWHERE, on_host, on_rack
from asyncmr.wire.api import Locality

# How long a worker with no local task stays idle before it reads from its rack, then from afar.
RACK_WAIT_S = 0.3
REMOTE_WAIT_S = 0.6
SMALL_JOB_SLOT_S = 10.0


def locality(task: Task, worker: Worker) -> Locality | None:
    if not task.hosts:
        return None
    if worker.name in task.hosts:
        return "local"
    return "rack" if worker.rack in task.hosts.values() else "remote"


def choose(
    worker: Worker, jobs: Iterable[Job], workers: dict[str, Worker], now: float
) -> Task | None:
    """Return a task for this worker from the first job that has a suitable one."""
    is_reserved = False
    for job in jobs:
        is_reserved |= now < job.reserved_until
        for stage in job.open_stages():
            if not stage.pending or not worker.could_run(stage):
                continue
            if not worker.has_room_for(stage, now):
                # Reserve freed slots for a large task, or small ones would starve it.
                is_reserved |= not stage.is_light
                continue
            # A job that has barely run may use one reserved slot, which would otherwise be idle.
            is_small = not job.busy_slots and job.used_slot_s < SMALL_JOB_SLOT_S
            may_start = stage.is_light or is_small or not is_reserved
            if may_start and (task := _nearest(stage, worker, workers, now)):
                return task
    return None


def at_once(stage: Stage, worker: Worker, workers: dict[str, Worker], now: float) -> Task | None:
    """Choose a task for a slot that preemption frees, without waiting for locality."""
    allowed = partial(_is_allowed, worker, workers, now, False)
    first = stage.pending.first
    return first(on_host(worker.name), allowed) or first(ANYWHERE, allowed)


def local(stage: Stage, worker: Worker, workers: dict[str, Worker], now: float) -> Task | None:
    """Return a task whose input is on this worker, or one that is urgent or has no location."""
    allowed = partial(_is_allowed, worker, workers, now, True)
    first = stage.pending.first
    return first(on_host(worker.name), allowed) or first(NOWHERE, allowed)


def _nearest(stage: Stage, worker: Worker, workers: dict[str, Worker], now: float) -> Task | None:
    if task := local(stage, worker, workers, now):
        return task
    allowed = partial(_is_allowed, worker, workers, now, True)
    idle_s = now - stage.idle_since.setdefault(worker.name, now)
    for place, wait_s in (on_rack(worker.rack), RACK_WAIT_S), (ANYWHERE, REMOTE_WAIT_S):
        if idle_s >= wait_s and (task := stage.pending.first(place, allowed)):
            return task
    return None


def _is_allowed(
    worker: Worker, workers: dict[str, Worker], now: float, may_speculate: bool, task: Task
) -> bool:
    """Whether a task may run on this worker.

    A worker that is shunned, is being avoided or has failed this task gets it only if no other
    worker has a better record.
    """
    if task.running and any(a.worker is worker or not may_speculate for a in task.running):
        return False

    def marks(candidate: Worker) -> tuple[bool, bool, bool]:
        name = candidate.name
        return name in task.stage.job.shunned, candidate.avoided_until > now, name in task.failed_on

    own = marks(worker)
    others = (other for other in workers.values() if other.could_run(task.stage))
    return not any(own) or not any(marks(other) < own for other in others)
