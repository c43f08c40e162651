"""Lines in and out."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncmr.kernel import plain
from support.strategies import outcome, strings_of, values

chunks = strings_of(b"a", b"\n", b"\n", b"\r", b"\t", b":", b"\x0c", b"\xc3\xa9", b"\x81", b"\0")


@given(chunks, st.integers(0, 1 << 40), st.sampled_from(["utf-8", "UTF8", "latin-1", "cp1252"]))
def test_both_kernels_cut_and_decode_lines_alike(compiled, chunk, offset, encoding):
    def read(kernel):
        lines, found = kernel.Lines(chunk, offset, encoding), []
        try:
            found.extend(lines)
        except UnicodeDecodeError as error:
            found.append(error.start)
        return found, lines.offset, kernel.count_lines(chunk)

    assert read(compiled) == read(plain)


@given(
    chunks.map(lambda chunk: chunk + b"\n"),
    st.sampled_from([b"\t", b"::", b"a:", b""]),
    st.integers(0, 3),
    st.sampled_from([b"", b"<>"]),
)
def test_both_kernels_rejoin_lines_alike(compiled, chunk, separator, fields, joiner):
    arguments = chunk, separator, fields, joiner
    assert compiled.rejoin_lines(*arguments) == plain.rejoin_lines(*arguments)


def test_a_line_with_too_few_fields_is_all_key(kernel):
    assert kernel.rejoin_lines(b"a.b.c.d\na.b\n\n", b".", 2, b"=") == b"a.b=c.d\na.b=\n=\n"


def test_a_last_line_without_its_ending_is_refused(kernel):
    with pytest.raises(ValueError, match="no ending"):
        kernel.rejoin_lines(b"a\nb", b"\t", 1, b"\t")
    with pytest.raises(ValueError):
        kernel.SortBuffer(1 << 20, 1).fill_lines(b"a\nb", 0, b"\t", 1, False)


@given(values, values)
def test_both_kernels_format_pairs_alike(compiled, key, value):
    pairs = [(key, value)]
    assert outcome(compiled.format_text, pairs) == outcome(plain.format_text, pairs)


@pytest.mark.parametrize(
    ("pair", "line"),
    [
        (("a", 1), b"a\t1\n"),
        ((None, "é"), "é\n".encode()),
        ((1.5, None), b"1.5\n"),
        ((None, None), b"\n"),
        (("", ""), b"\t\n"),
        ((("a", None, (2, True)), date(2024, 1, 2)), b"a\t\t2\tTrue\t2024-01-02\n"),
        ((b"\xff", "\udcff\t"), b"\xff\t\xff\t\n"),
    ],
)
def test_a_pair_is_written_as_key_tab_value(kernel, pair, line):
    assert kernel.format_text([pair]) == line


def test_an_integer_of_any_size_can_be_written(kernel):
    assert kernel.format_text([(None, -(10**5000))]) == b"-1" + b"0" * 5000 + b"\n"


def test_long_output_comes_in_pieces_that_lose_nothing(kernel):
    pairs = ((index, "v" * 10_000) for index in range(60))
    pieces = list(iter(lambda: kernel.format_text(pairs), b""))
    assert [piece.count(b"\n") for piece in pieces] == [27, 27, 6]
