"""Calling the user's function on each record."""

import math
import sys

import pytest


def test_pairs_are_counted_whether_yielded_or_returned(kernel):
    results = [None, [], [("a", 1), ("b", 2)], (pair for pair in [("c", 3)])]
    applied = kernel.Applied(lambda _, result: result, enumerate(results))
    assert list(applied) == [("a", 1), ("b", 2), ("c", 3)]
    assert (applied.records_in, applied.pairs_out, applied.record) == (4, 3, None)


@pytest.mark.parametrize("item", ["ab", ["a", 1], ("a",), ("a", 1, 2), None])
def test_anything_but_a_pair_is_an_error_that_suggests_a_none_key(kernel, item):
    with pytest.raises(TypeError, match="yield None, value"):
        next(kernel.Applied(lambda *_: [item], [(0, "line")]))


def test_an_error_in_the_function_leaves_its_record_named_and_can_be_skipped(kernel):
    def invert(key, value):
        yield key, 1 / value

    applied = kernel.Applied(invert, [("a", 0), ("b", 2)])
    with pytest.raises(ZeroDivisionError):
        next(applied)
    assert applied.record == ("a", 0)
    assert list(applied) == [("b", 0.5)]


def test_an_error_in_the_input_is_not_blamed_on_the_record_before(kernel):
    applied = kernel.Applied(lambda *pair: [pair], ((value, 1 / value) for value in (1, 0)))
    with pytest.raises(ZeroDivisionError):
        list(applied)
    assert applied.record is None


def test_a_stray_stop_iteration_does_not_pass_for_the_end_of_the_input(kernel):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(kernel.Applied(lambda *_: next(iter(())), [(0, "line")]))


def test_a_combiner_may_yield_an_equal_key_but_no_other(kernel):
    records = [(1, 1.0), (math.nan, float("nan")), ("a", "b")]
    applied = kernel.Applied(lambda _, other: [(other, 0)], records, same_key=True)
    with pytest.raises(ValueError, match="keep its key 'a', but yielded 'b'"):
        list(applied)
    assert applied.pairs_out == 2


def test_no_reference_to_a_pair_is_leaked_or_lost(kernel):
    pair = ("key", object())
    before = sys.getrefcount(pair)
    list(kernel.Applied(lambda *_: [pair], [(0, 0)] * 100))
    assert sys.getrefcount(pair) == before
