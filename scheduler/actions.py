"""What the scheduler asks its shell to do, in order.

The stores of one event are one transaction. No attempt of a stage may start before the stage is
durable, or a restarted coordinator could plan it differently and still adopt the attempt.
"""

from dataclasses import dataclass

from asyncmr.scheduler.model import Attempt, Commit, Job, Stage, Task


@dataclass(frozen=True)
class StoreStage:
    stage: Stage


@dataclass(frozen=True)
class StoreCommit:
    task: Task
    commit: Commit | None  # None revokes it.


@dataclass(frozen=True)
class Release:
    """The job no longer needs what this stage wrote for the next step."""

    stage: Stage


@dataclass(frozen=True)
class Start:
    attempt: Attempt


@dataclass(frozen=True)
class Stop:
    """Kill an attempt if it is running, and remove its shuffle output."""

    worker: str
    attempt: str


@dataclass(frozen=True)
class Finish:
    """The job has ended. Without an error, publish its output."""

    job: Job


Store = StoreStage | StoreCommit | Release
Action = Store | Start | Stop | Finish
