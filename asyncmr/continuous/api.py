"""The bodies of the routes for checkpoints. Fields may be added, but never changed or removed."""

from msgspec import Struct


class Sample(Struct):
    """A running job's figures at one moment."""

    time: float
    lag: int | None
    watermark: float | None
    records_per_second: float
    late_records: int


class CheckpointSummary(Struct):
    name: str
    job: str  # The id of the job that runs, or that ran last.
    is_running: bool
    input: str
    output: str | None
    batches: int
    committed: float  # When it last changed.
    watermark: float | None


class CheckpointInfo(CheckpointSummary):
    """How far the continuous jobs of one name have come."""

    offsets: dict[int, int]  # The next of each partition. For files, how many have been read.
    greatest_times: dict[int, float]
    reducers: int
    state_size: int
    history: list[Sample]  # Of the last hour, while it runs.


class CheckpointList(Struct):
    checkpoints: list[CheckpointSummary]
    next: str | None = None
