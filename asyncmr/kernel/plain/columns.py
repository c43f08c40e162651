"""The loops of batch jobs that Arrow has no function for."""

import operator
import re
from array import array
from itertools import pairwise, repeat
from typing import Any

_FNV_BASIS, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3


def hash_values(data: memoryview, offsets: memoryview | None, width: int) -> bytes:
    """The 64-bit FNV-1a hash of each value in `data`, in the machine's byte order.

    Values lie between 32-bit `offsets`, or else are `width` bytes each.
    """
    hashes = array("Q")
    for start, end in pairwise(range(0, len(data) + 1, width) if offsets is None else offsets):
        state = _FNV_BASIS
        for byte in data[start:end]:
            state = (state ^ byte) * _FNV_PRIME % (1 << 64)
        hashes.append(state)
    return hashes.tobytes()


def number_values(data: memoryview, offsets: memoryview) -> tuple[bytes, bytes]:
    """Numbers the different values between 32-bit `offsets`, in order of their first appearance.

    Returns the number of each value, and where each number first appears, as 64-bit integers.
    """
    numbers, firsts, known = array("q"), array("q"), dict[bytes, int]()
    for index, (start, end) in enumerate(pairwise(offsets)):
        if not 0 <= start <= end <= len(data):
            raise IndexError(f"value {index} is outside the data")
        numbers.append(known.setdefault(bytes(data[start:end]), len(known)))
        if len(known) > len(firsts):
            firsts.append(index)
    return numbers.tobytes(), firsts.tobytes()


def fold_slots(slots: memoryview, values: memoryview | None, function: str, size: int) -> bytes:
    """Folds each value into its slot, and returns all `size` slots, of the values' type.

    `slots` are 64-bit integers, and so are `values`, unless they are floats for "sum". The other
    functions are "min", "max", and "count", which has no values. No sum may overflow.
    """
    start = {"min": (1 << 63) - 1, "max": -(1 << 63)}.get(function, 0)
    found: array[Any] = array("q" if values is None else values.format, [start]) * size
    fold: Any = {"min": min, "max": max}.get(function, operator.add)
    for slot, value in zip(slots, repeat(1) if values is None else values, strict=False):
        if not 0 <= slot < size:
            raise IndexError(f"there is no slot {slot}")
        found[slot] = fold(found[slot], value)
    return found.tobytes()


def whole_csv_rows(data: bytes, delimiter: int) -> int:
    """The length of `data` up to its last line ending that is not inside quotes.

    As in Python's `csv`, a quote opens a quoted cell only at the start of a cell.
    """
    cell_end = re.escape(bytes([delimiter])) + rb"\r\n"
    cell = rb'(?:"(?:[^"]++|"")*+"|(?!"))[^%b]*+' % cell_end
    found = re.match(rb"(?:(?:%b%b)*+%b[\r\n])*+" % (cell, cell_end[:-4], cell), data)
    return found.end() if found else 0
