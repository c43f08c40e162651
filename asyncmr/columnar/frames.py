"""Tables as frames, for the shuffle and for files between steps. A frame is an Arrow IPC stream."""

from collections.abc import Iterator

import pyarrow as pa

from asyncmr.base import limits
from asyncmr.base.errors import TooLarge

MOST_BYTES = 4 * limits.MIB


def pieces(table: pa.Table, most_bytes: int = MOST_BYTES) -> Iterator[pa.Table]:
    """Cuts a table into slices. Only a single row may be over twice `most_bytes`."""
    if len(table) > 1 and (size := table.nbytes) > 2 * most_bytes:
        rows = max(1, len(table) * most_bytes // size)
        for start in range(0, len(table), rows):
            yield from pieces(table.slice(start, rows), most_bytes)
    elif len(table):
        yield table


def packed(table: pa.Table) -> bytes:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    if sink.tell() > limits.RECORD_BYTES:
        raise TooLarge(f"a row is larger than the limit of {limits.RECORD_BYTES:,} bytes")
    return bytes(sink.getvalue())


def unpacked(frame: bytes) -> pa.Table:
    return pa.ipc.open_stream(frame).read_all()


def is_frame(data: bytes) -> bool:
    return data.startswith(b"\xff\xff\xff\xff")
