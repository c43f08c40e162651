"""The bodies of the public REST routes. Fields may be added, but never changed or removed."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from asyncmr.base import limits, paths
from asyncmr.base.errors import Error, InvalidRequest
from asyncmr.wire.options import DEFAULT_QUEUE, Options

Counters = dict[str, dict[str, int]]
JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
AttemptState = Literal["running", "succeeded", "failed", "killed"]
WorkerState = Literal["live", "draining", "drained", "away", "dead"]
Role = Literal["read", "write", "run", "admin"]  # Each includes those before it.
Locality = Literal["local", "rack", "remote"]
Replication = Annotated[int, Meta(ge=1, le=limits.REPLICATION)]
Seconds = Annotated[float, Meta(gt=0, le=limits.DURATION_S)]
ShellCommand = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]
InputName = Annotated[str, Meta(pattern="^[A-Za-z_][A-Za-z0-9_]*$")]
TOKEN_NAME = r"\A[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}\Z"
# Short tasks that take no slot, so that a job can start and end on a busy cluster.
LIGHT_KINDS = "plan", "poll", "publish", "cleanup"
# The counters of what a job sets aside in its rejects, and the word for each in a summary.
REJECT_COUNTERS = {"late_records": "late", "bad_records": "bad", "bad_files": "unreadable"}


class Request(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The base of request bodies, which refuse unknown fields."""


class ErrorInfo(Struct):
    code: str
    message: str


class ErrorBody(Struct):
    error: ErrorInfo


class Done(Struct):
    """The answer to a change that has nothing else to report."""

    path: str


class Uploaded(Done, omit_defaults=True):
    warnings: list[str] = []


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
    """A file, with its blocks and the workers that hold them."""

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
    """A directory, with one page of its entries."""

    path: str
    modified: float
    entries: list[Entry]
    next: str | None = None  # Pass it as `after` for the next page.

    @property
    def type(self) -> str:
        return "directory"


class Usage(Struct):
    """The totals for everything under a path. `replicated_size` counts every copy."""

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
    """The result of `fsck`: how many blocks have too few or too many copies."""

    healthy: bool
    blocks: int
    missing_blocks: int
    under_replicated_blocks: int
    surplus_blocks: int
    unknown_blocks: int
    damaged_files: list[str]  # One page of them.
    warnings: list[str]
    damaged_total: int = 0


class WorkerStatus(Struct):
    name: str
    url: str
    rack: str
    slots: int
    state: WorkerState
    busy_slots: int
    memory_bytes: int
    blocks: int
    used_bytes: int
    free_bytes: int
    avoided: bool
    warnings: list[str]
    gpus: int = 0
    busy_gpus: float = 0


class QueueStatus(Struct):
    name: str
    weight: float
    jobs: int
    busy_slots: int


class RoleStatus(Struct):
    role: Literal["active", "standby"]


class CoordinatorStatus(RoleStatus):
    url: str
    lag: int  # How many commits it is behind the active one.
    problem: str | None  # Why it could not take over.


class Failover(Request):
    to: str | None = None  # A standby's URL.


class ClusterStatus(Struct):
    id: str
    version: str
    workers: list[WorkerStatus]
    queues: list[QueueStatus]
    rebalancing: bool
    warnings: list[str]
    coordinators: list[CoordinatorStatus] = []  # Empty without etcd.
    free_bytes: int = 0  # Of the connected workers. A disk that they share counts once.


class Drain(Request):
    draining: bool = True


