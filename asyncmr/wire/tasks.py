"""The messages that describe a job, the work of its tasks, and their outcomes.

The coordinator stores these for running jobs, so a new field needs a default.
"""

from itertools import filterfalse
from typing import Literal

from msgspec import Struct, field

from asyncmr.base import paths
from asyncmr.wire.api import Counters, JobRequest
from asyncmr.wire.options import Settings
from asyncmr.wire.users import ADMIN, User

Splitting = Literal["anywhere", "scan", "never"]
Carry = Literal["input", "matching", "all"]
Condition = tuple[str, str, Literal["<", "<=", "==", "!=", ">=", ">"], float]


class Block(Struct, frozen=True, array_like=True):
    """A block's id and its size in bytes."""

    id: str
    size: int


class Header(Struct, frozen=True, array_like=True):
    """The bytes at the start of a CSV part that name its columns.

    Another part that was added to an output has no such bytes, but a digest of its schema.
    """

    size: int
    digest: str


class File(Struct, omit_defaults=True):
    """A file as it was when the job began. Only files in the cluster have blocks."""

    path: str
    size: int
    blocks: list[Block] = []
    input: str = ""  # The name of the input that it is read as.
    block_size: int = 0  # Of a full block. Each append leaves a shorter one.
    header: Header | None = None
    is_sequential: bool = False  # Its server can send it only from its start.
    # For a shard of a resource, such as a table's region: how to read the blocks as its records.
    layout: bytes = b""
    data: bytes = b""  # All of a small file that is kept in the metadata, and so has no blocks.

    def slice(self, start: int = 0, end: int | None = None) -> "Slice":
        end = self.size if end is None else end
        return Slice(self.path, self.size, start, end, self.input, self.layout)


class Slice(Struct, array_like=True):
    """The records of a file that start at or after byte `start` and before byte `end`."""

    path: str
    file_size: int
    start: int
    end: int
    input: str = ""
    layout: bytes = b""

    @property
    def size(self) -> int:
        return self.end - self.start


class Shipped(Struct):
    """A file that a runner needs on its own disk, under `name`."""

    name: str
    file: File


class Hidden(Struct):
    """The files and directories that an input left out, since their names start with _ or a dot."""

    count: int = 0
    example: str | None = None  # One that no job wrote, and so may be the user's data.

    @classmethod
    def of(cls, skipped: list[str]) -> "Hidden":
        return cls(len(skipped), next(filterfalse(paths.is_written_by_jobs, skipped), None))


class JobSpec(Struct):
    """A submitted job, with its output, code and side files resolved."""

    id: str
    request: JobRequest
    output: str
    code: list[Shipped]
    side_files: list[Shipped]
    submitted: float
    # The request's `params` as JSON, which has no limit on integers. msgpack stops at 64 bits.
    params: bytes = b"null"
    hidden: Hidden = field(default_factory=Hidden)  # Of the inputs in the cluster.
    output_layout: bytes = b""  # What tasks need to know of an output that is a resource.
    unmatched: str = ""  # The error for a pattern that matched nothing, unless it is continuous.
    retry: str = ""  # The job that was last submitted in place of this one.
    user: User = ADMIN

    @property
    def has_external_output(self) -> bool:
        return paths.is_external(self.output)

    def staged_files(self) -> list[File]:
        """The code and side files that were uploaded for this job alone."""
        files = (item.file for item in self.code + self.side_files)
        return [file for file in files if paths.is_within(file.path, paths.STAGING)]

    def shipped_blocks(self) -> set[str]:
        return {block.id for item in self.code + self.side_files for block in item.file.blocks}


class LoopPlan(Struct):
    """The steps from `first` to `last` repeat."""

    first: int
    last: int
    rounds: int
    until: Condition | None
    carry: Carry


class StepPlan(Struct):
    """What the scheduler needs to know about one step of a job."""

    settings: Settings
    shuffles: bool
    splitting: Splitting
    named_splitting: dict[str, Splitting] = {}
    divides_itself: bool = False  # A task of the step says what each map reads.
    copies: int = 0  # Of a program, which runs in place of the maps.
    loop: LoopPlan | None = None
    uses_arrow: bool = False
    combines: bool = False


class Plan(Struct):
    """What the planning task learned by loading the job, which the coordinator never does."""

    steps: list[StepPlan]
    external_inputs: dict[str, list[File]]
    side_files: list[Shipped] = []  # Those that the class names; added by the coordinator.
    name: str = ""
    continuous: bytes = b""  # The `ContinuousPlan` of a continuous job.
    earlier_part: File | None = None  # Of an output that the job adds to. New parts must fit it.
    lock: str = ""  # The job's own packages, each with the version that all workers must install.


