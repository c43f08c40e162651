"""The actions that the scheduler asks its caller to carry out, in order.

The `Store` actions of one event form one transaction. No attempt of a stage may start before the
stage is durable, or a restarted coordinator could plan it differently and still adopt the attempt.
"""

from msgspec import Struct

from asyncmr.scheduler.model import Attempt, Commit, Job, Queued, Stage, Task
from asyncmr.wire.api import AttemptStatus, ErrorInfo


class StoreStage(Struct, frozen=True):
    """Store a newly planned stage."""

    stage: Stage


class StoreCommit(Struct, frozen=True):
    """Store a task's commit, or remove it."""

    task: Task
    commit: Commit | None  # None revokes it.


class StoreAttempt(Struct, frozen=True):
    """Store an attempt that has ended and is not its task's commit, so that it stays listed."""

    task: Task
    status: AttemptStatus


class Release(Struct, frozen=True):
    """Release the blocks that this stage wrote for the next step, which are no longer needed."""

    stage: Stage


class Start(Struct, frozen=True):
    """Start an attempt on its worker."""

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


class Pause(Struct, frozen=True):
    """A continuous job's last stage is complete, or its batch has been dropped for a `setback`."""

    job: Job
    setback: ErrorInfo | None = None


class Finish(Struct, frozen=True):
    """The job has ended. Without an error, publish its output."""

    job: Job


Store = StoreStage | StoreCommit | StoreAttempt | Release
Action = Store | Start | Enqueue | Stop | Pause | Finish
