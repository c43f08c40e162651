"""The stored format of a row, version 1, and how changes apply to it.

A row is one value in RocksDB: a msgpack array of the fields of `Row`, less the defaults at its end.
So {"a": 1}, written at 5 µs, is 92 81 A1 61 01 05. A region never decodes the values of cells,
except to compare or increment them.
"""

from collections.abc import Mapping
from decimal import Decimal
from operator import itemgetter
from typing import Any

from msgspec import Raw, Struct
from msgspec.msgpack import Decoder, encode

from asyncmr.base import limits, python_values, stored_values
from asyncmr.base.errors import Conflict, InvalidRequest, TooLarge
from asyncmr.tables import keys
from asyncmr.tables.api import TableSettings
from asyncmr.tables.messages import Change, Delete, Increment, Put, Selection

Version = tuple[int, Raw]  # A time in microseconds, and a value.
Cells = dict[str, list[Version]]  # Newest first.
_TEXT = {str}


class Row(Struct, array_like=True, omit_defaults=True):
    cells: Raw  # A map of each cell's newest value.
    time: int
    times: dict[str, int] = {}  # Of the cells that have another time.
    older: Cells = {}
    key: bytes = b""  # See `keys.original`.
    replaces: bool = False  # In a job's output: the job deleted the row before it wrote this.


_ROW, _VALUES = Decoder(Row), Decoder(dict[str, Raw])


def checked_names(names: Any) -> list[str]:
    if isinstance(names, str | bytes):
        raise InvalidRequest(f"columns is a list of names, such as [{names!r:.80}]")
    for name in (found := list(names)):
        if not isinstance(name, str) or name.encode(errors="ignore").decode() != name:
            raise InvalidRequest(f"a cell's name must be text, not {name!r:.80}")
    return list(map(str.__str__, found))


def pack_cells(cells: Any) -> bytes:
    """Check and pack what a user gave as a row."""
    if type(cells) is not dict:
        cells = (
            dict(cells) if isinstance(cells, Mapping) else python_values.contents_of(cells) or cells
        )
        if not isinstance(cells, dict):
            raise InvalidRequest(f"a row is a dict of cells, not {type(cells).__name__}")
    if not cells:
        raise InvalidRequest("a row needs at least one cell")
    if set(map(type, cells)) != _TEXT or not "".join(cells).isascii():
        checked_names(cells)
    packed = stored_values.pack(cells)
    if len(packed) > limits.CELL_BYTES:
        for name, value in _VALUES.decode(packed).items():
            if len(value) > limits.CELL_BYTES:
                raise TooLarge(
                    f"the cell {name!r:.80} is past the limit of {limits.CELL_BYTES:,} bytes"
                )
        if len(packed) > limits.ROW_BYTES:
            raise _too_large()
    return packed


def _too_large() -> TooLarge:
    return TooLarge(f"the row would be past the limit of {limits.ROW_BYTES:,} bytes")


def pair(key: bytes, stored: bytes) -> tuple[Any, dict[str, Any]]:
    """Decode a row's key and its newest cells."""
    fields = stored_values.unpack(stored)
    return keys.decode(key, fields[4] if len(fields) > 4 else b""), fields[0]


def newest(stored: bytes) -> dict[str, Any]:
    cells: dict[str, Any] = stored_values.unpack(stored)[0]
    return cells


def versions(stored: bytes) -> Cells:
    return _versions(_ROW.decode(stored))


def _versions(row: Row) -> Cells:
    times, older = row.times, row.older
    return {
        name: [(times.get(name, row.time), value), *older.get(name, ())]
        for name, value in _VALUES.decode(row.cells).items()
    }


def _stored(cells: Cells, key: bytes) -> bytes | None:
    if not cells:
        return None
    usual = min(found[0][0] for found in cells.values())
    values = encode({name: found[0][1] for name, found in cells.items()})
    times = {name: found[0][0] for name, found in cells.items() if found[0][0] != usual}
    older = {name: found[1:] for name, found in cells.items() if len(found) > 1}
    return encode(Row(Raw(values), usual, times, older, key))


