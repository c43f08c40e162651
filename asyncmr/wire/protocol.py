"""Messages between the coordinator, workers and runners. None of them is public or stored."""

from msgspec import Struct

from asyncmr.wire.api import Counters, ErrorInfo
from asyncmr.wire.options import Settings
from asyncmr.wire.replica_report import Report
from asyncmr.wire.tasks import Block, File, JobSpec, Outcome, Progress, Work

VERSION = 2
VERSION_HEADER = "Asyncmr-Protocol"
OTHER_PROTOCOL = "other_protocol"  # The code of the error for a client of another version.
CHECKSUM_HEADER = "Asyncmr-Checksum"
IDENTITY_HEADER = "Asyncmr-Identity"
ROLE_HEADER, CLUSTER_HEADER = "Asyncmr-Role", "Asyncmr-Cluster"  # Of a coordinator's /healthz.
JOIN_HEADER = "Asyncmr-Join"  # What a stream of joined files has ended in so far.
DIRECT_BYTES = 4 << 20  # From this size, a client moves blocks itself if it can.
SMALL_BYTES = 64 << 10  # Files and blocks up to this size are moved and synced in batches.
BATCH_BYTES = 1 << 20  # A batch is closed once it has this much.
BATCH_FILES = 256
BATCH_BODY_BYTES = 8 << 20  # Two batches that were merged, with their names, stay far below this.


class Peer(Struct, frozen=True, array_like=True):
    name: str
    url: str


class Located(Struct, array_like=True):
    """A block, where it starts in its file, and the live workers that hold it."""

    offset: int
    block: Block
    peers: list[Peer]


class Span(Struct, array_like=True):
    """A file from byte `start` to its end."""

    file: File
    start: int = 0

    @property
    def size(self) -> int:
        return self.file.size - self.start


class Checksum(Struct, frozen=True, array_like=True):
    """Of a whole file."""

    size: int
    xxh3: int


class SmallBlock(Struct, array_like=True):
    """A whole block of at most `SMALL_BYTES`, with the checksum of its only chunk."""

    id: str
    data: bytes
    checksum: int

    @property
    def wire_bytes(self) -> int:
        return len(self.data) + 64


class MapOutputs(Struct, array_like=True):
    """The map outputs on one worker, each after its place in the merge order."""

    peer: Peer
    attempts: list[tuple[int, str]]


class Generation(Struct, frozen=True, array_like=True):
    """A point in the history of the metadata: a run of a coordinator, and all commits so far."""

    run: str
    commits: int


class Heartbeat(Struct, tag=True):
    free_bytes: int
    capacity_bytes: int
    leftovers: list[str]  # Stalled partial writes, damaged replicas and open log segments.
    progress: dict[str, Progress]
    warnings: list[str]
    free_by_file_system: dict[str, int] = {}  # Workers that share one give it the same name.


class Hello(Struct):
    name: str
    url: str
    rack: str
    slots: int
    memory_bytes: int
    identity: str  # Of this process. A restart, or a copy of its directory, has another.
    disks: list[str]
    cluster: str | None
    generation: Generation | None
    replicas: Report
    attempts: dict[str, int]  # Running or unacknowledged, each with its `Launch.basis`.
    map_outputs: list[str]
    heartbeat: Heartbeat
    gpus: int = 0


class Replicas(Struct, tag=True):
    stored: list[str] = []
    gone: list[str] = []


class AttemptEnded(Struct, tag=True):
    attempt: str
    outcome: Outcome


FromWorker = Heartbeat | Replicas | AttemptEnded


class Welcome(Struct, tag=True):
    cluster: str
    generation: Generation | None
    worker_timeout_s: float
    keep_logs_s: float
    jobs: list[str]


class Refusal(Struct, tag=True):
    error: ErrorInfo


class Pulse(Struct, tag=True):
    generation: Generation | None


