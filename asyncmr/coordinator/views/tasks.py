"""Picks what the page shows of a job's tasks, in one pass and without holding them all."""

from collections import Counter
from collections.abc import Iterator
from heapq import heappush, heappushpop
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, Struct

from asyncmr.wire.api import LIGHT_KINDS, AttemptStatus, Request, TaskStatus

Item = TypeVar("Item")
Offset = Annotated[int, Meta(ge=0, le=1 << 62)]
PAGE_TASKS = 25
PAGE_SETBACKS = 10
DRAWN_ATTEMPTS = 10_000
_STATE_RANKS = {"running": 0, "stopped": 1, "pending": 2, "succeeded": 3}


class TaskQuery(Request):
    stage: Offset | None = None
    state: Literal["pending", "running", "succeeded", "stopped", "setback"] | None = None
    least_s: Annotated[float, Meta(ge=0)] = 0
    order: Literal["state", "longest", "shortest", "latest", "number"] = "state"
    offset: Offset = 0
    setback_offset: Offset = 0


class Setback(Struct):
    """An attempt that failed or was lost."""

    attempt: AttemptStatus
    next: AttemptStatus | None  # The one that took its place.


class TimedTask(Struct):
    task: TaskStatus
    took_s: float | None


class Tasks(Struct):
    counts: dict[str, int]  # Of the job's attempts: all, failed, lost, speculative and drawable.
    matching: int
    tasks: list[TimedTask]
    setbacks: list[Setback]
    timeline: list[AttemptStatus]


class _Highest(Generic[Item]):
    """Keeps the items with the highest ranks. Of equal ones, it prefers the earlier."""

    def __init__(self, most: int) -> None:
        self.offered = 0
        self._most = most
        self._heap: list[tuple[tuple[float, ...], int, Item]] = []

    def offer(self, item: Item, *rank: float) -> None:
        self.offered += 1
        push = heappush if len(self._heap) < self._most else heappushpop
        push(self._heap, (rank, -self.offered, item))

    def items(self) -> list[Item]:
        return [item for *_, item in sorted(self._heap, reverse=True)]


def summarize(query: TaskQuery, now: float, tasks: Iterator[TaskStatus]) -> Tasks:
    listed = _Highest[TimedTask](query.offset + PAGE_TASKS)
    setbacks = _Highest[Setback](query.setback_offset + PAGE_SETBACKS)
    drawn = _Highest[AttemptStatus](DRAWN_ATTEMPTS)
    counts = Counter(all=0, failed=0, lost=0, speculative=0)
    for task in tasks:
        has_setback = False
        for attempt in task.attempts:
            counts["all"] += 1
            counts["speculative"] += attempt.speculative
            if attempt.lost or attempt.state == "failed":
                has_setback = True
                counts["lost" if attempt.lost else "failed"] += 1
                setbacks.offer(Setback(attempt, _successor(task, attempt)), attempt.started)
            if task.kind not in LIGHT_KINDS and query.stage in (None, task.stage):
                drawn.offer(attempt, attempt.started)
        has_state = has_setback if query.state == "setback" else query.state in (None, task.state)
        if has_state and query.stage in (None, task.stage):
            timed = TimedTask(task, _took_s(task, now))
            if (timed.took_s or 0) >= query.least_s:
                listed.offer(timed, *_rank(timed, query.order))
    return Tasks(
        {**counts, "drawable": drawn.offered},
        listed.offered,
        listed.items()[query.offset :],
        setbacks.items()[query.setback_offset :],
        drawn.items(),
    )


def _successor(task: TaskStatus, attempt: AttemptStatus) -> AttemptStatus | None:
    """The next attempt, or else an earlier one that outlived this speculative one."""
    later = task.attempts[task.attempts.index(attempt) + 1 :]
    alive = [a for a in task.attempts if a.state in ("running", "succeeded") and not a.lost]
    return next(iter(later or alive), None)


def _took_s(task: TaskStatus, now: float) -> float | None:
    """The time of the task's longest attempt."""
    return max((max(0.0, (a.ended or now) - a.started) for a in task.attempts), default=None)


def _rank(timed: TimedTask, order: str) -> tuple[float, ...]:
    task, took_s = timed.task, timed.took_s or 0
    match order:
        case "state":
            return -_STATE_RANKS[task.state], took_s
        case "longest":
            return (took_s,)
        case "shortest":
            return bool(task.attempts), -took_s
        case "latest":
            return (task.attempts[-1].started if task.attempts else 0,)
    return ()
