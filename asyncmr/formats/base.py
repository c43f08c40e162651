"""`Format`, the base class of all formats, and `Source`, the input that a format reads."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import IO, Any, get_args

from asyncmr.base.errors import BadInput, InvalidRequest
from asyncmr.wire.tasks import Splitting

PARQUET_MARK = b"PAR1\x15"
Pair = tuple[Any, Any]
# A part file to write: its header, and a function that writes the rest of it.
Part = tuple[bytes, Callable[[IO[bytes]], None]]


@dataclass
class Source:
    """The part of a file that one task reads: the records that start from `start` up to `end`.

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
    """Turns files into pairs, or pairs into files. A subclass defines `read`, `write` or both.

    `splitting` says where a file may be split between tasks: "never", "anywhere", or "scan" for
    only the offsets that `record_starts` yields.
    """

    splitting: Splitting = "never"
    # A tabular format stores here the schema of the part that it wrote last. If the parts of an
    # output have different schemas, `_unify` and `_conform` rewrite them with a common one.
    _written_schema = b""
    _reads_ahead = True  # False for a format that skips most of a file, such as unwanted columns.

    def _finest_splitting(self, encoding: str) -> Splitting:
        """Returns the finest splitting that is safe for a file in this encoding."""
        return "anywhere"

    def record_starts(self, source: Source) -> Iterator[int]:
        """Yields the offsets at which records start. By default, these are the keys from `read`."""
        return (offset for offset, _ in self.read(source))

    def read(self, source: Source) -> Iterator[Pair]:
        """Yields a (key, value) pair for each record that starts in the source's range."""
        raise InvalidRequest(f"{type(self).__name__} is not an input format")

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        """Writes the pairs as one part file."""
        raise InvalidRequest(f"{type(self).__name__} is not an output format")

    def _needs_rows(self) -> bool:
        """Whether a part without rows must be left out, since it would have no columns."""
        return False

    def _unify(self, schemas: list[bytes]) -> bytes:
        """Returns a schema that can hold the rows of all these schemas."""
        raise NotImplementedError

    def _fit(self, schemas: list[bytes], earlier: Source) -> bytes:
        """As `_unify`, but the schema must be that of an earlier part. Raises `ValueError`."""
        if earlier.file.peek(5)[:5] == PARQUET_MARK:  # type: ignore[attr-defined]
            raise ValueError("that is Parquet")
        return b""

    def _conform(self, source: Source, schema: bytes) -> Part:
        """Rewrites an existing part with the schema that `_unify` returned."""
        raise NotImplementedError

    def _expect(self, schemas: list[bytes]) -> None:
        """Is told the schemas of the parts that the step before has written, if they differ."""

    def _part(self, pairs: Iterator[Pair]) -> Part:
        return b"", lambda file: self.write(file, pairs)


def splitting_of(format_: Format, encoding: str) -> Splitting:
    """Returns the coarser of the splitting that a format declares and what the encoding allows."""
    fine_to_coarse = get_args(Splitting)
    if format_.splitting not in fine_to_coarse:
        raise InvalidRequest(f"a format's splitting is one of: {', '.join(fine_to_coarse)}")
    return max(format_.splitting, format_._finest_splitting(encoding), key=fine_to_coarse.index)
