"""Packs records into batches, the unit in which they are sent, stored and unpacked."""

from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from typing import Any

import msgpack
import xxhash
from msgspec import Struct

from asyncmr import kernel
from asyncmr.base import limits, stored_values
from asyncmr.base.errors import InvalidRequest, TooLarge

_BATCH_RECORDS = 1000
_BATCH_BYTES = limits.MIB  # A reader gets a whole batch, even for one of its records.


class Batch(Struct, array_like=True):
    """`values` is a packed list, and so is `keys` unless all the records share `key`."""

    count: int
    values: bytes
    key: bytes = b""
    keys: bytes = b""

    @property
    def size(self) -> int:
        return len(self.values) + len(self.key) + len(self.keys)

    def unpacked(self) -> tuple[Iterable[Any], list[Any]]:
        """Return the records' keys and their values."""
        values = stored_values.unpack(self.values)
        if self.keys:
            return stored_values.unpack(self.keys), values
        return repeat(stored_values.unpack(self.key) if self.key else None, self.count), values

    def pairs(self) -> Iterator[tuple[Any, Any]]:
        return zip(*self.unpacked(), strict=True)


def hash_of(key: Any) -> int:
    """Modulo the number of partitions, this is the key's partition. It must never change."""
    try:
        encoded = kernel.encode_key(key)
    except (TypeError, ValueError) as error:
        raise InvalidRequest(str(error)) from None
    if len(encoded) > limits.RECORD_KEY_BYTES:
        raise TooLarge(f"a record's key is past the limit of {limits.RECORD_KEY_BYTES:,} bytes")
    return xxhash.xxh3_64_intdigest(encoded)


def _cut(values: list[Any]) -> Iterator[tuple[int, bytes]]:
    """Pack values as few lists of a modest size, and yield each with its length."""
    packed = stored_values.pack(values)
    if len(packed) <= _BATCH_BYTES or len(values) == 1:
        yield len(values), packed
        return
    step = max(1, len(values) * _BATCH_BYTES // (2 * len(packed)))
    for start in range(0, len(values), step):
        yield from _cut(values[start : start + step])


def of_values(values: Iterable[Any], key: Any) -> list[Batch]:
    """Pack the records of one append."""
    packed_key = b"" if key is None else stored_values.pack(key)
    found, size, remaining = [], 0, iter(values)
    while some := list(islice(remaining, _BATCH_RECORDS)):
        for count, packed in _cut(some):
            found.append(Batch(count, packed, packed_key))
            if (size := size + len(packed)) > limits.APPEND_BYTES:
                raise TooLarge(
                    f"an append is past the limit of {limits.APPEND_BYTES:,} bytes; "
                    "send its records in several"
                )
    return found


class Gatherer:
    """Packs records that come one at a time, each with its own key.

    Each is packed at once, since a job may go on to change a value that it has yielded.
    """

    def __init__(self) -> None:
        self.size = 0
        self._batches: list[Batch] = []
        self._keys, self._values, self._count = bytearray(), bytearray(), 0

    def add(self, key: Any, value: Any) -> int:
        """Return the record's size."""
        packed_key, packed = stored_values.pack(key), stored_values.pack(value)
        if len(packed) > limits.APPEND_BYTES:
            raise TooLarge(f"a record is past the limit of {limits.APPEND_BYTES:,} bytes")
        self._keys += packed_key
        self._values += packed
        self._count += 1
        if self._count == _BATCH_RECORDS or len(self._values) > _BATCH_BYTES:
            self.finish()
        self.size += (size := len(packed_key) + len(packed))
        return size

    def finish(self) -> list[Batch]:
        """Return all the batches so far."""
        if count := self._count:
            head = msgpack.Packer().pack_array_header(count)
            self._batches.append(Batch(count, head + self._values, keys=head + self._keys))
            self._keys, self._values, self._count = bytearray(), bytearray(), 0
        return self._batches