class JobRequest(Options, kw_only=True):
    """A submission: what to run, its inputs and output, and any options."""

    job: str | None = None
    mapper: ShellCommand | None = None
    combiner: ShellCommand | None = None
    reducer: ShellCommand | None = None
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    copies: Annotated[int, Meta(ge=1, le=limits.COPIES)] | None = None
    input: str | list[str] | dict[InputName, str | list[str]] = []
    output: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        streams = self.mapper or self.combiner or self.reducer
        if sum(map(bool, (self.job, streams, self.command))) != 1:
            raise InvalidRequest(
                "give one of `job` (a path or a built-in's name), `mapper` and `reducer` "
                "(shell commands), or `command`"
            )
        if self.copies and not self.command:
            raise InvalidRequest("`copies` goes with `command`")
        inputs = self.inputs()
        if not (inputs or self.command):
            raise InvalidRequest("give at least one `input`")
        if self.output == "" or not all(inputs):
            raise InvalidRequest("a path cannot be empty")

    def inputs(self) -> list[str]:
        return [pattern for _, pattern in self.named_inputs()]

    def named_inputs(self) -> list[tuple[str, str]]:
        named = self.input if isinstance(self.input, dict) else {"": self.input}
        return [(name, pattern) for name in named for pattern in paths.listed(named[name])]


class StageStatus(Struct):
    name: str
    kind: str
    tasks: int
    done: int
    running: int
    progress: float


class HeavyKey(Struct):
    """One of the keys for which a reducer received the most records."""

    stage: int
    key: str  # The key's `repr`. A very long one ends by saying how much is left out.
    records: int
    combined: bool = False  # Whether `records` counts what a combiner left.


class HeavyPartition(Struct):
    """One of the largest partitions that the reducers received."""

    stage: int
    partition: int
    records: int
    size: int


class JobStatus(Struct, kw_only=True):
    """A job's state, progress and counters."""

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
    queue: str = DEFAULT_QUEUE
    user: str = "admin"
    heaviest_keys: list[HeavyKey] = []
    heaviest_partitions: list[HeavyPartition] = []
    # The rest is for continuous jobs.
    checkpoint: str | None = None
    lag: int | None = None  # The records or files that have arrived, and are not yet committed.
    watermark: float | None = None
    watermark_held_by: str | None = None
    records_per_second: float | None = None
    rejects: str | None = None  # The directory of its bad and late records, once it has any.

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")


class JobFailed(Error):
    """A job failed or was cancelled. `status` is its last status."""

    code = "job_failed"
    http_status = 422

    def __init__(self, status: JobStatus) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        status = self.status
        reason = f": {status.error.message}" if status.error else ""
        return f"job {status.id} {status.state}{reason}"


class JobList(Struct):
    jobs: list[JobStatus]
    next: str | None = None


class Overview(Struct):
    """The summary that `GET /` returns as JSON."""

    cluster: ClusterStatus
    health: Health
    jobs: list[JobStatus]


class AttemptStatus(Struct, kw_only=True):
    """One try at running a task on a worker."""

    id: str
    worker: str
    state: AttemptState
    started: float
    ended: float | None = None
    shuffled: float | None = None  # When a reducer finished fetching its input.
    progress: float = 0.0
    locality: Locality | None = None
    speculative: bool = False
    message: str = ""  # Why it failed or was killed, or else its own last status line.
    lost: bool = False  # Its worker went away, or it succeeded and its output had to be made again.


class TaskStatus(Struct):
    stage: int
    kind: str
    index: int
    state: Literal["pending", "running", "succeeded", "stopped"]
    attempts: list[AttemptStatus]


class TaskList(Struct):
    tasks: list[TaskStatus]


class Dropped(Struct):
    """What has gone to the trash, such as a table, or the checkpoint or token that has gone."""

    name: str


class CreateToken(Request):
    name: Annotated[str, Meta(pattern=TOKEN_NAME)]
    role: Role
    paths: Annotated[list[str], Meta(max_length=limits.TOKEN_PATHS)] | None = None
    expires: Seconds | str | None = None  # Text is such as "90d".


class TokenInfo(Struct):
    name: str
    role: Role
    paths: list[str]
    created: float
    expires: float | None


class NewToken(TokenInfo):
    token: str


class TokenList(Struct):
    tokens: list[TokenInfo]
    next: str | None = None


class AuditEntry(Struct):
    id: int
    time: float
    user: str
    action: str
    targets: list[str]


class AuditPage(Struct):
    entries: list[AuditEntry]
    next: str | None = None
