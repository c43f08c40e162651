"""The calls that a partition answers, and the entries of its log."""

from msgspec import Struct
from msgspec.msgpack import Decoder

from asyncmr.shards.messages import WRITE
from asyncmr.topics.batches import Batch


class Append(Struct, array_like=True):
    """Records that stay together. A retry has the same `request`; a job's records have none."""

    batches: list[Batch]
    request: bytes = b""
    fingerprint: bytes = b""


class Entry(Struct, array_like=True, omit_defaults=True):
    """It has no offsets, which a job could not know. A reader counts from its piece's first."""

    appends: list[Append]
    delivery: int = 0  # The number of the delivery that it holds, if it does.

    def batches(self) -> list[Batch]:
        return [batch for append in self.appends for batch in append.batches]


ENTRY = Decoder(Entry)


class Write(Struct, tag=WRITE, array_like=True):
    append: Append
    settled: list[bytes]  # Earlier requests that will never be sent again.


class WriteAnswer(Struct, array_like=True):
    offset: int
    warning: str | None


class Read(Struct, tag=2, array_like=True):
    offset: int
    limit: int


class Page(Struct, array_like=True):
    """The `count` records from `offset`, which follow the first `skipped` of the batches."""

    offset: int
    count: int
    skipped: int
    batches: list[Batch]


class Watch(Struct, tag=3, array_like=True):
    """Answered with `Bounds` once the partition's end is not `end`, or after `wait_s`."""

    end: int | None = None
    wait_s: float = 0.0


class Bounds(Struct, array_like=True):
    start: int
    end: int


Call = Write | Read | Watch
