"""One JSON value a line."""

import json
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from asyncmr.formats.base import Format, Pair, Source
from asyncmr.formats.text import Text
from asyncmr.tasks import Splitting


class JsonLines(Format):
    """In: (byte offset, parsed line). Out: the value, or `{"key": ..., "value": ...}`."""

    def splitting_for(self, encoding: str) -> Splitting:
        return Text().splitting_for(encoding)

    def read(self, source: Source) -> Iterator[Pair]:
        decode = msgspec.json.Decoder().decode
        for offset, line in Text().read(source):
            try:
                value = decode(line)
            except (ValueError, RecursionError):
                if not line.strip():
                    continue
                try:
                    value = json.loads(line)  # It also takes the NaN that Python itself writes.
                except (ValueError, RecursionError) as error:
                    reason = getattr(error, "msg", error)
                    source.reject(offset, f"a line is not one whole JSON value ({reason})", line)
                    continue
            yield offset, value

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        for key, value in pairs:
            file.write(to_json(value if key is None else {"key": key, "value": value}) + b"\n")


def to_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # Half of a surrogate pair, as cut tweets have, needs an escape.
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()
