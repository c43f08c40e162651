"""The bodies of the public routes for tables. Fields may be added, but never changed or removed.

Keys and cells are typed `Any`. In JSON, they are spelled as `asyncmr.base.stored_values` says.
"""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from asyncmr.base import limits, paths
from asyncmr.base.errors import InvalidRequest, TooLarge
from asyncmr.base.units import format_size, parse_size
from asyncmr.wire.api import ErrorInfo, Request, Seconds
from asyncmr.wire.options import Size

KIND = "table"
Versions = Annotated[int, Meta(ge=1, le=limits.CELL_VERSIONS)]
PropertyName = Annotated[str, Meta(min_length=1, max_length=200)]
_PROPERTIES_CHARACTERS = 65_536


def checked_name(name: object) -> str:
    return paths.checked_name(KIND, name)


def check_properties(properties: dict[str, str]) -> None:
    if sum(len(name) + len(value) for name, value in properties.items()) > _PROPERTIES_CHARACTERS:
        raise TooLarge(
            f"a table's properties are past the limit of {_PROPERTIES_CHARACTERS:,} characters"
        )


class Family(Request):
    """Settings for the cells whose names start with the family's name and a colon."""

    versions: Versions = 1
    ttl: Seconds | None = None


class TableSettings(Request):
    versions: Versions = 1
    ttl: Seconds | None = None
    region_size: Size = limits.DEFAULT_REGION_BYTES
    families: dict[str, Family] = {}
    properties: dict[PropertyName, str] = {}  # Notes that tools keep. They affect no row.

    def __post_init__(self) -> None:
        check_properties(self.properties)
        if bad := [name for name in self.families if ":" in name]:
            raise InvalidRequest(f"a family's name has no colon, unlike {bad[0]!r:.80}")
        self.region_size = parse_size(self.region_size)
        least, most = limits.MIN_REGION_BYTES, limits.REGION_BYTES
        if not least <= self.region_size <= most:
            raise InvalidRequest(
                f"region_size must be from {format_size(least)} to {format_size(most)}"
            )

    @property
    def region_bytes(self) -> int:
        return int(self.region_size)


class CreateTable(TableSettings):
    """`splits` are the keys at which the first regions start."""

    splits: Annotated[list[Any], Meta(max_length=limits.REGIONS - 1)] = []


class ChangeProperties(Request):
    """Null removes a property. Those that are not named stay."""

    properties: dict[PropertyName, str | None]


class RegionInfo(Struct):
    """The rows from `start` up to `stop`, where null is the table's end."""

    start: Any
    stop: Any
    worker: str | None  # Null while it is not served.
    size: int


class TableSummary(Struct):
    name: str
    created: float
    size: int  # Of its rows, before compression and replication.
    region_count: int


class TableInfo(TableSummary):
    versions: int
    ttl: float | None
    region_size: int
    families: dict[str, Family]
    regions: list[RegionInfo]
    properties: dict[str, str] = {}


class TableList(Struct):
    tables: list[TableSummary]
    next: str | None = None


class KeyedRow(Struct):
    key: Any
    cells: dict[str, Any]


class RowPage(Struct):
    rows: list[KeyedRow]
    next: str | None = None  # Pass it as `after` for the next page.


class RowChanged(Struct):
    key: Any
    warnings: list[str] = []


class Operation(Request):
    """One operation on the row `key`. Exactly one of the next five fields says which."""

    key: Any
    get: bool = False
    put: dict[str, Any] | None = None
    delete: bool = False
    increment: str | None = None  # A cell's name.
    history: str | None = None  # A cell's name.
    by: Any = UNSET  # For `increment`, 1 by default.
    columns: list[str] | None = None  # For `get` and `delete`.
    expect: dict[str, Any] | None = None  # For `put` and `delete`.

    def __post_init__(self) -> None:
        named = self.put, self.increment, self.history
        if self.get + self.delete + sum(field is not None for field in named) != 1:
            raise InvalidRequest("give one of `get`, `put`, `delete`, `increment` and `history`")
        if self.by is not UNSET and self.increment is None:
            raise InvalidRequest("`by` goes with `increment`")
        if self.columns is not None and not (self.get or self.delete):
            raise InvalidRequest("`columns` goes with `get` or `delete`")
        if self.expect is not None and not (self.put is not None or self.delete):
            raise InvalidRequest("`expect` goes with `put` or `delete`")


class Batch(Request):
    """The changes are made in order, and then the reads."""

    operations: list[Operation]


class OperationResult(Struct):
    """`value` is the row of a `get`, the sum of an `increment`, or a `history`."""

    value: Any = None
    error: ErrorInfo | UnsetType = UNSET


class BatchResults(Struct):
    results: list[OperationResult]
    warnings: list[str] = []
