"""Puts the JSON Lines of `asyncmr table put NAME -` into a table, as they arrive."""

import codecs
import os
import select
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from asyncmr.base import errors, limits, stored_values
from asyncmr.cli.common import say

if TYPE_CHECKING:
    from asyncmr.client.tables import Table

_BATCH_BYTES = 2 * limits.MIB


def _batches(descriptor: int) -> Iterator[list[bytes]]:
    """Yield whole lines once there are enough or the input pauses, so none waits for a writer."""
    held = bytearray()
    while piece := os.read(descriptor, _BATCH_BYTES):
        held += piece
        has_more = len(held) < _BATCH_BYTES and select.select([descriptor], [], [], 0)[0]
        if not has_more and (end := held.rfind(b"\n")) >= 0:
            yield bytes(held[:end]).split(b"\n")
            del held[: end + 1]
        if len(held) > limits.RECORD_BYTES:
            break  # `_pair` refuses it.
    if held:
        yield bytes(held).removesuffix(b"\n").split(b"\n")


def _pair(line: bytes) -> tuple[Any, Any]:
    from asyncmr.tables import changes

    if len(line) > limits.RECORD_BYTES:
        raise errors.TooLarge(f"it is past the limit of {limits.RECORD_BYTES:,} bytes")
    row = stored_values.from_json(line, "it")
    if not (isinstance(row, dict) and row.keys() == {"key", "cells"}):
        raise errors.InvalidRequest('it must be an object with just "key" and "cells"')
    key = stored_values.as_key(row["key"])
    changes.put(key, row["cells"])  # Checked here, where its line is known.
    return key, row["cells"]


def put_lines(table: "Table", descriptor: int) -> int:
    """Return the number of rows. At a bad line, those before it are stored and no others."""
    stored = lines_stored = lines_read = 0

    def outcome() -> str:
        certain = f"rows stored before line {lines_stored + 1}: {stored:,}"
        doubtful = f"; some of lines {lines_stored + 1} to {lines_read} may be stored too"
        return certain + (doubtful if lines_read > lines_stored else "")

    try:
        for lines in _batches(descriptor):
            pairs, refusal = [], None
            for line in lines:
                try:
                    if line := line.removeprefix(codecs.BOM_UTF8).strip():
                        pairs.append(_pair(line))
                except errors.InvalidRequest as error:
                    refusal = error
                    break
                lines_read += 1
            try:
                table.put_many(pairs)
            except errors.Error as error:
                raise errors.Error(f"{error}; {outcome()}") from None
            stored, lines_stored = stored + len(pairs), lines_read
            if refusal:
                raise errors.BadInput(
                    f"line {lines_read + 1}: {refusal}; "
                    f"rows stored before it: {stored:,}, and none after"
                )
    except KeyboardInterrupt:
        say(outcome())
        raise
    return stored
