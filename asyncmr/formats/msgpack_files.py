"""Formats that keep the Python types of pairs, for another job or the SDK to read."""

import struct
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from msgpack import UnpackException

from asyncmr import kernel
from asyncmr.base import serialization
from asyncmr.base.errors import BadInput, describe
from asyncmr.formats.base import Format, Pair, Source

_BATCH_BYTES = 32 << 10


class Msgpack(Format):
    """A stream of two-item arrays, [key, value]. `base/serialization.py` has the encoding."""

    def _values(self, file: IO[bytes]) -> Iterator[Any]:
        return serialization.unpack_values(file)

    def read(self, source: Source) -> Iterator[Pair]:
        try:
            for pair in self._values(source.file):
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


class Batches(Format):
    """The format of the pairs between a pipeline's steps. The kernel decodes a batch in one call.

    A batch is its size as a msgpack uint32, then an array32 of (key, value) tuples.
    """

    def read(self, source: Source) -> Iterator[Pair]:
        return chain.from_iterable(map(kernel.unpack_value, self.packed(source)))

    def packed(self, source: Source) -> Iterator[bytes]:
        while head := source.file.read(5):
            yield source.file.read(int.from_bytes(head[1:]))

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        file.writelines(self._packing(pairs))

    def _packing(self, pairs: Iterator[Pair]) -> Iterator[bytes]:
        pack, packed = kernel.pack_value, bytearray()
        while True:
            count = 0
            for key, value in pairs:
                packed += pack((key, value))
                count += 1
                if len(packed) >= _BATCH_BYTES:
                    break
            if not count:
                return
            yield struct.pack(">BIBI", 0xCE, len(packed) + 5, 0xDD, count) + packed
            packed.clear()