class Written(Struct, omit_defaults=True):
    """An output file: blocks in the cluster, or the path of a file staged outside it.

    Files of the same name are joined when they are published.
    """

    name: str
    size: int
    blocks: list[Block] = []
    staged: str = ""
    header: Header | None = None
    schema: bytes = b""  # Of a table whose columns came from its rows. Only its format reads it.
    summary: bytes = b""  # What a resource needs to know of a file to take it in.
    data: bytes = b""  # As in `File`.

    def as_file(self, path: str = "") -> File:
        return File(path or self.name, self.size, self.blocks, header=self.header, data=self.data)


class PlanWork(Struct, tag="plan"):
    """Load the job and report its `Plan`."""


class ScanWork(Struct, tag="scan"):
    """Cut a file where records start, into slices of about `split_bytes`."""

    slices: list[Slice]
    split_bytes: int
    checks: bool = False  # Read each file through, and leave out those that cannot be read.


class DivideWork(Struct, tag="divide"):
    """Let a step that divides its own input choose what each map reads."""

    inputs: list[tuple[str, list[File]]]


class SampleWork(Struct, tag="sample"):
    """Sample the keys of these slices, to choose the boundaries between ordered partitions."""

    slices: list[Slice]
    partitions: int
    previous: list[Slice] = []
    schemas: list[bytes] = []


class OffsetRange(Struct, array_like=True):
    """The records of a partition from offset `start` up to `stop`."""

    partition: int
    start: int
    stop: int


class MapWork(Struct, tag="map"):
    slices: list[Slice]
    previous: list[Slice] = []  # What a loop carries over from its last round.
    ranges: list[OffsetRange] = []  # What a continuous job reads of a topic, in place of slices.
    schemas: list[bytes] = []  # Of the parts of the step before, if they differ.


class ReduceWork(Struct, tag="reduce"):
    previous: list[Slice] = []


class UnifyWork(Struct, tag="unify"):
    """Find one schema for the parts of an output that have several, or that had some before."""

    schemas: list[bytes]
    slices: list[Slice] = []  # The `earlier_part`.


class ConformWork(Struct, tag="conform"):
    """Write parts again, under their own names, with the schema of the whole output."""

    slices: list[Slice]
    names: list[str]
    schema: bytes


class PollWork(Struct, tag="poll"):
    """Look at an input outside the cluster, until it differs from the digest `known`."""

    known: int
    wait_s: float


class MergeWork(Struct, tag="merge"):
    """Write small parts of a continuous job's output again, as one."""

    slices: list[Slice]
    header: Header | None  # Which they all have.
    are_rejects: bool


class PublishWork(Struct, tag="publish"):
    """Move the staged files into an output that is outside the cluster."""

    files: list[Written]
    overwrite: bool
    is_first: bool = False  # The output had no part when the job began.


class CleanupWork(Struct, tag="cleanup"):
    """Remove what a job has staged outside the cluster."""


Work = (
    PlanWork
    | ScanWork
    | DivideWork
    | SampleWork
    | MapWork
    | ReduceWork
    | UnifyWork
    | ConformWork
    | PollWork
    | MergeWork
    | PublishWork
    | CleanupWork
)


class TaskResult(Struct, tag=True, omit_defaults=True):
    """The outcome of a successful attempt. Each kind of task fills in its own fields."""

    counters: Counters = {}
    files: list[Written] = []
    digest: int = 0  # Of a map's shuffle output, or of what a poll has found.
    plan: Plan | None = None
    slices: list[Slice] = []
    boundaries: list[bytes] = []
    schema: bytes = b""
    heaviest: list[tuple[int, str]] = []  # A reducer's largest groups: their sizes and keys.
    warnings: list[str] = []
    shuffle_s: float | None = None
    report: bytes = b""  # Of a continuous job's task. See `continuous/messages.py`.


class TaskFailure(Struct, tag=True, omit_defaults=True):
    """The outcome of a failed attempt.

    `blame` chooses the limit on retries that it counts against. With "job" there is no retry,
    because another attempt would fail in the same way.
    """

    blame: Literal["job", "user", "machine"]
    code: str
    message: str
    # Map outputs that a reducer found gone or damaged, or a worker that it could not reach.
    lost_outputs: list[str] = []
    unreachable: str | None = None


class Progress(Struct, tag=True):
    fraction: float
    message: str = ""


Outcome = TaskResult | TaskFailure


def by_name(files: list[Written]) -> dict[str, list[Written]]:
    found: dict[str, list[Written]] = {}
    for file in files:
        found.setdefault(file.name, []).append(file)
    return found


def attempt_id(job: str, stage: int, task: int, nonce: str) -> str:
    return f"{job}.{stage}.{task}.{nonce}"


def parse_attempt_id(attempt: str) -> tuple[str, int, int]:
    job, stage, task, _ = attempt.split(".")
    return job, int(stage), int(task)


def sizes_by_name(files: list[Written]) -> dict[str, int]:
    return {name: sum(piece.size for piece in pieces) for name, pieces in by_name(files).items()}


def add_counters(total: Counters, more: Counters, sign: int = 1) -> None:
    for group, amounts in more.items():
        totals = total.setdefault(group, {})
        for name, amount in amounts.items():
            totals[name] = totals.get(name, 0) + sign * amount
