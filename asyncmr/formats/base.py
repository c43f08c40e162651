"""The interface of a format."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import IO, Any, get_args

from asyncmr.errors import BadInput, InvalidRequest
from asyncmr.tasks import Splitting

Pair = tuple[Any, Any]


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

    def _finest_splitting(self, encoding: str) -> Splitting:
        return "anywhere"

    def record_starts(self, source: Source) -> Iterator[int]:
        """By default, the keys that `read` gives."""
        return (offset for offset, _ in self.read(source))

    def read(self, source: Source) -> Iterator[Pair]:
        raise InvalidRequest(f"{type(self).__name__} is not an input format")

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        raise InvalidRequest(f"{type(self).__name__} is not an output format")


def splitting_of(format_: Format, encoding: str) -> Splitting:
    """The coarser of what the class declares and what the encoding allows."""
    fine_to_coarse = get_args(Splitting)
    if format_.splitting not in fine_to_coarse:
        raise InvalidRequest(f"a format's splitting is one of: {', '.join(fine_to_coarse)}")
    return max(format_.splitting, format_._finest_splitting(encoding), key=fine_to_coarse.index)
