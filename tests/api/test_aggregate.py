"""A declared aggregate's result does not depend on how the values reach it."""

import math
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncmr import aggregate
from asyncmr.typed import pack_value, unpack_value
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
