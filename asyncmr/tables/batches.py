"""Carries out the operations of a REST batch."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import UNSET

from asyncmr.base import errors, limits, stored_values
from asyncmr.tables import changes, keys, rows
from asyncmr.tables.access import TableAccess
from asyncmr.tables.api import Operation
from asyncmr.tables.messages import Change, Outcome, Selection

_READ_ROWS = 16  # At a time. Each may be 16 MiB, and all are held before their size is known.


def _encoded(operation: Operation) -> Change | tuple[bytes, Selection]:
    key = stored_values.as_key(operation.key)
    if operation.put is not None:
        return changes.put(key, operation.put, operation.expect)
    if operation.delete:
        return changes.delete(key, operation.columns, operation.expect)
    if operation.increment is not None:
        return changes.increment(
            key, operation.increment, 1 if operation.by is UNSET else operation.by
        )
    if operation.history is not None:
        return keys.encode(key), Selection(rows.checked_names([operation.history]), True)
    return keys.encode(key), changes.selection(operation.columns)


async def run(
    table: TableAccess,
    operations: list[Operation],
    write: Callable[[list[Change]], Awaitable[dict[int, Outcome]]],
) -> list[dict[str, Any]]:
    """Return a result for each operation. If any is invalid, raise and carry out none."""
    writes: dict[int, Change] = {}
    reads: dict[str, tuple[Selection, list[tuple[int, bytes]]]] = {}
    for position, operation in enumerate(operations):
        try:
            encoded = _encoded(operation)
        except errors.InvalidRequest as error:
            raise type(error)(f"operation {position}: {error}") from None
        if isinstance(encoded, tuple):
            reads.setdefault(repr(encoded[1]), (encoded[1], []))[1].append((position, encoded[0]))
        else:
            writes[position] = encoded

    results: list[dict[str, Any]] = [{"value": None} for _ in operations]
    outcomes = await write(list(writes.values()))
    for number, (position, change) in enumerate(writes.items()):
        try:
            results[position]["value"] = changes.result_of(outcomes.get(number), change)
        except errors.Error as error:
            results[position] = _failed(error)

    size = 0
    for selection, wanted in reads.values():
        for first in range(0, len(wanted), _READ_ROWS):
            piece = dict(wanted[first : first + _READ_ROWS])
            if size > limits.BATCH_BODY_BYTES:
                refusal = errors.TooLarge(f"the answer is past {limits.BATCH_BODY_BYTES:,} bytes")
                for position in piece:
                    results[position] = _failed(refusal)
                continue
            found = await table.get(list(piece.values()), selection)
            for position, row in zip(piece, found, strict=True):
                size += len(row or b"")
                results[position]["value"] = _value_of(operations[position], row)
    return results


def _value_of(read: Operation, row: bytes | None) -> Any:
    if read.history is not None:
        return changes.history_of(row, read.history)
    return rows.newest(row) if row else None


def _failed(error: errors.Error) -> dict[str, Any]:
    return {"error": {"code": error.code, "message": str(error)}}
