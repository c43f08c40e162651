"""Tables as HBase's clients see them: with declared families, and enabled or disabled.

What the tables themselves have no setting for is kept in their properties.
"""

import json
import math
import re
import time
import zlib
from dataclasses import dataclass
from typing import Any

from asyncmr.base import limits, stored_values
from asyncmr.base.errors import Conflict, InvalidRequest, NotFound
from asyncmr.client import resources
from asyncmr.client import tables as client
from asyncmr.client.connection import Connection
from asyncmr.gateways.hbase import mapping
from asyncmr.gateways.hbase.definition import thrift
from asyncmr.tables import api
from asyncmr.tables.access import TableAccess
from asyncmr.wire.api import Dropped

ANY_FAMILY = "*"
_FAMILIES, _DISABLED = "hbase.families", "hbase.disabled"
_FRESH_S = 1.0  # How long a change by another gateway may go unnoticed.
_CACHED_TABLES = 256
_FOREVER = (1 << 31) - 1
_FAMILY_NAME = re.compile(r"(?!\.|\*\Z)[^\x00-\x1f\x7f:/\\]{1,127}")
_CHOICES = {
    "compression": ("NONE", "GZ", "LZO", "SNAPPY", "LZ4", "BZIP2", "ZSTD", "LZMA", "BROTLI"),
    "bloomFilterType": ("NONE", "ROW", "ROWCOL", "ROWPREFIX_FIXED_LENGTH"),
}
_HINTS = (
    *_CHOICES,
    *("inMemory", "blockCacheEnabled", "bloomFilterVectorSize", "bloomFilterNbHashes"),
)


@dataclass
class Table:
    info: api.TableInfo
    access: TableAccess
    fetched_at: float

    @property
    def is_enabled(self) -> bool:
        return _DISABLED not in self.info.properties

    @property
    def is_strict(self) -> bool:
        """Whether it was made through a gateway, and so takes only its declared families."""
        return _FAMILIES in self.info.properties

    def check(self, column: bytes) -> None:
        """Check a column that a call names, which may be a whole family."""
        if self.is_strict and (family := mapping.family_of(column)) not in self.info.families:
            raise Conflict(
                f"NoSuchColumnFamilyException: the table {self.info.name} "
                f"has no family {family!r:.80}"
            )

    def is_whole_row(self, families: set[str]) -> bool:
        """happybase asks for a whole row by naming every family that the table lists."""
        return families >= (self.info.families.keys() if self.is_strict else {ANY_FAMILY})

    def descriptors(self) -> dict[bytes, Any]:
        info = self.info
        rest = (
            {} if self.is_strict else {ANY_FAMILY: api.Family(versions=info.versions, ttl=info.ttl)}
        )
        hints = json.loads(info.properties.get(_FAMILIES, "{}"))
        found = (
            thrift.ColumnDescriptor(
                name=f"{name}:".encode(),
                maxVersions=family.versions,
                timeToLive=min(_FOREVER, math.ceil(family.ttl or _FOREVER)),
                **hints.get(name, {}),
            )
            for name, family in sorted((info.families | rest).items())
        )
        return {descriptor.name: descriptor for descriptor in found}

    def regions(self) -> list[Any]:
        """Text and bytes keys are stored apart, so the regions' starts are sorted anew."""
        workers = {}
        for region in self.info.regions:
            start = b"" if region.start is None else stored_values.unspelled(region.start)
            if not isinstance(start, str | bytes):
                raise mapping.foreign_key(start)
            workers[mapping.shown(start)] = region.worker or ""
        starts, found = sorted(workers), []
        for start, stop in zip(starts, [*starts[1:], b""], strict=True):
            number = zlib.crc32(start)
            name = b"%b,%b,%d" % (self.info.name.encode(), start, number)
            found.append(thrift.TRegionInfo(start, stop, number, name, 1, workers[start], 0))
        return found


