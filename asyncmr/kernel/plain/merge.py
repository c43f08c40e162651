"""Merges sorted runs of records, and groups the result by key."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from asyncmr.base.serialization import unpack_value

from .records import Record, read_frame, take_frame

HEAVIEST_KEPT = 5


def stale_values() -> RuntimeError:
    return RuntimeError("a key's values can be read only until reduce returns; keep list(values)")


def keep_heaviest(heaviest: list[tuple[int, Any]], count: int, key: Any) -> int:
    """Adds a key to the ranking of the heaviest. Returns the count that a later key must exceed."""
    heaviest.append((count, key))
    heaviest.sort(key=lambda entry: -entry[0])
    del heaviest[HEAVIEST_KEPT:]
    return heaviest[-1][0] if len(heaviest) == HEAVIEST_KEPT else 0


class Merger:
    """Merges sorted runs of frames into one order. Of equal keys, the earlier run's come first."""

    def __init__(self, runs: Iterable[Iterable[bytes]]) -> None:
        self.count = 0
        streams = [chain.from_iterable(map(read_frame, run)) for run in runs]
        self._merged = heapq.merge(*streams, key=lambda record: record.sort)
        self._failure: BaseException | None = None
        self.head = next(self._merged, None)

    def check(self) -> None:
        """Raises any earlier read error again.

        User code may have caught that error, and the input must not then seem to have ended.
        """
        if self._failure:
            raise self._failure

    def advance(self) -> None:
        self.count += 1
        try:
            self.head = next(self._merged, None)
        except BaseException as error:
            self._failure = error
            raise

    def _records(self) -> Iterator[Record]:
        self.check()
        while record := self.head:
            self.advance()
            yield record

    def take_frame(self) -> tuple[int, bytes]:
        """The next records as (count, frame); (0, b"") at the end."""
        return take_frame(map(Record.pack, self._records()))

    def take_lines(self, separator: bytes) -> bytes:
        """The next records that came from `fill_lines`, as lines again; b"" at the end."""
        return take_frame(
            (record.original[1:] if record.original else record.sort)
            + separator
            + record.value
            + b"\n"
            for record in self._records()
        )[1]


class Groups:
    """Iterates over a merger's records as (key, values).

    `heaviest` lists the keys with the most values, as (count, key). With `keyed`, each value comes
    as a pair with its own key, which may differ from other keys that compare equal to it.
    """

    def __init__(self, merger: Merger, secondary: bool = False, keyed: bool = False) -> None:
        self.heaviest: list[tuple[int, Any]] = []
        self._merger = merger
        self._secondary = secondary
        self._keyed = keyed
        self._values: _Values | None = None
        self._key: Any = None
        self._first = self._to_beat = 0

    def __iter__(self) -> "Groups":
        return self

    def __next__(self) -> tuple[Any, Iterator[Any]]:
        merger = self._merger
        merger.check()
        if values := self._values:
            while merger.head and merger.head.group == values.group:
                merger.advance()
            values.stale, self._values = True, None
            if (count := merger.count - self._first) > self._to_beat:
                self._to_beat = keep_heaviest(self.heaviest, count, self._key)
        if merger.head is None:
            raise StopIteration
        self._key = merger.head.key()[0] if self._secondary else merger.head.key()
        self._first = merger.count
        self._values = _Values(merger, merger.head.group, self._keyed)
        return self._key, self._values


class _Values:
    def __init__(self, merger: Merger, group: bytes, keyed: bool) -> None:
        self.merger = merger
        self.keyed = keyed
        self.group = group
        self.stale = False

    def __iter__(self) -> "_Values":
        return self

    def __next__(self) -> Any:
        if self.stale:
            raise stale_values()
        self.merger.check()
        if self.merger.head is None or self.merger.head.group != self.group:
            raise StopIteration
        value = unpack_value(self.merger.head.value)
        if self.keyed:
            value = self.merger.head.key(), value
        self.merger.advance()
        return value
