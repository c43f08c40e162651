"""Encoded keys sort and group as the keys do."""

import math
from collections import namedtuple
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import IntEnum, StrEnum
from fractions import Fraction
from itertools import product
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.strategies import EDGE_FLOATS, EDGE_INTEGERS, exactly, keys

Visit = namedtuple("Visit", "page count")
Level = IntEnum("Level", "LOW HIGH")
Colour = StrEnum("Colour", "RED")


def rank(key):
    """The documented order: by kind, and Python's own within a kind."""
    match key:
        case None:
            return (0,)
        case float() if math.isnan(key):
            return (2,)
        case int() | float() | Decimal():
            return 1, key
        case str():
            return 3, key
        case bytes():
            return 4, key
        case datetime():
            return 7 if key.tzinfo else 6, key
        case date():
            return 5, key
        case UUID():
            return 8, key
    return 9, [rank(item) for item in key]


def assert_same_order(kernel, some_keys):
    ranked = [(key, rank(key), kernel.encode_key(key)) for key in some_keys]
    for (a, a_rank, a_bytes), (b, b_rank, b_bytes) in product(ranked, repeat=2):
        assert (a_bytes < b_bytes, a_bytes == b_bytes) == (a_rank < b_rank, a_rank == b_rank), (
            a,
            b,
        )


def reduced(kernel, pairs):
    buffer = kernel.SortBuffer(1 << 20, 1)
    buffer.fill(pairs)
    merger = kernel.Merger([[frame for _, frame in buffer.frames(0)]])
    return [(key, list(values)) for key, values in kernel.Groups(merger)]


@given(st.lists(keys, min_size=2, max_size=6))
def test_keys_sort_and_group_as_they_compare(kernel, some_keys):
    assert_same_order(kernel, some_keys)

    groups = {}
    for index, key in sorted(enumerate(some_keys), key=lambda entry: rank(entry[1])):
        groups.setdefault(kernel.encode_key(key), (key, []))[1].append(index)
    pairs = [(key, index) for index, key in enumerate(some_keys)]
    assert exactly(reduced(kernel, pairs)) == exactly(list(groups.values()))


@given(st.lists(st.decimals(allow_nan=False) | st.uuids() | keys, min_size=2, max_size=6))
def test_decimals_and_uuids_sort_among_the_other_keys(kernel, some_keys):
    assert_same_order(kernel, [*some_keys, *((key, "a") for key in some_keys)])


def test_decimals_fall_between_the_floats_around_them(kernel):
    texts = "0.1 0.10 0.10000000000000000001 -0.1 1.0 -1E-400 1E-400 1E+400 9007199254740993.5 0.5"
    numbers = [*map(Decimal, texts.split()), Decimal(0.1), 0.1, -0.1, 2**53 + 1, *EDGE_FLOATS]  # noqa: RUF032
    assert_same_order(kernel, [*numbers, *((number, None) for number in numbers)])
    pairs = [(Decimal("1.50"), 1), (1.5, 2), (UUID(int=7), 3)]
    assert exactly(reduced(kernel, pairs)) == exactly(
        [(Decimal("1.50"), [1, 2]), (UUID(int=7), [3])]
    )


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (np.int64(12), 12),
        (np.uint64(2**63), 2**63),
        (np.float32(0.5), 0.5),
        (np.False_, False),
        (np.datetime64("2024-01-02"), date(2024, 1, 2)),
        (np.datetime64("2024-01-02T03:04:05", "ns"), datetime(2024, 1, 2, 3, 4, 5)),
        (("a", np.int8(1), np.True_), ("a", 1, True)),
    ],
)
def test_a_numpy_key_is_its_python_equal(kernel, theirs, ours):
    assert exactly(reduced(kernel, [(theirs, 1), (ours, 2)])) == exactly([(ours, [1, 2])])


