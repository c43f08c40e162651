import csv
from array import array
from itertools import accumulate
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncmr.kernel import plain


def test_the_hash_is_fnv_1a(kernel):
    assert array("Q", kernel.hash_values(memoryview(b"a"), None, 1))[0] == 0xAF63DC4C8601EC8C


@given(st.lists(st.binary(max_size=20)), st.integers(1, 9))
def test_both_kernels_hash_alike(compiled, values, width):
    data, offsets = memoryview(b"".join(values)), array("i", [0])
    for value in values:
        offsets.append(offsets[-1] + len(value))
    for layout in (memoryview(offsets), 0), (None, width):
        assert compiled.hash_values(data, *layout) == plain.hash_values(data, *layout)


@given(st.text('a,;"\n', max_size=30))
def test_rows_end_where_pythons_parser_ends_them(kernel, text):
    lines = [*text.splitlines(keepends=True), "end"]
    reader = csv.reader(lines)
    ends = [len("".join(lines[: reader.line_num])) for _ in reader]
    whole = [end for end in ends if text[end - 1 : end] == "\n"]

    assert kernel.whole_csv_rows(text.encode(), ord(",")) == max(whole, default=0)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-99, 99))))
def test_values_are_folded_into_their_slots(kernel, rows):
    slots = memoryview(array("q", [slot for slot, _ in rows]))
    for code, function, fold in (
        ("q", "min", min),
        ("q", "max", max),
        ("q", "sum", sum),
        ("d", "sum", sum),
    ):
        values = memoryview(array(code, [value for _, value in rows]))
        found = array(code, kernel.fold_slots(slots, values, function, 4))
        assert all(found[slot] == fold(v for s, v in rows if s == slot) for slot in slots)
    assert list(array("q", kernel.fold_slots(slots, None, "count", 4))) == [
        slots.tolist().count(slot) for slot in range(4)
    ]


def test_a_slot_out_of_range_is_refused(kernel):
    with pytest.raises(IndexError):
        kernel.fold_slots(memoryview(array("q", [4])), None, "count", 4)


@pytest.mark.parametrize("count", [0, 1, 70, 5000])
def test_equal_values_get_one_number(kernel, count):
    random = Random(count)
    values = [
        b"a" * random.randrange(20) + bytes(random.choices(b"\0ab", k=random.randrange(5)))
        for _ in range(count)
    ]
    offsets = array("i", accumulate(map(len, values), initial=0))
    found = kernel.number_values(memoryview(b"".join(values)), memoryview(offsets))

    numbers, firsts = (array("q", each) for each in found)
    assert [values[first] for first in firsts] == list(dict.fromkeys(values))
    assert [values[firsts[number]] for number in numbers] == values