class Launch(Struct, tag=True, kw_only=True):
    attempt: str
    job: JobSpec
    work: Work
    index: int
    settings: Settings
    basis: int  # Tells apart attempts that were given different map outputs.
    after: str | None = None  # An attempt whose end this one waits for, since it takes its slot.
    step: int = 0
    round: int = 0
    is_last_step: bool = True
    totals: Counters = {}
    tasks: int = 1
    reducers: int = 0
    partitions: int = 0  # Of the shuffle output that this task leaves.
    boundaries: list[bytes] | None = None
    map_outputs: list[MapOutputs] = []
    blocks: dict[str, list[Located]] = {}
    is_continuous: bool = False
    batch: bytes = b""  # The `Batch` that a continuous job's task belongs to.
    lock: str = ""  # As in `Plan`.
    gpu_thousandths: int = 0
    uses_arrow: bool = False


class Kill(Struct, tag=True):
    """Stop an attempt, and remove whatever it left."""

    attempt: str


class Acknowledge(Struct, tag=True):
    attempts: list[str]


class EndJob(Struct, tag=True):
    job: str


class Delete(Struct, tag=True):
    names: list[str]


class Seal(Struct, tag=True):
    """Turn a log segment's first `size` bytes into a replica of the block with the same id."""

    segment: str
    size: int


class StartShardHost(Struct, tag=True):
    """Start the process that serves shards, unless it is running."""


# After the `Hello` and any `Refusal`, each frame of the control connection is a list of messages.
FromCoordinator = (
    Welcome | Pulse | Launch | Kill | Acknowledge | EndJob | Delete | Seal | StartShardHost
)


class Allocate(Struct, tag=True):
    """Asks where to write a block: a new one, or more copies of `block`."""

    size_hint: int
    exclude: list[str]
    block: str | None = None


class Allocation(Struct):
    block: str
    peers: list[Peer]
    replication: int
    least_copies: int
    warning: str | None = None  # Why that is fewer than usual.


class Stored(Struct):
    """The answer to a write along a chain of workers."""

    holders: list[str] = []
    errors: dict[str, ErrorInfo] = {}


class Directions(Struct):
    """The coordinator's first message to a client that moves blocks itself."""

    workers: dict[str, str]  # Each live worker's URL, and its identity.
    stall_s: float
    ping_s: float  # How often the client must show that it is still there.
    block_size: int = 0  # For an upload, unless it has been made already.
    spans: list[Span] = []  # For a download.


class Wrote(Struct, tag=True):
    blocks: list[Block]
    holders: dict[str, list[str]]
    checksum: Checksum  # Of what went into the blocks.
    source_checksum: Checksum | None = None  # Of what the client read, if it says.


class ShuffleRequest(Struct):
    partition: int
    attempts: list[str]
    in_zstd: bool = False  # Asked for between hosts, where the link may be the limit.


class Assignment(Struct):
    """A launch, with what its runner needs to know about the worker."""

    launch: Launch
    credential: str
    worker: str
    worker_url: str  # The worker as its own machine reaches it.
    data_directories: list[str]
    job_directory: str
    log_path: str
    stall_s: float
    tls_authority: str | None = None
    devices: str | None = None  # The task's GPUs, if its worker has declared any.
    environments: str = ""  # The directory in which the worker keeps jobs' own packages.
    environment_bytes: int = 0  # How large that may grow.
    run_as: str | None = None  # The account for tasks, if it is not the worker's.


class LogPiece(Struct):
    """What an attempt has printed since a follower last asked."""

    path: str
    text: bytes
    end: int  # The offset to ask from next.


class LogPieces(Struct):
    pieces: list[LogPiece]


class LogRequest(Struct):
    attempt: str
    offsets: dict[str, int]
    is_last: bool  # A line without an ending is held back until then.


FromRunner = Progress | Outcome


def stall_s(worker_timeout_s: float) -> float:
    """How long a transfer waits for a silent worker before it turns to another."""
    return min(max(worker_timeout_s, 2.0), 10.0)
