"""Row keys. They are stored in the kernel's encoding, so rows sort as a job's keys do."""

from contextlib import suppress
from typing import Any

from asyncmr import kernel
from asyncmr.base import limits, stored_values
from asyncmr.base.errors import InvalidRequest, TooLarge
from asyncmr.kernel.plain.keys import END, FINER, MAX_DEPTH, NONE

FIRST = bytes([NONE])  # No key is lower, which leaves room below for a region's own records.
BEYOND = b"\xff"
_EXACT = str, bytes, int


def encode(key: Any) -> bytes:
    try:
        encoded = kernel.encode_key(key)
    except (TypeError, ValueError) as error:
        raise InvalidRequest(str(error)) from None
    if len(encoded) > limits.ROW_KEY_BYTES:
        raise TooLarge(f"a row's key is past the limit of {limits.ROW_KEY_BYTES:,} bytes")
    if len(encoded) > stored_values.INTEGER_BITS // 8:
        stored_values.pack(key)  # Refuses an integer that could not be printed.
    return encoded


def original(key: Any, encoded: bytes) -> bytes:
    """Pack a key that decoding would not give back, such as 1.0 or True. Others need nothing."""
    if type(key) in _EXACT:
        return b""
    packed = stored_values.pack(key)
    with suppress(ValueError):
        if stored_values.pack(kernel.decode_key(encoded)) == packed:
            return b""
    return packed


def decode(encoded: bytes, packed: bytes) -> Any:
    return stored_values.unpack(packed) if packed else kernel.decode_key(encoded)


def boundary(encoded: bytes | None) -> Any:
    """Decode a region's start or stop. A Decimal comes out as the nearest float below it."""
    if not encoded:
        return None
    cuts = [at for at, byte in enumerate(encoded) if byte == FINER]
    for end in len(encoded), *cuts:
        for depth in range(MAX_DEPTH + 1):
            with suppress(ValueError):
                key = kernel.decode_key(encoded[:end] + bytes([END]) * depth)
                stored_values.pack(key)  # A huge Decimal decodes to an integer past the limit.
                return key
    return encoded


def span(start: Any = None, stop: Any = None, prefix: Any = None) -> tuple[bytes, bytes]:
    """Return the encoded range of the keys that are within all of these bounds."""
    low = FIRST if start is None else encode(start)
    high = BEYOND if stop is None else encode(stop)
    if prefix is None:
        return low, high
    if isinstance(prefix, tuple):
        # After a whole item comes another or the tuple's end. A higher byte continues the item.
        head = encode(prefix)[:-1]
        return max(low, head), min(high, head + bytes([FINER]))
    if not isinstance(prefix, str | bytes):
        raise InvalidRequest(f"a prefix is text, bytes or a tuple, not {prefix!r:.80}")
    head = encode(prefix)
    stem = head.rstrip(b"\xff")
    return max(low, head), min(high, stem[:-1] + bytes([stem[-1] + 1]))
