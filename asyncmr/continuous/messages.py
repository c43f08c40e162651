"""What the coordinator and a continuous job's tasks tell each other."""

from typing import Literal

from msgspec import Struct
from msgspec.msgpack import Decoder

from asyncmr.jobs.continuous import Rules

Kind = Literal["map-only", "running aggregate", "windows", "sessions", "keyed state", "timed state"]
Bounds = dict[int, tuple[int, int]]  # Where each partition of a topic starts and ends.
STATE_FOLDER = "_state/"  # Starts the names of the files of state among a reducer's output.
DELTA = "delta-"  # Starts the name of one that holds a batch's changes. Its number follows.


class Shape(Struct):
    """What a job must keep to go on from a checkpoint. An error names the field that differs."""

    kind: Kind
    aggregate: str | None
    window: float | None
    slide: float | None
    gap: float | None
    window_key: bool
    output_format: str | None


class ContinuousPlan(Struct):
    """What the planning task learned. Running jobs store this, so a new field needs a default."""

    rules: Rules
    shape: Shape
    follow: bool
    flush: bool
    reset: bool
    can_merge: bool  # Whether its format is known to allow parts to be joined.
    bounds: Bounds  # Of the partitions of a Kafka input.


class StateMark(Struct, array_like=True):
    """Identifies a reducer's state."""

    version: str = ""  # The attempt that changed it last.
    due: float | None = None  # None of its windows ends, and no key expires, before this.


class Batch(Struct, kw_only=True):
    """What every task of a batch is told."""

    number: int
    input_id: str
    file_versions: dict[str, str]  # Of the input files that are outside the cluster.
    closed_until: float  # The watermark before the batch, or minus infinity.
    # The rest is known once the maps have ended.
    watermark: float = float("-inf")
    is_flush: bool = False
    states: list[StateMark] = []


class Mapped(Struct, array_like=True):
    records: int
    greatest: dict[int, float]  # The greatest time in each partition.


class Reduced(Struct, array_like=True):
    state: StateMark
    kept: list[str] | None  # After a snapshot, the earlier files of state that it still has.
    last_end: float  # Of the windows that it closed.


class Stamp(Struct, frozen=True, array_like=True):
    """What a listing says of an input file."""

    size: int
    modified: float
    version: str  # Changes with the file's content.
    identity: str  # Stays when it is renamed. Empty where nothing does.


class Listing(Struct):
    files: dict[str, Stamp]
    unready: list[str] = []  # Files that are still being written.
    exists: bool = True  # Whether the input's directory does. In an object store, any match.


PLAN, BATCH = Decoder(ContinuousPlan), Decoder(Batch)
MAPPED, REDUCED = Decoder(Mapped), Decoder(Reduced)
LISTING, BOUNDS = Decoder(Listing), Decoder(Bounds)
