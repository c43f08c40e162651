import csv
from array import array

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
