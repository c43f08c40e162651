"""Turns a job's output pairs into stored rows: `packed` before the sort, and `rows_of` after it."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import msgpack
from msgspec import Raw
from msgspec.msgpack import Decoder, encode

from asyncmr.base import limits, python_values, stored_values
from asyncmr.base.errors import InvalidRequest, TooLarge
from asyncmr.tables import keys, rows
from asyncmr.tables.rows import Row

# Packed cells; or those and the original key, if there is one; or None, which deletes the row.
Change = bytes | tuple[bytes, bytes] | None
_CELLS = Decoder(dict[str, Raw])
_MOST_KNOWN_NAMES = 10_000
_PLAIN_KEYS = str, int, bytes


def packed(pairs: Iterable[tuple[Any, Any]], cell: str) -> Iterator[tuple[bytes, Change]]:
    """Check each pair, and yield its encoded key with its change."""
    # Most rows have names that were checked before, and only msgpack's own types. For those, this
    # gives the bytes of `pack_cells` in a third of the time.
    pack, known = msgpack.Packer(strict_types=True).pack, set[str]()
    encode_key, most = keys.encode, limits.CELL_BYTES
    flat = stored_values.FLAT_TYPES
    for key, value in pairs:
        try:
            encoded = encode_key(key)
            if type(value) is not dict:
                if value is None:
                    yield encoded, None
                    continue
                value = {cell: value} if type(value) in flat else _as_cells(value, cell)
            try:
                cells = pack(value) if value and known.issuperset(value) else None
            except (TypeError, ValueError, OverflowError):
                cells = None
            if cells and not flat.issuperset(map(type, value.values())):
                stored_values.check_contents(value)
            if cells is None or len(cells) > most:
                cells = rows.pack_cells(value)
                if len(known) < _MOST_KNOWN_NAMES:
                    known.update(value)
            original = type(key) not in _PLAIN_KEYS and keys.original(key, encoded)
        except InvalidRequest as error:
            raise type(error)(f"row {key!r:.80}: {error}") from None
        yield encoded, (cells, original) if original else cells


def _as_cells(value: Any, cell: str) -> dict[str, Any]:
    """What `put` takes as a row, such as a labelled pandas series, is a row here too."""
    found = value if isinstance(value, Mapping) else python_values.contents_of(value)
    return dict(found) if isinstance(found, Mapping) else {cell: value}


def rows_of(
    groups: Iterable[tuple[bytes, Iterator[Change]]], now: int
) -> Iterator[tuple[bytes, bytes | None]]:
    """Yield each key with its row, or with None if its last change deletes it."""
    empty = encode(Row(Raw(b"\x80"), now))
    head, tail, join = empty[:1], empty[2:], b"".join
    for key, changes in groups:
        first = next(changes)
        for second in changes:
            yield key, _merged(key, chain((first, second), changes), now)
            break
        else:
            yield key, join((head, first, tail)) if type(first) is bytes else row_of(first, now)


def row_of(change: Change, now: int) -> bytes | None:
    if change is None:
        return None
    cells, original = (change, b"") if isinstance(change, bytes) else change
    return encode(Row(Raw(cells), now, key=original))


def _merged(key: bytes, changes: Iterable[Change], now: int) -> bytes | None:
    cells: dict[str, Raw] = {}
    original, replaces = b"", False
    for change in changes:
        if change is None:
            cells, replaces = {}, True
            continue
        put, its_key = (change, b"") if isinstance(change, bytes) else change
        original = original if cells else its_key
        # A `Raw` would otherwise keep all of its change alive.
        cells |= {name: value.copy() for name, value in _CELLS.decode(put).items()}
    if not cells:
        return None
    if len(joined := encode(cells)) > limits.ROW_BYTES:
        raise TooLarge(
            f"row {keys.decode(key, original)!r:.80}: "
            f"the row would be past the limit of {limits.ROW_BYTES:,} bytes"
        )
    return encode(Row(Raw(joined), now, key=original, replaces=replaces))
