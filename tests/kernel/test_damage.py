"""On damaged bytes the two kernels give the same result or both raise, and neither crashes."""

import pytest
from hypothesis import given

from asyncmr.kernel import plain
from support.strategies import damaged, keys, outcome, unpickled_values

pytestmark = pytest.mark.usefixtures("no_unpickling")


def every_damage(data, masks=range(1, 256)):
    for place in range(len(data)):
        yield data[:place]
        for mask in masks:
            yield data[:place] + bytes([data[place] ^ mask]) + data[place + 1 :]


def test_the_compiled_kernel_has_its_own_version_of_every_name(compiled):
    for name in plain.__all__:
        assert getattr(compiled, name).__module__ == compiled.__name__


@given(damaged(keys.map(plain.encode_key)))
def test_damaged_keys_are_read_alike(compiled, data):
    assert outcome(compiled.decode_key, data) == outcome(plain.decode_key, data)


@given(damaged(unpickled_values.map(plain.pack_value)))
def test_damaged_values_are_read_alike(compiled, data):
    assert outcome(compiled.unpack_value, data) == outcome(plain.unpack_value, data)


@pytest.mark.parametrize("key", ["é", -300, 1.5, ("a", (b"", None), -0.5, 70_000)], ids=repr)
def test_a_key_with_any_byte_changed_is_read_alike(compiled, key):
    for data in every_damage(plain.encode_key(key)):
        assert outcome(compiled.decode_key, data) == outcome(plain.decode_key, data), data


@pytest.mark.parametrize("value", [0, 0.5, "text", [(-200, "é"), {1: b"ab"}, None]], ids=repr)
def test_a_value_with_any_byte_changed_is_read_alike(compiled, value):
    for data in every_damage(plain.pack_value(value)):
        assert outcome(compiled.unpack_value, data) == outcome(plain.unpack_value, data), data


def test_endless_nesting_does_not_overflow_the_stack(kernel):
    for tag in b"\x50", b"\x40":
        assert outcome(kernel.decode_key, tag * 1_000_000) == "raised"
    for tag in b"\x91", b"\x81\x00":
        assert outcome(kernel.unpack_value, tag * 1_000_000) == "raised"


READERS = {
    "frames": lambda kernel, runs: kernel.Merger(runs).take_frame(),
    "lines": lambda kernel, runs: kernel.Merger(runs).take_lines(b"\t"),
    "groups": lambda kernel, runs: [
        (key, list(values)) for key, values in kernel.Groups(kernel.Merger(runs))
    ],
    "secondary groups": lambda kernel, runs: [
        (key, list(values)) for key, values in kernel.Groups(kernel.Merger(runs), True)
    ],
}


@pytest.mark.parametrize("reader", READERS)
def test_a_frame_cut_or_changed_at_any_byte_is_read_alike(compiled, reader):
    buffer = plain.SortBuffer(1 << 20, 1, secondary=True)
    buffer.fill([(("a", 1), (1, "x")), (("a", True), None), (("a longer key", 0.5), [2])])
    [(_, frame)] = buffer.frames(0)
    read = READERS[reader]
    for data in every_damage(frame, masks=(1, 2, 4, 8, 16, 32, 64, 128, 255)):
        runs = [[data], [frame]]
        assert outcome(read, compiled, runs) == outcome(read, plain, runs), data
    assert outcome(read, compiled, [[frame[:-1]]]) == "raised"
