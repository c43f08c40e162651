"""Typed pairs, for the next job or for Python."""

from collections.abc import Iterator
from typing import IO

from msgpack import UnpackException

from asyncmr import typed
from asyncmr.errors import BadInput, describe
from asyncmr.formats.base import Format, Pair, Source
from asyncmr.worker import kernel


class Msgpack(Format):
    """A stream of two-item arrays, [key, value], encoded as `asyncmr.typed` describes."""

    def read(self, source: Source) -> Iterator[Pair]:
        try:
            for pair in typed.unpack_values(source.file):
                if type(pair) is not list or len(pair) != 2:
                    raise ValueError(f"{pair!r:.80} is not a [key, value] array")
                yield pair[0], pair[1]
        except (ValueError, TypeError, EOFError, UnpackException) as error:
            raise BadInput(
                f"{source.path} is not a whole msgpack file of pairs: {describe(error)}"
            ) from None

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        for key, value in pairs:
            file.write(kernel.pack_value([key, value]))
