"""The buffers for a map's output: the sort buffer, and the table that groups pairs to combine."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from asyncmr.base.serialization import pack_value, unpack_value

from .applied import Pair
from .keys import key_parts
from .records import Record, check_size, take_frame
from .text import split_line

# What Python's objects cost beside the bytes that they hold.
_RECORD_OVERHEAD_BYTES = 300
_VALUE_OVERHEAD_BYTES = 56


def stable_hash(group: bytes) -> int:
    """FNV-1a, with its high bits folded down, since the low ones mix poorly."""
    state = 0x811C9DC5
    for byte in group:
        state = (state ^ byte) * 0x01000193 & 0xFFFFFFFF
    return state ^ state >> 15


def hadoop_hash(key: bytes, state: int = 1) -> int:
    """Hadoop's hash of a Text key, which puts a Streaming job's lines in the same part files."""
    for byte in key:
        state = (31 * state + (byte - 256 if byte > 127 else byte)) & 0x7FFFFFFF
    return state


def checked_partition(chosen: Any, partitions: int) -> int:
    if not hasattr(chosen, "__index__") or not 0 <= chosen < partitions:
        raise ValueError(f"partition must return 0 to {partitions - 1}, not {chosen!r:.80}")
    return operator.index(chosen)


class SortBuffer:
    """Collects records, then gives them back by partition and key. Ties keep their order.

    A record's partition is `partition(key, partitions)` if that is given, else the range between
    `boundaries` in which its group falls, else a hash.
    """

    def __init__(
        self,
        capacity_bytes: int,
        partitions: int,
        partition: Callable[[Any, int], int] | None = None,
        boundaries: Sequence[bytes] | None = None,
        secondary: bool = False,
    ) -> None:
        self.count = 0
        self._capacity_bytes = capacity_bytes
        self._partition = partition
        self._boundaries = boundaries
        self._secondary = secondary
        self._records: list[list[Record]] = [[] for _ in range(partitions)]
        self._used_bytes = 0

    def fill(self, pairs: Iterable[Pair]) -> bool:
        """Adds pairs until they run out or the buffer is full. Returns True if it is full."""
        for key, value in pairs:
            record = Record(*key_parts(key, self._secondary), pack_value(value))
            if self._add(record, key[0] if self._secondary else key, stable_hash, record.group):
                return True
        return False

    def fill_lines(
        self,
        chunk: bytes,
        start: int,
        separator: bytes,
        fields: int,
        keep_separator: bool,
        sort_key: Callable[[bytes], bytes] | None = None,
    ) -> int:
        """Adds the LF-ended lines of `chunk` from `start`, each split by `split_line`.

        Returns the position to resume from if the buffer is full, and otherwise -1.
        """
        while start < len(chunk):
            end = chunk.index(b"\n", start)
            key, value = split_line(chunk[start:end], separator, fields, keep_separator)
            # The original gets a leading byte, since an empty one would mean that there is none.
            sort, original = (sort_key(key), b"=" + key) if sort_key else (key, b"")
            start = end + 1
            if self._add(Record(sort, len(sort), original, value), key, hadoop_hash, key):
                return start
        return -1

    def _add(self, record: Record, key: Any, hash_: Callable[[bytes], int], hashed: bytes) -> bool:
        size = len(record.sort) + len(record.original) + len(record.value)
        check_size(size)
        partitions = len(self._records)
        if self._partition is not None:
            index = checked_partition(self._partition(key, partitions), partitions)
        elif self._boundaries is not None:
            index = bisect_right(self._boundaries, record.group, hi=self._boundary_count())
        else:
            index = hash_(hashed) % partitions
        self._records[index].append(record)
        self.count += 1
        self._used_bytes += size + _RECORD_OVERHEAD_BYTES
        return self._used_bytes >= self._capacity_bytes

    def _boundary_count(self) -> int:
        return min(len(self._boundaries or ()), len(self._records) - 1)

    def frames(self, partition: int) -> Iterator[tuple[int, bytes]]:
        """One partition's records in order, as (count, frame). Call `clear` before adding more."""
        records = map(Record.pack, sorted(self._records[partition], key=lambda r: r.sort))
        return iter(lambda: take_frame(records), (0, b""))

    def clear(self) -> None:
        self._records = [[] for _ in self._records]
        self.count = self._used_bytes = 0


class KeyTable:
    """Groups values by key for the combiner, so that only the combiner's output is sorted.

    With `tally` "sum", small integers are added up as they come, and their total is the first of
    the key's values. With "count", every value counts as the integer 1.
    """

    def __init__(self, capacity_bytes: int, tally: str | None = None) -> None:
        self._capacity_bytes = capacity_bytes
        self._tally = tally
        self._entries: dict[bytes, tuple[Record, list[bytes]]] = {}
        self._totals: dict[bytes, int] = {}
        self._used_bytes = 0

    def fill(self, pairs: Iterable[Pair]) -> bool:
        """Adds pairs until they run out or the table is full. Returns True if it is full."""
        for key, value in pairs:
            sort, group_size, original = key_parts(key, secondary=False)
            if sort not in self._entries:
                check_size(len(sort) + len(original))
                self._entries[sort] = Record(sort, group_size, original, b""), []
                self._used_bytes += len(sort) + len(original) + _RECORD_OVERHEAD_BYTES
            amount = 1 if self._tally == "count" else value
            total = self._totals.get(sort, 0)
            if self._tally and type(amount) is int and max(abs(amount), abs(total)) < 1 << 62:
                self._totals[sort] = total + amount
            else:
                packed = pack_value(value)
                check_size(len(packed))
                self._entries[sort][1].append(packed)
                self._used_bytes += len(packed) + _VALUE_OVERHEAD_BYTES
            if self._used_bytes >= self._capacity_bytes:
                return True
        return False

    def drain(self) -> Iterator[tuple[Any, Iterator[Any]]]:
        """Each key with its values, in order of first appearance. Leaves the table empty."""
        for sort, (record, values) in self._entries.items():
            total = [pack_value(self._totals[sort])] if sort in self._totals else []
            yield record.key(), map(unpack_value, total + values)
        self._entries, self._totals, self._used_bytes = {}, {}, 0
