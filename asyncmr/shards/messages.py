"""A shard's stored record, and the messages between the coordinator, shard hosts and clients."""

from msgspec import Raw, Struct
from msgspec.msgpack import encode

from asyncmr.storage.log.messages import Segment
from asyncmr.wire.api import ErrorInfo
from asyncmr.wire.protocol import Allocate
from asyncmr.wire.tasks import Block, File
from asyncmr.wire.users import User

HOSTS_ROUTE = "/internal/shard-hosts"  # On the coordinator, for hosts.
CALLS_ROUTE = "/internal/shards"  # On a host, and on the coordinator, which passes calls on.
RELAYED = "relayed"  # In the query of the coordinator's own calls, whose users it has noted.
WRITE = 1  # In every kind of shard, the tag of the only call that changes it.
# Every kind of shard answers these two calls, with the number of the last delivery it has taken.
SETTLE = Raw(encode("settle"))  # Like any call, it waits for the deliveries that have been noticed.
NOTICE = Raw(encode("notice"))  # A delivery is about to be committed.


class Owner(Struct, frozen=True):
    """A shard host: the process on a worker that serves shards."""

    worker: str
    identity: str
    url: str
    lease_s: float = 0.0


class Load(Struct):
    """A file that a job has committed for a shard, with its range of keys and its data's size."""

    file: File
    first: bytes
    last: bytes
    size: int
    count: int = 0  # Of its records, if they are numbered.


class Delivery(Struct, array_like=True):
    """A load from a continuous job. The owner puts it into the log, and goes on serving."""

    number: int
    load: Load


class Piece(Struct, array_like=True):
    """Consecutive records of a shard's history. Each file has the format of a log's segment."""

    first: int
    count: int
    files: list[File]
    began: float  # When its first records entered the history,
    ended: float  # and its last.

    @property
    def end(self) -> int:
        return self.first + self.count

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


class Shard(Struct, kw_only=True):
    """What the metadata stores of a shard.

    Its content is `files`, `log`, the `deliveries` that are not in those, and then `loads`. A shard
    whose records are numbered, such as a partition, has a history in place of `files`.
    """

    id: str
    kind: str  # Such as "table".
    resource: str  # The id of what it is a part of.
    name: str  # And its name.
    settings: bytes  # Only the code of its kind reads them.
    start: bytes = b""
    stop: bytes | None = None
    size: int = 0  # Of its last checkpoint, or its history.
    files: list[File] = []  # That checkpoint.
    history_end: int = 0  # The number of the first record of its log.
    log: list[Segment] = []  # Only the last can be open.
    deliveries: list[Delivery] = []
    last_delivery: int = 0  # Its number.
    loads: list[Load] = []
    is_active: bool = True  # In the trash it is not, and gets no owner.
    owner: Owner | None = None
    epoch: int = 0  # Raised whenever the owner changes.
    changes: int = 0  # Counts its owners' changes, which reveals metadata from a backup.

    @property
    def url(self) -> str:
        return f"{self.kind}://{self.name}"

    @property
    def open_segment(self) -> Segment | None:
        return self.log[-1] if self.log and self.log[-1].size is None else None

    def sealed_segments(self) -> list[File]:
        return [File(s.id, s.size, [Block(s.id, s.size)]) for s in self.log if s.size]

    def deliveries_after(self, taken: int) -> list[Delivery]:
        return [delivery for delivery in self.deliveries if delivery.number > taken]

    def block_ids(self) -> set[str]:
        loads = [delivery.load for delivery in self.deliveries] + self.loads
        files = self.files + [load.file for load in loads]
        return {block.id for file in files for block in file.blocks} | {s.id for s in self.log}


class ShardReport(Struct, array_like=True):
    epoch: int
    changes: int
    is_serving: bool
    size: int


class Released(Struct, array_like=True):
    """A host's promise that it will never serve a shard in this epoch again."""

    epoch: int
    error: ErrorInfo | None = None


class Renew(Struct, tag=True):
    """Asks for `Leases`. The answer waits briefly for them to differ from version `seen`."""

    host: Owner
    seen: int
    running: dict[str, ShardReport]
    released: dict[str, Released]
    writers: list[tuple[str, str]] = []  # Who has written to which resource since the last answer.


class Leases(Struct):
    """The epochs of all the shards that a host may serve, for `lease_s` from when it asked."""

    version: int
    lease_s: float
    stall_s: float
    granted: dict[str, int]
    revoked: dict[str, int]
    workers: list[str]  # Those that can store data.
    may_exit: bool
    users: list[User] | None = None  # Left out if the host has seen this version.


class Describe(Struct, tag=True):
    """Asks for a shard's `Description`."""


class Description(Struct):
    shard: Shard
    siblings: int  # How many shards its resource has.


class CatchUp(Struct, tag=True):
    """Asks for the deliveries after `taken`. The answer waits for one that is being committed."""

    taken: int


class Locate(Struct, tag=True):
    block: Block


class AllocateSegment(Struct, tag=True):
    exclude: list[str]


class OpenSegment(Struct, tag=True):
    segment: Segment


class SealSegment(Struct, tag=True):
    segment: str
    size: int


class Checkpoint(Struct, tag=True):
    """Replaces a shard's files, and drops the segments that they contain."""

    files: list[File]
    size: int
    segments: list[str]
    has_loads: bool = False  # They contain its loads too.
    split_at: list[bytes] = []  # The shard is replaced by one for each piece of its range.
    taken: int = 0  # The deliveries up to this one are no longer needed.


class ReadHistory(Struct, tag=True):
    """Asks for a shard's `History`."""


class History(Struct):
    pieces: list[Piece]
    receipts: list[bytes]  # Only the code of its kind reads them.


class ChangeHistory(Struct, tag=True):
    """Removes and adds pieces, and drops the segments that the new pieces contain."""

    removed: list[int]  # Their first records.
    added: list[Piece]
    segments: list[str] = []
    has_loads: bool = False  # They contain its loads too.
    receipts: bytes = b""
    taken: int = 0  # As in `Checkpoint`.


Request = (
    Describe
    | CatchUp
    | Locate
    | Allocate
    | AllocateSegment
    | OpenSegment
    | SealSegment
    | Checkpoint
    | ReadHistory
    | ChangeHistory
)


class FromOwner(Struct, tag=True):
    """A request that is refused unless the shard is still in this epoch."""

    shard: str
    epoch: int
    changes: int
    request: Request


class Changed(Struct):
    changes: int
    sealed_size: int = 0


class ShardCall(Struct, array_like=True):
    """A client's call. Only the code of the shard's kind reads the message."""

    shard: str
    message: Raw


class Location(Struct, array_like=True):
    """Where a shard is served, or why it is not."""

    shard: str
    start: bytes
    stop: bytes | None
    owner: Owner | None
    problem: ErrorInfo | None
    is_hopeless: bool  # Waiting will not help.


class Locations(Struct):
    resource: str
    shards: list[Location]  # In the order of their keys.
    settings: bytes = b""
