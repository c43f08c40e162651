"""Checks and encodes what users give as changes to rows, and decodes what comes back."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from asyncmr.base import errors, limits, python_values, stored_values
from asyncmr.tables import keys, rows
from asyncmr.tables.messages import Delete, Increment, Outcome, Put, Selection

_BATCH_BYTES = 2 * limits.MIB


def put(key: Any, cells: Any, expect: Any = None) -> Put:
    encoded = keys.encode(key)
    return Put(encoded, rows.pack_cells(cells), keys.original(key, encoded), _expected(expect))


def delete(key: Any, columns: Any = None, expect: Any = None) -> Delete:
    return Delete(keys.encode(key), selection(columns).columns, _expected(expect))


def increment(key: Any, cell: Any, amount: Any) -> Increment:
    if not rows.is_number(amount := python_values.scalar(amount)):
        raise errors.InvalidRequest(f"the amount to add must be a number, not {amount!r:.80}")
    encoded, [name] = keys.encode(key), rows.checked_names([cell])
    return Increment(encoded, name, stored_values.pack(amount), keys.original(key, encoded))


def _expected(expect: Any) -> bytes | None:
    return None if expect is None or len(expect) == 0 else rows.pack_cells(expect)


def selection(columns: Any) -> Selection:
    return Selection(None if columns is None else rows.checked_names(columns))


def batches_of_puts(pairs: Iterable[tuple[Any, Any]] | Mapping[Any, Any]) -> Iterator[list[Put]]:
    batch, size = [], 0
    for pair in pairs.items() if isinstance(pairs, Mapping) else pairs:
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise errors.InvalidRequest(f"put_many takes (key, cells) pairs, not {pair!r:.80}")
        try:
            batch.append(change := put(*pair))
        except errors.InvalidRequest as error:
            raise type(error)(f"row {pair[0]!r:.80}: {error}") from None
        size += len(change.key) + len(change.cells)
        if size >= _BATCH_BYTES or len(batch) >= limits.BATCH_ROWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def result_of(outcome: Outcome | None, change: Put | Delete | Increment) -> Any:
    """Return a change's result, or raise its error."""
    if outcome and outcome.error:
        key = keys.decode(change.key, change.original_key) if isinstance(change, Put) else None
        key = keys.boundary(change.key) if key is None else key
        raise errors.from_code(outcome.error.code, f"row {key!r:.80}: {outcome.error.message}")
    return stored_values.unpack(outcome.value) if outcome else None


def history_of(stored: bytes | None, cell: str) -> list[tuple[float, Any]]:
    found = rows.versions(stored)[cell] if stored else []
    return [(time / 1e6, stored_values.unpack(value)) for time, value in found]
