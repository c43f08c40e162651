"""A declared aggregate's result does not depend on how the values reach it."""

import math
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise, permutations
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncmr import aggregate
from asyncmr.base.serialization import pack_value, unpack_value
from support.strategies import exactly, numbers

NAMES = ["sum", "count", "min", "max", "mean"]


def result(name, values, cuts=()):
    declared = getattr(aggregate, name)
    edges = pairwise(sorted({0, *(cut % len(values) for cut in cuts), len(values)}))
    states = (unpack_value(pack_value(declared.fold(iter(values[a:b])))) for a, b in edges)
    return declared.finish(declared.merge(states))


@given(
    st.lists(numbers.filter(lambda n: type(n) is float or abs(n) < 1e300), min_size=1, max_size=8),
    st.lists(st.integers(0, 7), max_size=4),
)
def test_the_result_does_not_depend_on_how_values_are_divided(values, cuts):
    for name in NAMES:
        assert exactly(result(name, values, cuts)) == exactly(result(name, values))


@given(st.lists(st.floats(-1e300, 1e300) | st.integers(), max_size=8), st.integers(0, 8))
def test_a_sum_with_floats_is_rounded_only_once(values, cut):
    values = [*values, 0.1]
    assert result("sum", values, [cut]) == float(sum(map(Fraction, values)))


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("sum", [1e100, 1.0, -1e100], 1.0),
        ("sum", [(1 << 53) + 1, 0.25, 0.25], 2.0**53 + 2),
        ("sum", [1e308, 1e308, -1e308], 1e308),
        ("sum", [1e308, 1e308, -math.inf], -math.inf),
        ("sum", [-1e308, -1e308, 1], -math.inf),
        ("sum", [math.inf, -math.inf, 1], math.nan),
        ("sum", [True, True, 1 << 70], (1 << 70) + 2),
        ("sum", [Decimal("0.1"), 2, Decimal("0.2")], Decimal("2.3")),
        ("sum", [timedelta(1), timedelta(2)], timedelta(3)),
        ("sum", [Counter("a"), Counter("aa")], Counter("aaa")),
        ("count", [None, "a", 5], 3),
        ("min", [("b", 1), ("a", 2), ("a", 3)], ("a", 2)),
        ("max", [1, 3, 2], 3),
        ("min", [1.0, math.nan, 0.0], math.nan),
        ("max", [1.0, math.nan, 2.0], math.nan),
        ("mean", [1, 2, 6], 3.0),
        ("mean", [Decimal(1), Decimal(2)], Decimal("1.5")),
    ],
)
def test_the_result_is_the_same_in_any_order_and_division(name, values, expected):
    for order in permutations(values):
        for cuts in [], [1], [2], [1, 2]:
            assert exactly(result(name, order, cuts)) == exactly(expected)


def test_many_floats_stay_exact_in_a_small_state():
    values = [0.1] * 10_000
    assert len(pack_value(aggregate.sum.fold(iter(values)))) < 50
    assert (result("sum", values), result("mean", values, [5000])) == (1000.0, 0.1)


def test_adding_up_text_suggests_converting_it():
    with pytest.raises(TypeError, match=r"int\(\) or float\(\)"):
        result("sum", ["1", "2"])


def in_parts(declared, *values):
    """Each value folded by itself, and all of them at once, give the same."""
    apart = declared.finish(declared.merge(declared.fold(iter([value])) for value in values))
    together = declared.finish(declared.merge(iter([declared.fold(iter(values))])))
    assert repr(apart) == repr(together)
    return apart


@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([np.True_] * 5, 5),
        ([np.uint8(150)] * 3, 450),
        ([np.int32(1_500_000_000)] * 2, 3_000_000_000),
        ([np.int64(2**62)] * 4 + [1], 2**64 + 1),
        ([np.float16(60_000)] * 2, 120_000.0),
        ([np.float32(2**24), np.float32(1)], 2.0**24 + 1),
    ],
)
def test_numpy_scalars_add_up_as_python_numbers(values, total):
    assert repr(in_parts(aggregate.sum, *values)) == repr(total)
    assert in_parts(aggregate.mean, *values) == total / len(values)


@pytest.mark.parametrize(
    ("item", "kind"),
    [(True, bool), (150, "u1"), (2**62, "i8"), (-(2**62), "i8"), (2**63 + 1, "u8"), (6e4, "f2")],
)
def test_arrays_of_integers_do_not_wrap_around(item, kind):
    assert in_parts(aggregate.sum, *[np.array([item, 0], kind)] * 3).tolist() == [3 * item, 0]


def test_series_and_frames_are_added_by_their_labels_without_wrapping():
    first, second = (pd.Series({a: 150, b: 1}, dtype="uint8") for a, b in ("ab", "ba"))
    nullable = pd.Series([100, None], dtype="Int8")

    assert in_parts(aggregate.sum, first, first, second).to_dict() == {"a": 301, "b": 152}
    assert in_parts(aggregate.sum, *[first.to_frame()] * 3)[0].tolist() == [450, 3]
    assert in_parts(aggregate.sum, nullable, nullable).tolist() == [200, pd.NA]
    assert in_parts(aggregate.sum, np.array([2**60 + 1], "u8"), np.array([1], "u1")) == 2**60 + 2
    assert in_parts(aggregate.sum, *[np.array(2**62)] * 3) == 3 * 2**62


def test_decimals_are_not_rounded():
    assert in_parts(aggregate.sum, Decimal("1E+30"), Decimal("0.5"), Decimal("-1E+30")) == 0.5


def test_the_repeated_hour_of_a_zone_is_told_apart():
    first = datetime(2022, 10, 30, 2, 10, tzinfo=ZoneInfo("Europe/Berlin"))
    second, between = first.replace(fold=1), first.replace(minute=30)

    assert in_parts(aggregate.count_distinct, first, second, first.astimezone(UTC)) == 2
    assert in_parts(aggregate.count_distinct, (first, 1), (second, 1)) == 2
    assert in_parts(aggregate.max, datetime.min.replace(tzinfo=first.tzinfo), between, second).fold
    assert in_parts(aggregate.min, (second, 1), (between, 2))[1] == 2
    assert [moment.fold for moment in in_parts(aggregate.top(2), first, second, between)] == [1, 0]
