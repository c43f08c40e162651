"""The scheduler's data model: jobs, stages, tasks, attempts and workers.

A job is a growing list of stages, a stage is a list of tasks, and an attempt is one run of a task
on one worker. A task's first attempt to succeed becomes its commit.
"""

from collections import Counter, deque
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec import Struct

from asyncmr.base import paths
from asyncmr.scheduler import devices
from asyncmr.scheduler.pending import PendingTasks
from asyncmr.wire.api import LIGHT_KINDS, AttemptStatus, Counters, ErrorInfo
from asyncmr.wire.block_index import BlockIndex
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import File, JobSpec, Plan, TaskResult, Work, Written

Kind = Literal[
    "plan",
    "poll",
    "scan",
    "sample",
    "map",
    "reduce",
    "unify",
    "conform",
    "merge",
    "publish",
    "cleanup",
]
# Light tasks, such as planning, take no slot but start only a few at a time.
# One that runs longer than this may be hung, so it no longer holds up the others.
LIGHT_S = 1.0
LIGHT_ATTEMPTS = 64  # Of one kind on one worker, since each is a process.


class StageSpec(Struct, omit_defaults=True):
    """A stage as it is stored. Nothing in it changes once it is planned."""

    kind: Kind
    works: list[Work]
    step: int = 0
    round: int = 0
    partitions: int = 0  # Of the shuffle output, if the tasks leave one.
    boundaries: list[bytes] | None = None
    sources: list[int] = []  # The stages whose shuffle output the tasks read.
    error: ErrorInfo | None = None  # Why a cleanup stage is there.
    totals: Counters = {}  # The job's counters so far, which its tasks can read.
    # The rest is for the stages of a continuous job, which are never stored.
    batch: bytes = b""
    nonce: int = 0  # Tells it from the stages that had its index before.
    is_light: bool = False
    hosts: list[str] = []  # For each task, the worker that has its state.


class Commit(Struct):
    """The successful attempt of a task whose result the job uses."""

    attempt: AttemptStatus
    result: TaskResult


@dataclass(eq=False, slots=True)
class Worker:
    """The scheduler's view of a worker: its capacity and its current load."""

    name: str
    rack: str
    slots: int
    memory_bytes: int
    draining: bool = False
    can_queue: bool = False  # Whether it takes tasks in advance; see `lookahead`.
    gpus: int = 0
    is_away: bool = False  # Its link has closed. It gets nothing new, but keeps what it has.
    busy_slots: int = 0
    busy_memory_bytes: int = 0
    attempts: dict[str, "Attempt"] = field(default_factory=dict)
    strikes: int = 0  # Tasks that failed here and then succeeded elsewhere.
    avoided_until: float = 0.0

    @property
    def busy_gpus(self) -> float:
        return sum(a.task.stage.gpu_thousandths for a in self.attempts.values()) / devices.WHOLE

    def could_run(self, stage: "Stage") -> bool:
        fits = stage.cpus <= self.slots and stage.memory_bytes <= self.memory_bytes
        fits &= stage.gpu_thousandths <= self.gpus * devices.WHOLE
        return fits and not (self.draining or self.is_away)

    def has_room_for(self, stage: "Stage", now: float) -> bool:
        if stage.is_light:
            light = [a for a in self.attempts.values() if a.task.stage.is_light]
            recent = sum(now - attempt.status.started < LIGHT_S for attempt in light)
            alike = sum(attempt.task.stage.spec.kind == stage.spec.kind for attempt in light)
            return recent < max(2, self.slots) and alike < max(LIGHT_ATTEMPTS, self.slots)
        return (
            self.busy_slots + stage.cpus <= self.slots
            and self.busy_memory_bytes + stage.memory_bytes <= self.memory_bytes
            and self.has_gpus_for(stage)
        )

    def has_gpus_for(self, stage: "Stage", without: Container["Attempt"] = ()) -> bool:
        held = (a.task.stage.gpu_thousandths for a in self.attempts.values() if a not in without)
        return not stage.gpu_thousandths or devices.fit(self.gpus, [*held, stage.gpu_thousandths])

    def count_load(self, stage: "Stage", sign: int) -> None:
        self.busy_slots += sign * stage.cpus
        self.busy_memory_bytes += sign * stage.memory_bytes


class Queued(NamedTuple):
    """A task that a worker has been sent in advance, and the id that its attempt will have."""

    task: "Task"
    attempt: str


@dataclass(eq=False, slots=True)
class Attempt:
    """One run of a task on one worker."""

    task: "Task"
    worker: Worker
    status: AttemptStatus
    queue: deque[Queued] = field(default_factory=deque)  # What its slot runs next.