@pytest.mark.parametrize("moment", [pd.Timestamp, lambda ns: np.datetime64(ns, "ns")])
def test_nanoseconds_tell_keys_apart(kernel, moment):
    pairs = [(moment(5008), 1), (moment(5007), 2), (pd.Timestamp(5007), 3), (moment(6000), 4)]
    pairs += [(datetime(1970, 1, 1, microsecond=5), 5), (moment(-1), 6)]

    found = reduced(kernel, pairs)

    assert [values for _, values in found] == [[6], [5], [2, 3], [1], [4]]
    assert found[2][0] == moment(5007)


def test_floats_and_integers_interleave_at_every_width(kernel):
    numbers = [*EDGE_INTEGERS, *EDGE_FLOATS, True, False]
    assert_same_order(kernel, numbers)
    assert_same_order(kernel, [(number, "after") for number in numbers])
    for number in numbers:
        assert exactly(reduced(kernel, [(number, 0)])) == exactly([(number, [0])])


def test_a_nul_inside_a_tuple_is_not_the_end_of_its_string(kernel):
    strings = ["", "\0", "\0\0", "\0\xff", "a", "a\0", "a\0b", "a\x01", b"\0", b"\0\xff", b""]
    tuples = [(first, *rest) for first in strings for rest in [(), (None,), ("",), ((),), (0.5,)]]
    assert_same_order(kernel, tuples)
    assert [kernel.decode_key(kernel.encode_key(key)) for key in tuples] == tuples


NOON = datetime(2024, 2, 29, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "equal",
    [
        [1.0, True, 1, Level.LOW],
        [-0.0, 0.0, 0, False],
        [math.nan, -math.nan, math.inf - math.inf],
        [Colour.RED, "red"],
        [Visit("/", 1), ("/", 1.0), ("/", 1)],
        [NOON.astimezone(timezone(timedelta(hours=14))), NOON],
        [datetime(2024, 1, 1, fold=1), datetime(2024, 1, 1)],
    ],
    ids=repr,
)
def test_equal_keys_are_one_group_under_the_key_first_emitted(kernel, equal):
    for order in equal, equal[::-1]:
        [(key, values)] = reduced(kernel, [(key, "value") for key in order])
        assert exactly(key) == exactly(order[0])
        assert len(values) == len(equal)


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ([1], "list"),
        ({1: 2}, "dict"),
        (frozenset(), "frozenset"),
        (bytearray(), "bytearray"),
        (Fraction(1, 3), "fractions.Fraction"),
        (np.timedelta64(1, "ns"), "numpy.timedelta64"),
        (("a", (1j,)), "complex"),
    ],
)
def test_an_unsupported_key_is_an_error_that_names_its_type(kernel, key, name):
    for holder in kernel.SortBuffer(1 << 20, 1), kernel.KeyTable(1 << 20):
        with pytest.raises(TypeError, match=f"a key cannot be of type {name}:"):
            holder.fill([(key, 1)])


def test_tuples_nest_a_hundred_deep_and_no_deeper(kernel):
    key = date(2024, 1, 1)
    for _ in range(100):
        key = (key,)
        assert kernel.decode_key(kernel.encode_key(key)) == key
    with pytest.raises(ValueError, match="at most 100 deep"):
        kernel.encode_key((key,))


@pytest.mark.parametrize(
    ("key", "encoded"),
    [
        (("a", 300), "50 30 61 00 22 01 2C 00"),
        (None, "10"),
        (-math.inf, "16"),
        (-(1 << 64), "17 FFFFFFF6 FE FFFFFFFFFFFFFFFF"),
        (-1, "1F FE"),
        (0, "20"),
        (1.5, "21 01 FF BFF8000000000000"),
        (1 << 64, "29 00000009 01 0000000000000000"),
        (math.inf, "2A"),
        (math.nan, "2B"),
        (b"\0", "31 00"),
        ((b"\0",), "50 31 00 FF 00 00"),
        (date.min, "40 21 01"),
        (datetime.min, "41 20"),
        (datetime.min.replace(tzinfo=UTC), "42 20"),
    ],
)
def test_keys_are_stored_as_documented(kernel, key, encoded):
    assert kernel.encode_key(key) == bytes.fromhex(encoded)
    assert exactly(kernel.decode_key(bytes.fromhex(encoded))) == exactly(key)
