"""What the scheduler asks its shell to do, in order.

The stores of one event are one transaction. No attempt of a stage may start before the stage is
durable, or a restarted coordinator could plan it differently and still adopt the attempt.
"""

from msgspec import Struct

from asyncmr.scheduler.model import Attempt, Commit, Job, Queued, Stage, Task


class StoreStage(Struct, frozen=True):
    stage: Stage


class StoreCommit(Struct, frozen=True):
    task: Task
    commit: Commit | None  # None revokes it.


class Release(Struct, frozen=True):
    """The job no longer needs what this stage wrote for the next step."""

    stage: Stage


class Start(Struct, frozen=True):
    attempt: Attempt


class Enqueue(Struct, frozen=True):
    """Have a worker start a task as soon as its attempt `after` has ended."""

    worker: str
    queued: Queued
    after: str


class Stop(Struct, frozen=True):
    """Kill an attempt if it is running, and remove its shuffle output."""

    worker: str
    attempt: str


class Finish(Struct, frozen=True):
    """The job has ended. Without an error, publish its output."""

    job: Job


Store = StoreStage | StoreCommit | Release
Action = Store | Start | Enqueue | Stop | Finish
