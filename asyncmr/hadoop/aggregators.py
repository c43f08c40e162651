"""Implements `-reducer aggregate`, where a key's `Type:` prefix says how to reduce its values."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import groupby
from operator import itemgetter

from asyncmr.base.errors import BadInput

JOINER = b"\n"  # The one byte that neither a key nor a value can hold.
Values = Iterator[bytes]


def java_double(number: float) -> bytes:
    """Formats a number as Java's `Double.toString` does."""
    if not math.isfinite(number):
        return b"NaN" if math.isnan(number) else b"Infinity" if number > 0 else b"-Infinity"
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number).encode()
    mantissa, exponent = f"{Decimal(repr(number)).normalize():E}".split("E")
    return f"{mantissa if '.' in mantissa else mantissa + '.0'}E{int(exponent)}".encode()


def _long(text: bytes) -> int:
    if not re.fullmatch(rb"[-+]?[0-9]+", text) or not -(2**63) <= int(text) < 2**63:
        raise ValueError(f"{text!r:.80} is not a 64-bit integer")
    return int(text)


def _long_sum(values: Values) -> list[bytes]:
    return [b"%d" % ((sum(map(_long, values)) + 2**63) % 2**64 - 2**63)]


def _double_sum(values: Values) -> list[bytes]:
    total = 0.0
    for value in values:  # Not `sum`, which may round more carefully than Java.
        total += float(value.strip().rstrip(b"dDfF"))
    return [java_double(total)]


def _as_java_string(text: bytes) -> bytes:
    """Returns a sort key that orders text as Java orders strings, by UTF-16 code units."""
    return text.decode(errors="replace").encode("utf-16-be")


def _tallies(values: Values) -> list[bytes]:
    counts: Counter[bytes] = Counter()
    for value in values:
        item, tab, count = value.rpartition(b"\t")
        counts[item if tab else value] += _long(count) if tab else 1
    return [b"%b\t%d" % tally for tally in counts.items()]


def _histogram(tallies: list[bytes]) -> bytes:
    counts = sorted(int(tally.rpartition(b"\t")[2]) for tally in tallies)
    mean, squares = sum(counts) / len(counts), 0.0
    for count in counts:
        squares += (count - mean) * (count - mean)
    whole = b"%d\t%d\t%d\t%d" % (len(counts), counts[0], counts[len(counts) // 2], counts[-1])
    return b"\t".join([whole, java_double(mean), java_double(math.sqrt(squares / len(counts)))])


_COMBINERS: dict[bytes, Callable[[Values], list[bytes]]] = {
    b"LongValueSum": _long_sum,
    b"LongValueMax": lambda values: [b"%d" % max(map(_long, values))],
    b"LongValueMin": lambda values: [b"%d" % min(map(_long, values))],
    b"DoubleValueSum": _double_sum,
    b"StringValueMax": lambda values: [max(values, key=_as_java_string)],
    b"StringValueMin": lambda values: [min(values, key=_as_java_string)],
    b"UniqValueCount": lambda values: list(dict.fromkeys(values)),
    b"ValueHistogram": _tallies,
}
_REPORTS: dict[bytes, Callable[[list[bytes]], bytes]] = {
    b"UniqValueCount": lambda distinct: b"%d" % len(distinct),
    b"ValueHistogram": _histogram,
}


def _combined(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, list[bytes]]]:
    sides = (side for chunk in chunks for side in chunk.split(b"\n")[:-1])
    for key, pairs in groupby(zip(sides, sides, strict=True), itemgetter(0)):
        kind, colon, _ = key.partition(b":")
        try:
            if not colon or kind not in _COMBINERS:
                kinds = b", ".join(_COMBINERS).decode()
                raise ValueError(f"it must start with a colon after one of {kinds}")
            yield key, _COMBINERS[kind](map(itemgetter(1), pairs))
        except ValueError as error:
            raise BadInput(f"aggregate cannot reduce the key {key!r:.200}: {error}") from None


def combine(separator: bytes, chunks: Iterable[bytes]) -> Iterator[bytes]:
    for key, values in _combined(chunks):
        yield b"".join(key + separator + value + b"\n" for value in values)


def reduce(separator: bytes, chunks: Iterable[bytes]) -> Iterator[bytes]:
    for key, values in _combined(chunks):
        kind, _, name = key.partition(b":")
        yield name + separator + _REPORTS.get(kind, itemgetter(0))(values) + b"\n"
