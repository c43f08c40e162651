"""Stores the lines of standard input as they arrive, as rows, records or documents."""

import os
import select
from collections.abc import Callable, Iterator
from typing import TypeVar

from asyncmr.base import errors, limits
from asyncmr.cli.common import say

Item = TypeVar("Item")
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
            break  # `store_lines` refuses it.
    if held:
        yield bytes(held).removesuffix(b"\n").split(b"\n")


def store_lines(
    descriptor: int,
    parse: Callable[[bytes], list[Item]],
    store: Callable[[list[Item]], object],
    plural: str,
) -> int:
    """Return the number of items. At a bad line, those before it are stored and no others."""
    stored = lines_stored = lines_read = 0

    def outcome() -> str:
        certain = f"{plural} stored before line {lines_stored + 1}: {stored:,}"
        doubtful = f"; some of lines {lines_stored + 1} to {lines_read} may be stored too"
        return certain + (doubtful if lines_read > lines_stored else "")

    try:
        for lines in _batches(descriptor):
            items, refusal = [], None
            for line in lines:
                try:
                    if len(line) > limits.RECORD_BYTES:
                        raise errors.TooLarge(
                            f"it is past the limit of {limits.RECORD_BYTES:,} bytes"
                        )
                    items += parse(line)
                except errors.InvalidRequest as error:
                    refusal = error
                    break
                lines_read += 1
            try:
                store(items)
            except errors.Error as error:
                raise errors.Error(f"{error}; {outcome()}") from None
            stored, lines_stored = stored + len(items), lines_read
            if refusal:
                raise errors.BadInput(
                    f"line {lines_read + 1}: {refusal}; "
                    f"{plural} stored before it: {stored:,}, and none after"
                )
    except KeyboardInterrupt:
        say(outcome())
        raise
    return stored
