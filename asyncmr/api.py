"""The bodies of the public REST routes. Fields may be added, but never changed or removed."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from asyncmr import limits
from asyncmr.errors import InvalidRequest
from asyncmr.options import Options

Counters = dict[str, dict[str, int]]
JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
AttemptState = Literal["running", "succeeded", "failed", "killed"]
WorkerState = Literal["live", "draining", "drained", "away", "dead"]
Locality = Literal["local", "rack", "remote"]
Replication = Annotated[int, Meta(ge=1, le=limits.REPLICATION)]
# Short tasks that take no slot, so that a job can start and end on a busy cluster.
LIGHT_KINDS = "plan", "publish", "cleanup"


class Request(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class ErrorInfo(Struct):
    code: str
    message: str


class ErrorBody(Struct):
    error: ErrorInfo


class Done(Struct):
    """The answer to a change that has nothing else to report."""

    path: str


class BlockStatus(Struct):
    id: str
    size: int
    workers: list[str]


class Entry(Struct):
    name: str
    type: Literal["file", "directory"]
    size: int
    modified: float
    replication: int


class FileStatus(Struct, tag="file"):
    path: str
    size: int
    modified: float
    replication: int
    block_size: int
    blocks: list[BlockStatus]

    @property
    def type(self) -> str:
        return "file"


class DirectoryStatus(Struct, tag="directory"):
    path: str
    modified: float
    entries: list[Entry]
    next: str | None = None  # Pass it as `after` for the next page.

    @property
    def type(self) -> str:
        return "directory"


class Usage(Struct):
    path: str
    files: int
    directories: int
    size: int
    replicated_size: int


class Matches(Struct):
    paths: list[str]


class Rename(Request):
    to: str


class SetReplication(Request):
    replication: Replication


class TrashEntry(Struct):
    id: int
    path: str
    type: Literal["file", "directory"]
    deleted: float
    expires: float


class TrashList(Struct):
    entries: list[TrashEntry]


class Restore(Request):
    to: str | None = None
    id: Annotated[int, Meta(ge=0, le=1 << 62)] | None = None


class Health(Struct):
    healthy: bool
    blocks: int
    missing_blocks: int
    under_replicated_blocks: int
    surplus_blocks: int
    unknown_blocks: int
    damaged_files: list[str]
    warnings: list[str]


class WorkerStatus(Struct):
    name: str
    url: str
    rack: str
    slots: int
    state: WorkerState
    busy_slots: int
    memory: int
    blocks: int
    used_bytes: int
    free_bytes: int
    avoided: bool
    warnings: list[str]


class ClusterStatus(Struct):
    id: str
    version: str
    workers: list[WorkerStatus]
    rebalancing: bool
    warnings: list[str]


class Drain(Request):
    draining: bool = True


class JobRequest(Options, kw_only=True):
    job: str | None = None
    input: str | list[str] = []
    output: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.job is None:
            raise InvalidRequest("give `job`: a path or a built-in's name")
        if not self.inputs():
            raise InvalidRequest("give at least one `input`")
        if self.output == "" or not all(self.inputs()):
            raise InvalidRequest("a path cannot be empty")

    def inputs(self) -> list[str]:
        return [self.input] if isinstance(self.input, str) else self.input


class StageStatus(Struct):
    name: str
    kind: str
    tasks: int
    done: int
    running: int
    progress: float

    @property
    def is_heavy(self) -> bool:
        return self.kind not in LIGHT_KINDS


class JobStatus(Struct, kw_only=True):
    id: str
    name: str
    state: JobState
    error: ErrorInfo | None
    output: str
    submitted: float
    started: float | None
    ended: float | None
    stages: list[StageStatus]
    counters: Counters
    warnings: list[str]
    waiting_for: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")


class JobList(Struct):
    jobs: list[JobStatus]
    next: str | None = None


class AttemptStatus(Struct, kw_only=True):
    id: str
    worker: str
    state: AttemptState
    started: float
    ended: float | None = None
    shuffled: float | None = None  # When a reducer had fetched its input.
    progress: float = 0.0
    locality: Locality | None = None
    speculative: bool = False
    message: str = ""  # Why it failed or was killed, or else its own last status line.


class TaskStatus(Struct):
    stage: int
    kind: str
    index: int
    state: Literal["pending", "running", "succeeded", "stopped"]
    attempts: list[AttemptStatus]


class TaskList(Struct):
    tasks: list[TaskStatus]
