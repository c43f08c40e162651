"""Properties of stored values, and of the ranges that scans cover."""

import json
from collections import OrderedDict
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncmr.base import stored_values
from asyncmr.base.errors import InvalidRequest
from asyncmr.tables import keys
from support import strategies

NAMES = st.sampled_from(["$bytes", "$date", "$datetime", "$decimal", "$dict", "$float", "$uuid"])
scalars = strategies.scalar_keys | st.uuids() | st.decimals(allow_nan=False, places=2)


def exactly(value):
    """A datetime is stored with its offset, but without its `fold`."""
    return repr(strategies.exactly(value)).replace(", fold=1", "")


def nested(leaves, names, *kinds):
    def containers(inner):
        sequences = (st.lists(inner, max_size=3).map(kind) for kind in kinds)
        return st.one_of(*sequences, st.dictionaries(names, inner, max_size=2))

    return st.recursive(leaves, containers, max_leaves=6)


@given(nested(scalars, strategies.keys, list, tuple))
def test_a_packed_value_comes_back_exactly(value):
    assert exactly(stored_values.unpack(stored_values.pack(value))) == exactly(value)


# JSON itself joins two surrogates into one character.
@given(
    nested(scalars, NAMES | strategies.keys, list).filter(lambda v: r"\ud800\udf" not in repr(v))
)
def test_a_value_without_tuples_comes_back_exactly_from_strict_json(value):
    text = stored_values.to_json(value).decode()

    json.loads(text, parse_constant=pytest.fail)
    assert exactly(stored_values.from_json(text)) == exactly(value)


@given(nested(st.none() | st.integers() | st.sampled_from(["", "nan", "2024-01-02"]), NAMES, list))
def test_any_json_is_refused_or_can_be_stored(value):
    try:
        found = stored_values.from_json(json.dumps(value))
    except InvalidRequest as error:
        assert "is not a valid $" in str(error)
    else:
        assert exactly(stored_values.unpack(stored_values.pack(found))) == exactly(found)


@pytest.mark.parametrize(
    "wrap", [lambda v: (v,), lambda v: [v], lambda v: {1: v}, lambda v: OrderedDict(a=v)]
)
def test_the_deepest_value_can_be_read_and_a_deeper_one_is_refused(wrap):
    value = 1
    for _ in range(stored_values.DEPTH):
        value = wrap(value)

    assert stored_values.unpack(stored_values.pack(value)) == value
    assert b"1" in stored_values.to_json(value)
    with pytest.raises(InvalidRequest, match="nested more than 100 deep"):
        stored_values.pack(wrap(value))


def test_every_boundary_can_be_printed():
    assert stored_values.to_json(keys.boundary(keys.encode(Decimal("1e9000"))))


def is_within(key, span):
    return span[0] <= keys.encode(key) < span[1]


# Few and similar items, so that keys often share a start.
items = st.sampled_from(
    [None, 1, 1.5, Decimal("1.1"), "", "a", "a\0", b"", b"\0", b"\xff", (), (1,)]
)
tuples = st.lists(items, max_size=3).map(tuple)
prefixes = strategies.texts | strategies.blobs | tuples


@given(prefixes, st.lists(prefixes | strategies.keys, max_size=10), st.data())
def test_a_prefix_spans_exactly_the_keys_that_start_with_it(prefix, others, data):
    same_type = {str: strategies.texts, bytes: strategies.blobs, tuple: tuples}[type(prefix)]
    longer = prefix + data.draw(same_type)

    for key in prefix, longer, longer[:-1], prefix[:-1] + data.draw(same_type), *others:
        starts_with_it = type(key) is type(prefix) and key[: len(prefix)] == prefix
        assert is_within(key, keys.span(prefix=prefix)) == starts_with_it


@given(strategies.keys, strategies.keys, prefixes, prefixes | strategies.keys)
def test_bounds_combine(start, stop, prefix, key):
    is_between = (start is None or keys.encode(start) <= keys.encode(key)) and (
        stop is None or keys.encode(key) < keys.encode(stop)
    )

    assert is_within(key, keys.span(start, stop)) == is_between
    assert is_within(key, keys.span(start, stop, prefix)) == (
        is_between and is_within(key, keys.span(prefix=prefix))
    )