class Retention:
    """How many versions of each cell a table keeps, and for how long."""

    def __init__(self, settings: TableSettings) -> None:
        self._default = settings.versions, settings.ttl
        self._families = {name: (f.versions, f.ttl) for name, f in settings.families.items()}
        rules = [self._default, *self._families.values()]
        self.shortest_ttl = min((ttl for _, ttl in rules if ttl), default=None)
        self._is_plain = set(rules) == {(1, None)}

    def _rule(self, name: str) -> tuple[int, float | None]:
        family, colon, _ = name.partition(":")
        return self._families.get(family, self._default) if colon else self._default

    def _kept(self, cells: Cells, now: int) -> Cells:
        kept = {}
        for name, found in cells.items():
            count, ttl = self._rule(name)
            if found := [v for v in found[:count] if not ttl or v[0] + ttl * 1e6 > now]:
                kept[name] = found
        return kept

    def _living(self, stored: bytes | None, now: int) -> tuple[Cells, bytes]:
        if stored is None:
            return {}, b""
        row = _ROW.decode(stored)
        return self._kept(_versions(row), now) if self.shortest_ttl else _versions(row), row.key

    def is_transparent(self, selection: Selection) -> bool:
        """Whether `select` would give each row as it is stored."""
        return self._is_plain and selection.columns is None

    def select(self, stored: bytes | None, selection: Selection, now: int) -> bytes | None:
        cells, key = self._living(stored, now)
        if selection.columns is not None:
            cells = {name: cells[name] for name in selection.columns if name in cells}
        if not selection.has_versions:
            cells = {name: found[:1] for name, found in cells.items()}
        return _stored(cells, key)

    def pruned(self, stored: bytes, now: int) -> tuple[bytes | None, float]:
        """Return a row without what has expired, and when the next of its versions will."""
        cells, key = self._living(stored, now)
        ends = (
            found[-1][0] + t * 1e6 for name, found in cells.items() if (t := self._rule(name)[1])
        )
        return _stored(cells, key), min(ends, default=float("inf"))

    def changed(self, stored: bytes | None, change: Change, now: int) -> tuple[bytes | None, bytes]:
        """Return the row after a change, and the change's result. Raises if it is refused."""
        if stored is None and isinstance(change, Put) and not change.expect and change.time is None:
            return encode(Row(Raw(change.cells), now, key=change.original_key)), b""
        (cells, key), result = self._living(stored, now), b""
        if not isinstance(change, Increment) and change.expect:
            _check_expected(cells, change.expect)
        if isinstance(change, Delete):
            names = cells.keys() & (cells if change.columns is None else change.columns)
            if change.families:
                names |= {name for name in cells if name.partition(":")[0] in change.families}
            for name in names:
                after = change.time
                cells[name] = [v for v in cells[name] if after is not None and v[0] > after]
        else:
            key = key if cells else change.original_key
            if isinstance(change, Put):
                _add_versions(cells, _VALUES.decode(change.cells), now, change.time)
            else:
                result = _sum(cells, change)
                _add_versions(cells, {change.cell: Raw(result)}, now, None)
        changed = _stored(self._kept(cells, now), key)
        if changed and len(changed) > max(limits.ROW_BYTES + limits.KIB, len(stored or b"")):
            raise _too_large()
        return changed, result

    def merged(self, stored: bytes, loaded: bytes, now: int) -> bytes | None:
        """Return a row after a job's output has been put over it."""
        if (row := _ROW.decode(loaded)).replaces:
            return loaded
        cells, key = self._living(stored, now)
        key = key if cells else row.key
        _add_versions(cells, _VALUES.decode(row.cells), row.time, None)
        return _stored(self._kept(cells, now), key)


def _add_versions(cells: Cells, values: dict[str, Raw], now: int, time: int | None) -> None:
    for name, value in values.items():
        earlier = cells.get(name, [])
        if time is None:  # It must be the newest even if another machine's clock was ahead.
            cells[name] = [(max(now, earlier[0][0] + 1) if earlier else now, value), *earlier]
        else:
            others = [version for version in earlier if version[0] != time]
            cells[name] = sorted([(time, value), *others], key=itemgetter(0), reverse=True)


def _value_of(cells: Cells, name: str) -> Any:
    return stored_values.unpack(cells[name][0][1]) if name in cells else None


def _check_expected(cells: Cells, expect: bytes) -> None:
    for name, packed in _VALUES.decode(expect).items():
        if name in cells and cells[name][0][1] == packed:  # So that NaN is as expected too.
            continue
        if (found := _value_of(cells, name)) != (wanted := stored_values.unpack(packed)):
            actual = f"{found!r:.80}" if name in cells else "missing"
            raise Conflict(f"the cell {name!r:.80} is {actual}, and {wanted!r:.80} was expected")


def is_number(value: Any) -> bool:
    return type(value) in (int, float, Decimal)


def _sum(cells: Cells, change: Increment) -> bytes:
    found = _value_of(cells, change.cell) if change.cell in cells else 0
    amount = stored_values.unpack(change.amount)
    try:
        if is_number(found):
            return stored_values.pack(found + amount)
    except (TypeError, ArithmeticError):
        pass
    raise Conflict(
        f"{amount} cannot be added to the cell {change.cell!r:.80}, which is {found!r:.80}"
    )
