"""The calls that a region answers. Keys are encoded, and values are packed stored values."""

from msgspec import Struct

from asyncmr.shards.messages import WRITE
from asyncmr.wire.api import ErrorInfo


class Put(Struct, tag=1, array_like=True):
    key: bytes
    cells: bytes
    original_key: bytes = b""
    expect: bytes | None = None
    time: int | None = None  # In microseconds. By default, the cells become the newest versions.


class Delete(Struct, tag=2, array_like=True):
    key: bytes
    columns: list[str] | None = None
    expect: bytes | None = None
    time: int | None = None  # If given, later versions stay.
    families: list[str] = []  # Besides `columns`, the cells named FAMILY or FAMILY:QUALIFIER.


class Increment(Struct, tag=3, array_like=True):
    key: bytes
    cell: str
    amount: bytes
    original_key: bytes = b""


Change = Put | Delete | Increment


class Write(Struct, tag=WRITE, array_like=True):
    """A region's share of a request: each change with its number there. A retry changes nothing."""

    request: bytes
    fingerprint: bytes
    changes: list[tuple[int, Change]]


class Outcome(Struct, array_like=True):
    value: bytes = b""
    error: ErrorInfo | None = None


class WriteAnswer(Struct, array_like=True):
    outcomes: dict[int, Outcome]  # Those that are not empty, by number.
    warning: str | None


class Selection(Struct, array_like=True, frozen=True):
    """What to read of a row."""

    columns: list[str] | None = None
    has_versions: bool = False


class Get(Struct, tag=2, array_like=True):
    """Answered with a stored row or None for each key, or for the first few if they are large."""

    keys: list[bytes]
    selection: Selection


class Scan(Struct, tag=3, array_like=True):
    start: bytes
    stop: bytes
    is_reverse: bool
    limit: int
    selection: Selection


class Page(Struct, array_like=True):
    keys: list[bytes]
    rows: list[bytes]
    last: bytes | None  # The last key that was looked at, if more may follow.


Call = Write | Get | Scan
