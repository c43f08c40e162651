"""The interface of a format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from asyncmr.errors import InvalidRequest
from asyncmr.tasks import Splitting

Pair = tuple[Any, Any]


@dataclass
class Source:
    """The part of a file that one task reads: the records that start in `start` to `end`.

    `file` is binary, decompressed and at position 0. `end` is None for a whole file.
    """

    path: str
    file: IO[bytes]
    start: int = 0
    end: int | None = None
    encoding: str = "utf-8"


class Format:
    """Subclass it with `read`, `write` or both."""

    splitting: Splitting = "never"

    def splitting_for(self, encoding: str) -> Splitting:
        return self.splitting

    def read(self, source: Source) -> Iterator[Pair]:
        raise InvalidRequest(f"{type(self).__name__} is not an input format")

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        raise InvalidRequest(f"{type(self).__name__} is not an output format")
