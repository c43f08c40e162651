"""Hypothesis strategies for keys, values and damage, and a strict way to compare results."""

import math
import struct
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone

from hypothesis import strategies as st


@dataclass(frozen=True)
class Point:
    x: int
    y: object


def exactly(value):
    """Equal only for values of the same types throughout: 1 is not 1.0, and NaN is NaN."""
    kind = type(value)
    if isinstance(value, tuple | list):
        return kind, [exactly(item) for item in value]
    if isinstance(value, dict):
        return kind, exactly(list(value.items()))
    if isinstance(value, set | frozenset):
        return kind, sorted(map(repr, value))
    if kind is float and not math.isnan(value):
        return kind, struct.pack(">d", value)
    return kind, repr(value)


def outcome(function, *arguments):
    """What a call returns, exactly, or else the word "raised"."""
    try:
        return exactly(function(*arguments))
    except (ValueError, TypeError, IndexError, OverflowError):
        return "raised"


def strings_of(*pieces, max_size=12):
    return st.lists(st.sampled_from(pieces), max_size=max_size).map(pieces[0][:0].join)


# Where an encoding changes its width or its path.
EDGE_INTEGERS = [
    sign * (1 << bits) + step
    for bits in (0, 5, 7, 8, 15, 16, 31, 32, 53, 56, 62, 63, 64, 72, 2048)
    for sign in (1, -1)
    for step in (-1, 0, 1)
]
EDGE_FLOATS = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 255.5, -255.5, 5e-324, -5e-324, 2.0**53, 9e18]
EDGE_FLOATS += [2.0**63, -(2.0**63), 2.0**64, 1e308, -1e308, math.inf, -math.inf, math.nan]

integers = st.sampled_from(EDGE_INTEGERS) | st.integers(-2, 2) | st.integers()
floats = st.sampled_from(EDGE_FLOATS) | st.floats()
numbers = st.booleans() | integers | floats
texts = strings_of("a", "b", "\0", "\x01", "\xff", "\ud800", "\udfff", "\uffff", "😀", max_size=4)
blobs = strings_of(b"a", b"\0", b"\x01", b"\xff", max_size=4)
zones = st.sampled_from([UTC, timezone(timedelta(hours=23)), timezone(-timedelta(minutes=90))])
moments = st.dates() | st.datetimes() | st.datetimes(timezones=zones)

scalar_keys = st.none() | numbers | texts | blobs | moments
keys = st.recursive(scalar_keys, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=5)

_int64 = integers.filter(lambda number: -(1 << 63) <= number < 1 << 64)
_native = st.none() | st.booleans() | _int64 | floats | texts | blobs


def _nested(leaves, names):
    def containers(inner):
        lists = st.lists(inner, max_size=3)
        return lists | lists.map(tuple) | st.dictionaries(names, inner, max_size=3)

    return st.recursive(leaves, containers, max_leaves=6)


unpickled_values = _nested(_native, _native | st.tuples(texts))
values = _nested(
    scalar_keys
    | blobs.map(bytearray)
    | st.decimals(allow_nan=False, places=2)
    | st.sets(integers, max_size=3)
    | st.builds(Point, integers, texts),
    scalar_keys | st.tuples(integers, texts),
)


@st.composite
def damaged(draw, originals):
    """Bytes from `originals`, with some replaced or inserted, and perhaps cut."""
    data = bytearray(draw(originals))
    for _ in range(draw(st.integers(0, 2))):
        place = draw(st.integers(0, len(data)))
        data[place : place + draw(st.integers(0, 1))] = draw(st.binary(min_size=1, max_size=1))
    return bytes(data[: draw(st.none() | st.integers(0, len(data)))])
