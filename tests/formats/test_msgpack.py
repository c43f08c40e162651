"""Typed pairs in a msgpack file."""

import io

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asyncmr.base.errors import BadInput
from asyncmr.formats import Msgpack, Source
from support.strategies import exactly, keys, values


def written(pairs):
    file = io.BytesIO()
    Msgpack().write(file, iter(pairs))
    return file.getvalue()


def read(data):
    return list(Msgpack().read(Source("/in/part-00000", io.BytesIO(data))))


@settings(max_examples=40)
@given(st.lists(st.tuples(keys, values), max_size=3))
def test_pairs_come_back_with_their_types(pairs):
    assert exactly(read(written(pairs))) == exactly(pairs)


def test_pairs_larger_than_one_read_come_back_whole():
    pairs = [(index, ("v" * 300_000, [index])) for index in range(3)]
    assert read(written(pairs)) == pairs


def test_a_bare_unpacker_reads_plain_pairs():
    assert list(msgpack.Unpacker(io.BytesIO(written([("a", 1)] * 2)))) == [["a", 1]] * 2


def test_a_file_cut_inside_a_pair_is_refused():
    pairs = [("a", 1), (("b", 2), {"c": [1.5, {3}]})]
    data, first = written(pairs), len(written(pairs[:1]))
    for size in {*range(1, len(data))} - {first}:
        with pytest.raises(BadInput, match="/in/part-00000 is not a whole msgpack file"):
            read(data[:size])


@pytest.mark.parametrize("data", [b"text\n", b"\x93\1\2\3", b"\xc1", b"\x92\1\x81\x90\1"])
def test_a_file_of_anything_else_is_refused_with_a_reason(data):
    with pytest.raises(BadInput, match=r"/in/part-00000 .* of pairs: \S"):
        read(data)
