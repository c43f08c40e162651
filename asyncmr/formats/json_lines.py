"""The JSON Lines format, which has one JSON value on each line."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, timedelta
from typing import IO, Any

import msgspec

from asyncmr.base import python_values
from asyncmr.formats.base import Format, Pair, Source
from asyncmr.formats.text import Text
from asyncmr.wire.tasks import Splitting


class JsonLines(Format):
    """Reads lines as (byte offset, parsed value).

    Writes the value alone if the key is None, and otherwise `{"key": ..., "value": ...}`.
    """

    splitting = "anywhere"

    def _finest_splitting(self, encoding: str) -> Splitting:
        return Text()._finest_splitting(encoding)

    def read(self, source: Source) -> Iterator[Pair]:
        return self._values(source, Text().read(source))

    def _values(self, source: Source, lines: Iterable[Pair]) -> Iterator[Pair]:
        decode = msgspec.json.Decoder().decode
        for offset, line in lines:
            try:
                value = decode(line)
            except (ValueError, RecursionError):
                if not line.strip():
                    continue
                try:
                    # Unlike msgspec, `json` accepts NaN. Concatenated files have BOMs inside.
                    value = json.loads(line.removeprefix("\ufeff"))
                except (ValueError, RecursionError) as error:
                    reason = getattr(error, "msg", error)
                    if line.strip() in ("[", "{"):
                        reason = "this is JSON spread over lines, not JSON Lines"
                    source.reject(offset, f"a line is not one whole JSON value ({reason})", line)
                    continue
            yield offset, value

    def _fit(self, schemas: list[bytes], earlier: Source) -> bytes:
        next(self.read(replace(earlier, encoding="utf-8")), None)  # It raises unless that is JSON.
        return b""

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        for key, value in pairs:
            file.write(to_json(value if key is None else {"key": key, "value": value}) + b"\n")


def _from_other_libraries(value: Any) -> Any:
    """Converts a value from numpy, pandas or a similar library to one that JSON can hold."""
    if python_values.is_missing(value):
        return None
    if (items := python_values.contents_of(value)) is not None:
        return items
    if (own := python_values.scalar(value)) is not value:
        return own
    if isinstance(value, date | timedelta) and hasattr(value, "isoformat"):
        return value.isoformat().replace("+00:00", "Z")  # A pandas time, with nanoseconds.
    if python_values.numpy_kind(value) in ("M", "m"):
        return str(value)
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} cannot be written as JSON")
    return value.tolist()


def to_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=_from_other_libraries)
    except UnicodeEncodeError:  # A lone surrogate, as in truncated text, must be escaped.
        plain = msgspec.to_builtins(value, enc_hook=_from_other_libraries)
        return json.dumps(plain, separators=(",", ":")).encode()
