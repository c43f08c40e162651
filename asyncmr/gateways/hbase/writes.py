"""Turns HBase's mutations into changes to rows."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from asyncmr.base import limits, stored_values
from asyncmr.base.errors import Conflict, InvalidRequest
from asyncmr.gateways.hbase import mapping
from asyncmr.gateways.hbase.tables import Table
from asyncmr.tables import changes, rows
from asyncmr.tables.messages import Change, Delete, Increment, Put, Selection

_BATCH_BYTES = 2 * limits.MIB


def _cell_name(table: Table, column: bytes) -> str:
    table.check(column)
    if table.is_strict and b":" not in column:
        raise InvalidRequest(f"write the column {column!r:.80} as family:qualifier")
    return mapping.name_of(column)


def _deletion(table: Table, key: bytes, columns: list[bytes], time: int | None) -> Delete:
    for column in columns:
        table.check(column)
    families = {mapping.family_of(column) for column in columns if b":" not in column}
    if table.is_whole_row(families):
        return Delete(key, time=time)
    names = [mapping.name_of(column) for column in columns if b":" in column]
    return Delete(key, names, time=time, families=sorted(families))


def _changes(table: Table, row: bytes, mutations: list[Any], time: int | None) -> Iterator[Change]:
    key = mapping.key_of(row)
    for is_delete, run in groupby(mutations, lambda mutation: mutation.isDelete):
        if is_delete:
            yield _deletion(table, key, [mutation.column for mutation in run], time)
        else:
            cells = {_cell_name(table, put.column): put.value or b"" for put in run}
            yield Put(key, rows.pack_cells(cells), time=time)


async def mutate(
    table: Table, mutations: Iterable[tuple[bytes, list[Any]]], timestamp: int | None
) -> None:
    """Check every row's mutations, and then make them. Each row is atomic."""
    time = mapping.time_of(timestamp)
    batches: list[list[Change]] = [[]]
    size = 0
    for row, of_row in mutations:
        if size >= _BATCH_BYTES or len(batches[-1]) >= limits.BATCH_ROWS:
            batches.append([])
            size = 0
        batches[-1] += _changes(table, row, of_row, time)
        size += sum(len(row) + len(one.column) + len(one.value or b"") for one in of_row)
    for batch in batches:
        await table.access.write_all(batch)


async def delete(table: Table, row: bytes, column: bytes | None, timestamp: int | None) -> None:
    key, time = mapping.key_of(row), mapping.time_of(timestamp)
    change = Delete(key, time=time) if column is None else _deletion(table, key, [column], time)
    await table.access.write_all([change])


async def _current(table: Table, key: bytes, names: list[str]) -> dict[str, Any]:
    [stored] = await table.access.get([key], Selection(names))
    return rows.newest(stored) if stored else {}


async def _has_written(table: Table, change: Change) -> tuple[bool, Any]:
    """Make a change and return its result too, unless the row is no longer as it was read."""
    outcome = (await table.access.write([change])).get(0)
    if outcome and outcome.error and outcome.error.code == Conflict.code:
        return False, None
    return True, changes.result_of(outcome, change)


async def _swap(table: Table, key: bytes, cells: dict[str, Any], expect: dict[str, Any]) -> bool:
    put = Put(key, rows.pack_cells(cells), expect=stored_values.pack(expect))
    return (await _has_written(table, put))[0]


def _counter(value: Any, name: str) -> int:
    if type(value) is bytes and len(value) == 8:
        return int.from_bytes(value, signed=True)
    if type(value) is int and value in mapping.LONGS:
        return value
    raise Conflict(f"the counter {name!r:.80} must be a 64-bit integer, not {value!r:.80}")


async def increment(table: Table, row: bytes, column: bytes, amount: int) -> int:
    key = mapping.key_of(row)
    name = _cell_name(table, column + b":" if table.is_strict and b":" not in column else column)
    while True:
        # The region would also add to a float, or go past 64 bits, so the cell is checked first.
        cells = await _current(table, key, [name])
        found = cells.get(name, 0)
        total = _counter(_counter(found, name) + amount, name)
        if cells and not amount:
            return total
        if type(found) is bytes:  # As an integer, it takes further increments without a race.
            is_done = await _swap(table, key, {name: total}, cells)
        else:
            change = Increment(key, name, stored_values.pack(amount))
            is_done, total = await _has_written(table, change)
        if is_done:
            return _counter(total, name)


async def check_and_put(table: Table, row: bytes, column: bytes, value: bytes, put: Any) -> bool:
    """As in HBase, an empty `value` matches both a missing cell and an empty one."""
    if put.isDelete:
        raise InvalidRequest("checkAndPut takes a put, not a delete")
    key, name = mapping.key_of(row), _cell_name(table, column)
    cells = {_cell_name(table, put.column): put.value or b""}
    while True:
        found = await _current(table, key, [name])
        if mapping.shown(found.get(name, b"")) != value:
            return False
        if await _swap(table, key, cells, {name: found.get(name)}):
            return True


async def append(
    table: Table, row: bytes, columns: list[bytes], values: list[bytes]
) -> list[bytes]:
    """Return the columns' new values."""
    if not columns or not len(columns) == len(set(columns)) == len(values):
        raise InvalidRequest("append takes distinct columns, and one value for each")
    key, names = mapping.key_of(row), [_cell_name(table, column) for column in columns]
    while True:
        found = await _current(table, key, names)
        joined = [
            mapping.shown(found.get(name, b"")) + value
            for name, value in zip(names, values, strict=True)
        ]
        cells = dict(zip(names, joined, strict=True))
        if await _swap(table, key, cells, {name: found.get(name) for name in names}):
            return joined
