"""What the scheduler asks of a runner, and what comes back.

The coordinator stores these for running jobs, so a new field needs a default.
"""

from typing import Literal

from msgspec import Struct

from asyncmr import paths
from asyncmr.api import Counters, JobRequest
from asyncmr.options import Settings

Splitting = Literal["anywhere", "scan", "never"]


class Block(Struct, frozen=True, array_like=True):
    id: str
    size: int


class File(Struct, omit_defaults=True):
    """A file as it was when the job began. Only files in the cluster have blocks."""

    path: str
    size: int
    blocks: list[Block] = []


class Slice(Struct, array_like=True):
    """The records of a file that start from byte `start` and before byte `end`."""

    path: str
    file_size: int
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


class Shipped(Struct):
    """A file that a runner needs on its own disk, under `name`."""

    name: str
    file: File


class JobSpec(Struct):
    id: str
    request: JobRequest
    output: str
    code: list[Shipped]
    side_files: list[Shipped]
    submitted: float

    @property
    def has_external_output(self) -> bool:
        return paths.is_external(self.output)


class StepPlan(Struct):
    settings: Settings
    shuffles: bool
    splitting: Splitting


class Plan(Struct):
    """What a worker learned by loading the job, which the coordinator never does."""

    steps: list[StepPlan]
    external_inputs: dict[str, list[File]]
    side_files: list[Shipped] = []  # Those that the class names; added by the coordinator.


class Written(Struct, omit_defaults=True):
    """An output file: blocks in the cluster, or a file staged beside an external output."""

    name: str
    size: int
    blocks: list[Block] = []
    staged: str = ""


class PlanWork(Struct, tag="plan"):
    pass


class SampleWork(Struct, tag="sample"):
    slices: list[Slice]
    partitions: int


class MapWork(Struct, tag="map"):
    slices: list[Slice]


class ReduceWork(Struct, tag="reduce"):
    pass


class PublishWork(Struct, tag="publish"):
    files: list[Written]
    overwrite: bool


class CleanupWork(Struct, tag="cleanup"):
    pass


Work = PlanWork | SampleWork | MapWork | ReduceWork | PublishWork | CleanupWork


class TaskResult(Struct, tag=True, omit_defaults=True):
    counters: Counters = {}
    files: list[Written] = []
    digest: int = 0  # Of a map's shuffle output.
    plan: Plan | None = None
    boundaries: list[bytes] = []
    warnings: list[str] = []
    shuffle_s: float | None = None


class TaskFailure(Struct, tag=True, omit_defaults=True):
    """`blame` picks the retry budget: `job` has none, since another try would fail alike."""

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


def attempt_id(job: str, stage: int, task: int, nonce: str) -> str:
    return f"{job}.{stage}.{task}.{nonce}"


def parse_attempt_id(attempt: str) -> tuple[str, int, int]:
    job, stage, task, _ = attempt.split(".")
    return job, int(stage), int(task)


def add_counters(total: Counters, more: Counters, sign: int = 1) -> None:
    for group, amounts in more.items():
        totals = total.setdefault(group, {})
        for name, amount in amounts.items():
            totals[name] = totals.get(name, 0) + sign * amount