@dataclass(eq=False, slots=True)
class Task:
    """One unit of a stage's work, with its attempts and its commit."""

    stage: "Stage"
    index: int
    work: Work
    size_bytes: int
    hosts: dict[str, str]  # The workers that hold its input, with their racks.
    history: list[AttemptStatus] = field(default_factory=list)
    running: list[Attempt] = field(default_factory=list)
    commit: Commit | None = None
    # The commit's shuffle output is out of reach. It counts again if its worker comes back.
    is_lost: bool = False
    user_failures: int = 0
    machine_failures: int = 0
    preemptions: int = 0
    failed_on: set[str] = field(default_factory=set)

    @property
    def is_done(self) -> bool:
        return self.commit is not None and not self.is_lost

    def has_failed(self, attempt: str) -> bool:
        return any(each.id == attempt and each.state == "failed" for each in self.history)

    def has_committed(self, attempt: str) -> bool:
        return self.commit is not None and self.commit.attempt.id == attempt


@dataclass(eq=False, slots=True)
class Stage:
    """A set of tasks that can run in parallel, such as the maps of one step."""

    job: "Job"
    index: int
    spec: StageSpec
    settings: Settings
    tasks: list[Task] = field(default_factory=list)
    pending: PendingTasks[Task] = field(default_factory=PendingTasks)
    unfinished: int = 0
    digest: int = 0  # Of all its commits.
    counters: Counters = field(default_factory=dict)
    held_by: dict[str, dict[Task, None]] = field(default_factory=dict)  # Outputs by worker.
    idle_since: dict[str, float] = field(default_factory=dict)  # Workers with nothing local.
    finished_bytes: int = 0
    finished_s: float = 0.0

    @property
    def is_light(self) -> bool:
        return self.spec.is_light or self.spec.kind in LIGHT_KINDS

    @property
    def cpus(self) -> int:
        return 0 if self.is_light else self.settings.task_cpus

    @property
    def memory_bytes(self) -> int:
        return 0 if self.is_light else self.settings.task_memory or 0

    @property
    def gpu_thousandths(self) -> int:
        return 0 if self.is_light else devices.thousandths(self.settings.task_gpus)

    @property
    def sources(self) -> list["Stage"]:
        return [self.job.stages[index] for index in self.spec.sources]

    @property
    def basis(self) -> int:
        """A digest of the map outputs that this stage reads. It changes if any of them does."""
        return sum((source.digest for source in self.sources), self.spec.nonce) % (1 << 64)

    def usual_s(self, task: Task) -> float:
        """Estimate a task's duration from the finished tasks, of which there must be one."""
        return self.finished_s / self.finished_bytes * task.size_bytes

    def results(self) -> list[TaskResult]:
        return [task.commit.result for task in self.tasks if task.commit]

    def parts(self) -> list[File]:
        """Return the files that this stage wrote, as input for the next step."""
        files = (file for result in self.results() for file in result.files)
        return [self.as_input(file) for file in files if file.name != paths.REJECTS]

    def as_input(self, file: Written) -> File:
        path = file.staged or f"{paths.SYSTEM}/{self.index}/{file.name}"
        return File(path, file.size, file.blocks)


@dataclass(eq=False, slots=True)
class Job:
    """A job that the scheduler is running, with the stages planned so far."""

    spec: JobSpec
    inputs: dict[str, list[File]]  # Those in the cluster, by the path or pattern that named them.
    stages: list[Stage] = field(default_factory=list)
    latest: dict[tuple[int, Kind], Stage] = field(default_factory=dict)  # Of each step.
    unspent: list[Stage] = field(default_factory=list)  # Stages whose output is still kept.
    block_indexes: dict[str, BlockIndex] = field(default_factory=dict)  # By the file's path.
    running: dict[str, Attempt] = field(default_factory=dict)
    busy_slots: int = 0
    used_slot_s: float = 0.0
    starved_since: float | None = None
    reserved_until: float = 0.0  # Until then it is about to get a stage, and keeps its claim.
    counters: Counters = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)
    started: float | None = None
    ended: float | None = None
    error: ErrorInfo | None = None
    # Workers whose map outputs other workers could not fetch, and how often.
    unreachable: Counter[str] = field(default_factory=Counter)
    shunned: set[str] = field(default_factory=set)

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def plan(self) -> Plan | None:
        commit = self.stages[0].tasks[0].commit if self.stages else None
        return commit.result.plan if commit else None

    @property
    def is_continuous(self) -> bool:
        """Its stages come from the scheduler's caller, and are dropped after each batch."""
        return bool((plan := self.plan) and plan.continuous)

    @property
    def queue(self) -> str:
        return self.stages[-1].settings.queue

    def open_stages(self) -> list[Stage]:
        """Return the stages whose tasks may start: the last, or its sources if they lost output."""
        last = self.stages[-1]
        lost = [source for source in last.sources if source.unfinished]
        return lost if lost and last.unfinished else [last]