def _name(given: bytes) -> str:
    return api.checked_name(given.decode(errors="replace"))


def _family(descriptor: Any) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Return a family's name, its settings, and its hints."""
    name = mapping.family_of(descriptor.name)
    if not _FAMILY_NAME.fullmatch(name) or descriptor.name.partition(b":")[2]:
        raise InvalidRequest(f"{descriptor.name!r:.80} cannot name a family")
    if not 1 <= descriptor.maxVersions <= limits.CELL_VERSIONS:
        raise InvalidRequest(f"max_versions must be from 1 to {limits.CELL_VERSIONS:,}")
    hints = {hint: getattr(descriptor, hint) for hint in _HINTS}
    for hint, choices in _CHOICES.items():
        hints[hint] = mapping.shown(hints[hint]).decode(errors="replace").upper()
        if hints[hint] not in choices:
            raise InvalidRequest(f"{hint} is one of {', '.join(choices)}, not {hints[hint]!r:.80}")
    ttl = descriptor.timeToLive if 0 < descriptor.timeToLive < _FOREVER else None
    return name, {"versions": descriptor.maxVersions, "ttl": ttl}, hints


class Tables:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._known: dict[str, Table] = {}
        self._changed_at = 0.0

    async def names(self) -> list[bytes]:
        tables = await resources.summaries(self._connection, "tables", api.TableList)
        return [table.name.encode() for table in tables]

    async def fetch(self, given: bytes) -> Table:
        name, now = _name(given), time.monotonic()
        try:
            info = await self._connection.call("GET", client.route(name), api.TableInfo)
        except NotFound as error:
            self._known.pop(name, None)
            raise NotFound(f"TableNotFoundException: {error}") from None
        known = self._known.pop(name, None)  # Its `access` remembers where the regions are.
        access = known.access if known else client.access(self._connection, name)
        self._known[name] = table = Table(info, access, now)
        if len(self._known) > _CACHED_TABLES:
            del self._known[next(iter(self._known))]
        return table

    async def enabled(self, given: bytes) -> Table:
        """Return a table whose rows may be read and written."""
        table, oldest = self._known.get(_name(given)), time.monotonic() - _FRESH_S
        if not (table and table.is_enabled and table.fetched_at > max(oldest, self._changed_at)):
            table = await self.fetch(given)
        if not table.is_enabled:
            raise Conflict(f"TableNotEnabledException: the table {table.info.name} is disabled")
        return table

    async def create(self, given: bytes, descriptors: list[Any]) -> None:
        families, hints = {}, {}
        for name, settings, family_hints in map(_family, descriptors):
            if name in families:
                raise InvalidRequest(f"the family {name} is given twice")
            families[name], hints[name] = settings, family_hints
        if not families:
            raise InvalidRequest("a table needs at least one family")
        settings = {"families": families, "properties": {_FAMILIES: json.dumps(hints)}}
        await client.create(self._connection, _name(given), [], settings)
        self._changed_at = time.monotonic()

    async def _in_state(self, given: bytes, is_enabled: bool) -> str:
        """Return the route of a table that must be enabled, or must be disabled."""
        table = await self.fetch(given)
        if table.is_enabled != is_enabled:
            state = "enabled" if is_enabled else "disabled"
            raise Conflict(
                f"TableNot{state.title()}Exception: the table {table.info.name} is not {state}"
            )
        return client.route(table.info.name)

    async def set_enabled(self, given: bytes, is_enabled: bool) -> None:
        route = await self._in_state(given, not is_enabled)
        change = api.ChangeProperties(properties={_DISABLED: None if is_enabled else "true"})
        await self._connection.call("PATCH", f"{route}/properties", api.TableInfo, change)
        self._changed_at = time.monotonic()

    async def drop(self, given: bytes) -> None:
        await self._connection.call("DELETE", await self._in_state(given, False), Dropped)
        self._changed_at = time.monotonic()
