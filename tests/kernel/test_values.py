"""Values arrive as they were yielded."""

from collections import Counter, OrderedDict, namedtuple
from http import HTTPStatus

import msgpack
import pytest
from hypothesis import given

from asyncmr.base import serialization
from asyncmr.kernel import plain
from support.strategies import EDGE_INTEGERS, exactly, values

Visit = namedtuple("Visit", "page count")


def assert_survives(kernel, value):
    packed = kernel.pack_value(value)
    assert packed == plain.pack_value(value)
    assert exactly(kernel.unpack_value(packed)) == exactly(value)


@given(values)
def test_values_survive_with_their_types(kernel, value):
    assert_survives(kernel, value)


@pytest.mark.parametrize(
    "value",
    [
        Visit("/", 1),
        Counter("aab"),
        OrderedDict(b=1, a=2),
        HTTPStatus.OK,
        {(1, (2,)): [(), []], frozenset({1}): None},
        bytearray(b"a"),
        {"in": [(bytearray(b"a"),)]},
        [msgpack.ExtType(1, b""), 7],
        msgpack.ExtType(2, b""),
    ],
    ids=repr,
)
def test_a_value_is_not_mistaken_for_the_type_that_it_resembles(kernel, value):
    assert_survives(kernel, value)


def test_values_survive_at_every_change_of_width(kernel):
    assert_survives(kernel, EDGE_INTEGERS)
    for size in 14, 15, 16, 31, 32, 255, 256, 65_534, 65_535, 65_536:
        for value in "a" * size, bytes(size), [0] * size, (0,) * size, dict.fromkeys(range(size)):
            packed = kernel.pack_value(value)
            assert packed == plain.pack_value(value)
            assert kernel.unpack_value(packed) == value


def test_deeply_nested_values_survive(kernel):
    value = None
    for _ in range(30):
        value = [({"in": value},)]
    assert_survives(kernel, value)


def test_a_value_that_contains_itself_is_refused(kernel):
    value = []
    value += [value, value]
    with pytest.raises(ValueError, match="itself"):
        kernel.pack_value(value)


def test_a_class_shipped_with_the_job_is_named_and_not_copied(kernel):
    class Shipped:
        """A marker that only the definition holds."""

    assert b"marker" in kernel.pack_value(Shipped())
    serialization.register_classes([Shipped])
    packed = kernel.pack_value(Shipped())
    assert b"marker" not in packed
    assert type(kernel.unpack_value(packed)) is Shipped


def test_a_tuple_is_stored_as_documented(kernel):
    assert kernel.pack_value((7,)) == bytes.fromhex("92 C7 00 01 07")
