"""Turns tables into Python rows, for the steps and outputs that take pairs."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from asyncmr.formats import parquet

_AT_ONCE = 2048


def of(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(_AT_ONCE):
        yield from parquet.python_rows("a batch", batch)


def key_of(row: dict[str, Any], names: Sequence[str]) -> Any:
    """The value of a single column, or else a tuple."""
    return row[names[0]] if len(names) == 1 else tuple(row[name] for name in names)
