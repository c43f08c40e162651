"""HBase's calls. Many differ only in which arguments they take, and so share a method."""

import re
import time
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any

from asyncmr.base.errors import InvalidRequest, NotFound
from asyncmr.gateways.hbase import mapping, reads, writes
from asyncmr.gateways.hbase.definition import thrift
from asyncmr.gateways.hbase.reads import Cell, Query, Row
from asyncmr.gateways.hbase.scanners import Scanner, Scanners
from asyncmr.gateways.hbase.tables import Tables


@cache
def _parameter(argument: str) -> str:
    """Return a method's name for one of the definition's arguments."""
    return (
        "name" if argument.startswith("tableName") else re.sub("(?=[A-Z])", "_", argument).lower()
    )


def _cell(cell: Cell) -> Any:
    return thrift.TCell(
        cell.value if cell.replacement is None else cell.replacement, cell.timestamp
    )


def _result(row: Row, is_sorted: bool = False) -> Any:
    key, cells = row
    if is_sorted:
        return thrift.TRowResult(key, None, [thrift.TColumn(c.column, _cell(c)) for c in cells])
    return thrift.TRowResult(key, {cell.column: _cell(cell) for cell in cells})


class Service:
    def __init__(self, tables: Tables, scanners: Scanners) -> None:
        self._tables = tables
        self._scanners = scanners
        methods: dict[str, Callable[..., Awaitable[Any]]] = {
            "getTableNames": tables.names,
            "createTable": self._create,
            "deleteTable": self._drop,
            "enableTable": partial(self._set_enabled, is_enabled=True),
            "disableTable": partial(self._set_enabled, is_enabled=False),
            "isTableEnabled": self._is_enabled,
            "compact majorCompact": self._compact,
            "getColumnDescriptors": self._descriptors,
            "getTableRegions": self._regions,
            "get getVer getVerTs": self._versions,
            "getRow getRowTs getRowWithColumns getRowWithColumnsTs": self._row,
            "getRows getRowsTs getRowsWithColumns getRowsWithColumnsTs": self._rows,
            "mutateRow mutateRowTs": self._mutate_row,
            "mutateRows mutateRowsTs": self._mutate_rows,
            "deleteAll deleteAllTs deleteAllRow deleteAllRowTs": self._delete,
            "atomicIncrement": self._add,
            "increment": self._increment,
            "incrementRows": self._increment_rows,
            "checkAndPut": self._check_and_put,
            "append": self._append,
            "scannerOpenWithScan": self._open_scan,
            "scannerOpen scannerOpenTs scannerOpenWithStop scannerOpenWithStopTs": self._open_range,
            "scannerOpenWithPrefix": self._open_prefix,
            "scannerGet scannerGetList": self._next_rows,
            "scannerClose": self._close_scan,
        }
        self._methods = {
            name: method for names, method in methods.items() for name in names.split()
        }

    def has(self, name: str) -> bool:
        return name in self._methods

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        if attributes := arguments.pop("attributes", None):
            raise InvalidRequest(f"the attribute {attributes[0][0]!r:.80} is not supported")
        return await self._methods[name](**{_parameter(k): v for k, v in arguments.items()})

    async def _create(self, name: bytes, column_families: list[Any]) -> None:
        await self._tables.create(name, column_families)

    async def _drop(self, name: bytes) -> None:
        await self._tables.drop(name)

    async def _set_enabled(self, name: bytes, is_enabled: bool) -> None:
        await self._tables.set_enabled(name, is_enabled)

    async def _is_enabled(self, name: bytes) -> bool:
        return (await self._tables.fetch(name)).is_enabled

    async def _compact(self, name: bytes) -> None:
        """Regions compact themselves, so this only checks the table. It may be given a region."""
        await self._tables.enabled(name.partition(b",")[0])

    async def _descriptors(self, name: bytes) -> dict[bytes, Any]:
        return (await self._tables.fetch(name)).descriptors()

    async def _regions(self, name: bytes) -> list[Any]:
        try:
            return (await self._tables.fetch(name)).regions()
        except NotFound:  # As in HBase.
            return []

    async def _versions(
        self,
        name: bytes,
        row: bytes,
        column: bytes,
        num_versions: int = 1,
        timestamp: int | None = None,
    ) -> list[Any]:
        if num_versions < 1:
            raise InvalidRequest(f"numVersions must be at least 1, not {num_versions}")
        query = Query(await self._tables.enabled(name), [column], timestamp, num_versions)
        return [_cell(cell) for _, cells in await reads.get(query, [row]) for cell in cells]

    async def _row(self, name: bytes, row: bytes, **which: Any) -> list[Any]:
        return await self._rows(name, [row], **which)

    async def _rows(
        self,
        name: bytes,
        rows: list[bytes],
        columns: list[bytes] | None = None,
        timestamp: int | None = None,
    ) -> list[Any]:
        query = Query(await self._tables.enabled(name), columns, timestamp)
        return list(map(_result, await reads.get(query, rows)))

    async def _mutate_row(
        self, name: bytes, row: bytes, mutations: list[Any], timestamp: int | None = None
    ) -> None:
        await writes.mutate(await self._tables.enabled(name), [(row, mutations)], timestamp)

    async def _mutate_rows(
        self, name: bytes, row_batches: list[Any], timestamp: int | None = None
    ) -> None:
        mutations = ((batch.row, batch.mutations) for batch in row_batches)
        await writes.mutate(await self._tables.enabled(name), mutations, timestamp)

    async def _delete(
        self, name: bytes, row: bytes, column: bytes | None = None, timestamp: int | None = None
    ) -> None:
        await writes.delete(await self._tables.enabled(name), row, column, timestamp)

    async def _add(self, name: bytes, row: bytes, column: bytes, value: int) -> int:
        return await writes.increment(await self._tables.enabled(name), row, column, value)

    async def _increment(self, increment: Any) -> None:
        await self._add(increment.table, increment.row, increment.column, increment.ammount)

    async def _increment_rows(self, increments: list[Any]) -> None:
        for increment in increments:
            await self._increment(increment)

    async def _check_and_put(
        self, name: bytes, row: bytes, column: bytes, value: bytes | None, mput: Any
    ) -> bool:
        table = await self._tables.enabled(name)
        return await writes.check_and_put(table, row, column, value or b"", mput)

    async def _append(self, append: Any) -> list[Any]:
        table = await self._tables.enabled(append.table)
        values = await writes.append(table, append.row, append.columns, append.values)
        now = time.time_ns() // 1_000_000  # A region does not tell the time that it gave a put.
        columns = (column.partition(b":") for column in append.columns)
        return [thrift.TCell(value, now) for _, value in sorted(zip(columns, values, strict=True))]

    async def _open_scan(self, name: bytes, scan: Any) -> int:
        return await self._scanners.add(Scanner(await self._tables.enabled(name), scan))

    async def _open_range(
        self,
        name: bytes,
        start_row: bytes | None,
        columns: list[bytes] | None,
        stop_row: bytes | None = None,
        timestamp: int | None = None,
    ) -> int:
        return await self._open_scan(name, thrift.TScan(start_row, stop_row, timestamp, columns))

    async def _open_prefix(
        self, name: bytes, start_and_prefix: bytes, columns: list[bytes] | None
    ) -> int:
        stop = mapping.after_prefix(start_and_prefix)
        return await self._open_range(name, start_and_prefix, columns, stop)

    async def _next_rows(self, id: int, nb_rows: int = 1) -> list[Any]:
        scanner = self._scanners.use(id)
        await self._tables.enabled(scanner.table)
        return [_result(row, scanner.is_sorted) for row in await scanner.take(nb_rows)]

    async def _close_scan(self, id: int) -> None:
        await self._scanners.close(id)
