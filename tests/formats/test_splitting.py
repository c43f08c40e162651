"""The records never depend on where a file is cut."""

import csv
import io
from itertools import pairwise

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncmr.formats import Csv, JsonLines, Parquet, Source, Text
from asyncmr.formats.base import splitting_of
from support.strategies import strings_of


def read(format_, data, start=0, end=None, encoding="utf-8"):
    file = io.BufferedReader(io.BytesIO(data))
    return list(format_.read(Source("f", file, start=start, end=end, encoding=encoding)))


def assert_every_cut_gives(expected, format_, data):
    cuts = range(1, len(data))
    if splitting_of(format_, "utf-8") == "scan":
        cuts = [at for at in format_.record_starts(Source("f", io.BytesIO(data))) if at]
    whole = read(format_, data)

    assert [value for _, value in whole] == expected
    for edges in [*([cut] for cut in cuts), cuts]:
        ranges = pairwise([0, *edges, len(data)])
        assert [pair for ends in ranges for pair in read(format_, data, *ends)] == whole


cells = strings_of("a", ",", '"', "\n", "\r\n", "\r", "é", "\u2028", "\f", ";", max_size=5)


@given(st.lists(st.tuples(cells, cells).filter(any), max_size=6), st.sampled_from(",;\t"))
def test_csv_gives_the_rows_of_csv_reader(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("x", "y\nz"), *rows])

    assert_every_cut_gives([{"x": x, "y\nz": y} for x, y in rows], Csv(), text.getvalue().encode())


@given(
    strings_of("a", "b", "é", "\n", max_size=14), st.sampled_from(["ab", "aa", "aba", "é\n", "b"])
)
def test_a_delimiter_of_several_bytes(text, delimiter):
    *records, last = text.split(delimiter)

    assert_every_cut_gives(records + [last] * bool(last), Text(delimiter=delimiter), text.encode())


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_a_delimiter_is_not_found_inside_a_character(encoding):
    assert b"|" in "億".encode("gbk")
    assert [
        v for _, v in read(Text(delimiter="|"), "億|b".encode(encoding), encoding=encoding)
    ] == ["億", "b"]


def test_json_lines():
    data = '\ufeff{"a": "\u2028\\ud83d"}\r\n\r\n[1e3, 123456789012345678901]\n \nnull'.encode()
    expected = [{"a": "\u2028\ud83d"}, [1000.0, 123456789012345678901], None]

    assert_every_cut_gives(expected, JsonLines(), data)


def test_parquet_is_cut_between_row_groups():
    rows, file = [{"n": n, "s": str(n % 2)} for n in range(10)], io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file, row_group_size=3)

    assert len(list(Parquet().record_starts(Source("f", io.BytesIO(file.getvalue()))))) == 4
    assert_every_cut_gives(rows, Parquet(), file.getvalue())
