"""The interface of a format."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import IO, Any, get_args

from asyncmr.base.errors import BadInput, InvalidRequest
from asyncmr.wire.tasks import Splitting

Pair = tuple[Any, Any]
# The bytes that each part of a table starts with, and a function that writes the rest of a part.
Part = tuple[bytes, Callable[[IO[bytes]], None]]


@dataclass
class Source:
    """The part of a file that one task reads: the records that start in `start` to `end`.

    `file` is binary, decompressed and at position 0. `end` is None for a whole file.
    """

    path: str
    file: IO[bytes]
    _: KW_ONLY
    start: int = 0
    end: int | None = None
    encoding: str = "utf-8"
    _set_aside: Callable[[str, Any, str, Any], None] | None = None
    _warn: Callable[[str], None] = warnings.warn

    def reject(self, offset: int, error: str, record: Any = None) -> None:
        """Report a bad record. This raises `BadInput`, unless `max_bad_records` allows it."""
        if self._set_aside is None:
            shown = "" if record is None else f"\nat offset {offset}, record {record!r:.400}"
            raise BadInput(f"{self.path}: {error}{shown}") from None
        self._set_aside(self.path, offset, error, record)


class Format:
    """Subclass it with `read`, `write` or both.

    `splitting` says where a file may be cut between tasks: "never", "anywhere", or at the
    offsets that a "scan" with `record_starts` finds.
    """

    splitting: Splitting = "never"
    # A format for tables leaves here the columns of the part that it wrote last. If they differ
    # between the parts of an output, `_unify` and `_conform` give them all the same.
    _written_schema = b""

    def _finest_splitting(self, encoding: str) -> Splitting:
        return "anywhere"

    def record_starts(self, source: Source) -> Iterator[int]:
        """By default, the keys that `read` gives."""
        return (offset for offset, _ in self.read(source))

    def read(self, source: Source) -> Iterator[Pair]:
        raise InvalidRequest(f"{type(self).__name__} is not an input format")

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        raise InvalidRequest(f"{type(self).__name__} is not an output format")

    def _needs_rows(self) -> bool:
        """Whether a part without rows would have no columns, so that other tools refuse it."""
        return False

    def _unify(self, schemas: list[bytes]) -> bytes:
        """The schema that can hold the rows of all these."""
        raise NotImplementedError

    def _conform(self, source: Source, schema: bytes) -> Part:
        """A part that was written earlier, with that schema."""
        raise NotImplementedError

    def _part(self, pairs: Iterator[Pair]) -> Part:
        return b"", lambda file: self.write(file, pairs)


def splitting_of(format_: Format, encoding: str) -> Splitting:
    """The coarser of what the class declares and what the encoding allows."""
    fine_to_coarse = get_args(Splitting)
    if format_.splitting not in fine_to_coarse:
        raise InvalidRequest(f"a format's splitting is one of: {', '.join(fine_to_coarse)}")
    return max(format_.splitting, format_._finest_splitting(encoding), key=fine_to_coarse.index)
