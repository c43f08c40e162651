"""The sort buffer, against its twin and against `sorted`."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncmr.kernel import plain
from asyncmr.kernel.plain.records import read_frame
from support.strategies import keys, strings_of, unpickled_values

ROOMY = 1 << 28


def contents(buffer, partitions):
    return buffer.count, [list(buffer.frames(partition)) for partition in range(partitions)]


def pairs_in(buffer, partition):
    records = (record for _, frame in buffer.frames(partition) for record in read_frame(frame))
    return [(record.key(), plain.unpack_value(record.value)) for record in records]


def by_length(key, partitions):
    return len(repr(key)) % partitions


@given(
    pairs=st.lists(st.tuples(st.tuples(keys, keys), unpickled_values), max_size=4),
    partitions=st.integers(1, 5),
    partition=st.sampled_from([None, None, by_length]),
    boundaries=st.none() | st.lists(st.tuples(keys).map(plain.encode_key), max_size=3).map(sorted),
    secondary=st.booleans(),
)
def test_both_buffers_hold_the_same_frames(
    compiled, pairs, partitions, partition, boundaries, secondary
):
    def filled(kernel):
        buffer = kernel.SortBuffer(ROOMY, partitions, partition, boundaries, secondary)
        return buffer.fill(pairs), contents(buffer, partitions)

    assert filled(compiled) == filled(plain)


@given(
    lines=st.lists(strings_of(b"a", b"b", b"\t", b":", b"\xff", b"\0", b"\r"), max_size=8),
    separator=st.sampled_from([b"\t", b"::", b"ab", b""]),
    fields=st.integers(0, 3),
    keep=st.booleans(),
    sort_key=st.sampled_from([None, lambda key: key[:0:-1]]),
    placing=st.sampled_from([(), (by_length,), (None, [b"a", b"b"])]),
)
def test_both_buffers_split_lines_alike(
    compiled, lines, separator, fields, keep, sort_key, placing
):
    chunk = b"".join(line + b"\n" for line in [b"skipped", *lines])

    def filled(kernel):
        buffer = kernel.SortBuffer(ROOMY, 3, *placing)
        return buffer.fill_lines(chunk, 8, separator, fields, keep, sort_key), contents(buffer, 3)

    assert filled(compiled) == filled(plain)


SHAPES = {
    "random": lambda rng: rng.randbytes(rng.randrange(12)),
    "few keys": lambda rng: rng.choice([b"", b"a", b"seven b", b"a much longer key"]),
    "only length differs": lambda rng: bytes(rng.randrange(30)),
    "long shared prefix": lambda rng: b"p" * 200 + bytes(rng.choices(b"\0\1\xff", k=4)),
    "staircase": lambda rng: b"p" * rng.randrange(100) + rng.choice([b"", b"\0", b"q"]),
}


@pytest.mark.parametrize("count", [40, 41, 3000])
@pytest.mark.parametrize("shape", SHAPES)
def test_many_records_come_back_sorted_with_ties_in_order(compiled, shape, count):
    rng = random.Random(count)
    pairs = [(SHAPES[shape](rng), index) for index in range(count)]
    for partitions in 3, 1:
        fast, slow = (kernel.SortBuffer(ROOMY, partitions) for kernel in (compiled, plain))
        fast.fill(pairs)
        slow.fill(pairs)
        assert contents(fast, partitions) == contents(slow, partitions)
    assert pairs_in(fast, 0) == sorted(pairs)


def test_a_full_buffer_stops_and_loses_nothing(kernel):
    pairs = [(index, "v" * 100) for index in range(500)]
    buffer, source, runs, is_full = kernel.SortBuffer(10_000, 1), iter(pairs), [], True
    while is_full:
        is_full = buffer.fill(source)
        runs.append(pairs_in(buffer, 0))
        buffer.clear()
    assert max(map(len, runs)) < 100
    assert [pair for run in runs for pair in run] == pairs


def test_a_full_buffer_says_at_which_line_to_go_on(kernel):
    chunk = b"".join(b"%04d\tvalue\n" % index for index in range(500))
    buffer, start, runs = kernel.SortBuffer(2000, 1), 0, []
    while start >= 0:
        start = buffer.fill_lines(chunk, start, b"\t", 1, False)
        runs.append(kernel.Merger([[frame for _, frame in buffer.frames(0)]]).take_lines(b"\t"))
        buffer.clear()
    assert len(runs) > 2
    assert b"".join(runs) == chunk


def test_a_key_equal_to_a_boundary_starts_the_next_partition(kernel):
    buffer = kernel.SortBuffer(ROOMY, 3, None, [kernel.encode_key(key) for key in (2, 4, 5)])
    buffer.fill((key, None) for key in range(7))
    found = [[key for key, _ in pairs_in(buffer, partition)] for partition in range(3)]
    assert found == [[0, 1], [2, 3], [4, 5, 6]]


def test_a_line_goes_to_the_partition_of_its_hadoop_hash(kernel):
    buffer = kernel.SortBuffer(ROOMY, 1000)
    buffer.fill_lines("a\tx\né\tx\n".encode(), 0, b"\t", 1, False)
    used = {partition for partition in range(1000) if list(buffer.frames(partition))}
    assert used == {31 + 97, ((31 - 61) * 31 - 87 & 0x7FFFFFFF) % 1000}


@pytest.mark.parametrize("chosen", [-1, 3, 1 << 70, 1.0, "1", None])
def test_a_partition_out_of_range_is_an_error(kernel, chosen):
    with pytest.raises(ValueError, match="partition must return 0 to 2"):
        kernel.SortBuffer(ROOMY, 3, lambda *_: chosen).fill([("a", 1)])


@pytest.mark.parametrize("key", ["ab", (1,), (1, 2, 3)])
def test_a_secondary_sort_needs_keys_that_are_pairs(kernel, key):
    with pytest.raises(TypeError, match=r"\(group, order\)"):
        kernel.SortBuffer(ROOMY, 1, secondary=True).fill([(key, 1)])


def test_a_record_is_stored_as_documented(kernel):
    buffer = kernel.SortBuffer(ROOMY, 1)
    buffer.fill([("a", 1)])
    assert list(buffer.frames(0)) == [(1, bytes.fromhex("02 00 00 01 30 61 01"))]
