"""CSV as people save it, and rows as we write them."""

import gzip
import io
import re
from collections import OrderedDict
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import asyncmr
from asyncmr.formats import Csv, JsonLines, Source, Text, Tsv
from asyncmr.formats.registry import format_of
from support.formats import rows_of, written

CLEAN = [{"name": "a", "price": "1,5"}, {"name": "b", "price": "2"}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('name,price\r\na,"1,5"\r\nb,2', {}),
        ("name;price\ra;1,5\rb;2\r", {}),
        ("sep=;\nname;price\na;1,5\nb;2\n", {}),
        ("\n;\nname;price\n\na;1,5\n;\n \nb;2\n;\n", {}),
        ("name\tprice\t\na\t1,5\t\nb\t2\t\n", {}),
        ('Prices of "a\nname,price\na,"1,5"\nb,2\n', {"skip_rows": 1}),
        ("a 1,5\nb 2\n", {"delimiter": " ", "columns": ["name", "price"]}),
    ],
)
def test_a_saved_file_gives_the_clean_rows(text, options, encoding):
    assert rows_of(text, Csv(**options), encoding) == CLEAN


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Prices\nname,price\na,1\n", "skip_rows"),
        ("Prices,\nname,price\na,1\n", "skip_rows"),
        ("Prices\nname;price\na;1\n", "skip_rows"),
        ("Prices, 2024\nname,price,tax\na,1,2\n", "skip_rows"),
        ("a;b|c\n1;2|3\n", "option delimiter"),
        ("name;price, EUR\na;1,5\n", "option delimiter"),
        (gzip.compress(b"a,b\n", mtime=0), "end its name in .gz"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("a,b\n1,2\n3\n", "has 1 cells"),
        ('a,b\n1,"2\n3,4\n', "never closed"),
        ("a,b\n".encode("utf-16"), "UTF-16"),
        (b"a,b\n1,\xe9\n", "byte 6 is not valid"),
    ],
)
def test_an_ambiguous_or_broken_file_names_the_cause(text, named):
    with pytest.raises(asyncmr.BadInput, match=rf"f\.csv.*{named}"):
        rows_of(text, Csv())


@pytest.mark.parametrize(
    ("format_", "text", "named"),
    [
        (Csv(), 'a,b\n1,"2\n3,4\n', "never closed in the row at byte 4"),
        (Tsv(), 'a\tb\n1\t"x\n2\ty"z\n', r"Tsv\(quoted=False\)"),
        (Csv(skip_rows=5), "a,b\n1,2\n", "fewer lines than skip_rows"),
        (Text(delimiter="\n\n"), "a\r\n\r\nb\r\n", "CRLF"),
    ],
)
def test_a_fault_that_swallows_rows_is_more_than_one_bad_record(format_, text, named):
    source = Source("f", io.BytesIO(text.encode()), _set_aside=lambda *_: None)

    with pytest.raises(asyncmr.BadInput, match=named):
        list(format_.read(source))


def test_spacer_columns_quoted_names_and_plain_quotes():
    assert list(rows_of("a,,,b\n1,,,2\n", Csv())[0]) == ["a", "column_2", "column_3", "b"]
    assert rows_of('a,"b;c"\n1,"2;3"\n', Csv()) == [{"a": "1", "b;c": "2;3"}]
    assert rows_of(written(Tsv(quoted=False), (None, {"a": '"x'})), Tsv(quoted=False)) == [
        {"a": '"x'}
    ]


def test_json_takes_numpys_numbers_and_joined_files():
    assert written(JsonLines(), (None, [np.float64(0.5), np.arange(2)])) == b"[0.5,[0,1]]\n"
    assert rows_of("\ufeff1\n\ufeff2\n", JsonLines()) == [1, 2]


def test_a_key_is_never_dropped():
    assert written(Csv(), (("a", 1), {"n": [2]})) == b"key_1,key_2,n\r\na,1,[2]\r\n"
    assert written(Tsv(), ("k", "a\tb")) == b'key\tvalue\r\nk\t"a\tb"\r\n'
    assert written(JsonLines(), (None, {"a": 1}), ("k", 2)) == b'{"a":1}\n{"key":"k","value":2}\n'
    with pytest.raises(ValueError, match="needs the column 'key'"):
        written(Csv(), ("k", {"key": 1}))
    with pytest.raises(ValueError, match="columns="):
        written(Csv(), (None, {"a": 1}), (None, {"b": 1}))


def test_formulas_stay_text_on_request_and_numbers_stay_numbers():
    row = {"=h": "=1+1", "b": "@x", "c": "-a", "d": "+a", "e": -1, "f": Decimal(-2)}

    assert written(Csv(escape_formulas=True), (None, row)) == (
        b"'=h,b,c,d,e,f\r\n'=1+1,'@x,'-a,'+a,-1,-2\r\n"
    )


SPARKS = [
    ('"a 12\\" pipe",1', 'a 12" pipe'),
    ('"size 12\\"",1', 'size 12"'),
    ('"say \\"hi\\", \\\\\nok",1', 'say "hi", \\\nok'),
]


@pytest.mark.parametrize(("row", "cell"), SPARKS)
def test_sparks_escapes_are_refused_with_the_setting_that_reads_them(row, cell):
    text = f'a,b\n{row}\n"x",2\nC:\\dir\\,3\n'

    with pytest.raises(asyncmr.BadInput, match="use the format spark-csv"):
        rows_of(text, Csv())
    assert [r["a"] for r in rows_of(text, format_of("spark-csv"))] == [cell, "x", "C:\\dir\\"]


def test_a_standard_cell_may_end_in_a_backslash():
    rows = [{"a": "C:\\a,b\\", "b": 'x\\"y'}, {"a": "1", "b": ",\\"}]

    assert rows_of(pd.DataFrame(rows).to_csv(index=False), Csv()) == rows


def test_a_quoted_empty_cell_is_a_row():
    assert [row["city"] for row in rows_of('city\nRome\n""\n\nBonn\n', Csv())] == [
        "Rome",
        "",
        "Bonn",
    ]
    assert rows_of('""\na,b\n""\n1,2\n', Csv()) == [{"a": "1", "b": "2"}]


@pytest.mark.parametrize("row", [{"a": ""}, {"a": " "}, {"a": "", "b": ""}])
def test_a_row_without_text_is_read_back(row):
    assert rows_of(written(Csv(), (None, row), (None, row)), Csv()) == [row, row]


@pytest.mark.parametrize(
    ("text", "format_", "named", "delimiter"),
    [
        ("p,q\n8,9\n", Tsv(), "one column.*if ',' separates.*option delimiter", ","),
        ('p, q\n8, "9"\n', Csv(), "columns like ' q'.*option delimiter to ', '", ", "),
    ],
)
def test_a_doubtful_delimiter_is_named_with_the_setting_that_mends_it(
    text, format_, named, delimiter
):
    with pytest.warns(UserWarning, match=named):
        rows_of(text, format_)

    assert rows_of(text, type(format_)(delimiter=delimiter)) == [{"p": "8", "q": "9"}]


@pytest.mark.parametrize("format_", [Csv(), Text(), JsonLines()])
@pytest.mark.parametrize(
    "make", [np.array, pd.Series, pa.array, lambda items: [{"a": np.array(items)}]]
)
def test_every_item_of_an_array_is_written_on_one_line(format_, make):
    items = [number + 1 / 3 for number in range(1001)]

    last_line = written(format_, (None, make(items))).splitlines()[-1]

    assert list(map(float, re.findall(rb"[0-9.]+", last_line))) == items


@pytest.mark.parametrize("format_", [Csv(), Text(), JsonLines()])
@pytest.mark.parametrize(
    "value", [pd.Timestamp(5007), np.datetime64(5007, "ns"), np.array([5007], "datetime64[ns]")]
)
def test_nanoseconds_are_written(format_, value):
    assert b"00:00:00.000005007" in written(format_, (None, value))


@pytest.mark.parametrize("format_", [Csv(), Text(), JsonLines()])
def test_the_labels_of_a_series_or_frame_are_written(format_):
    frame = pd.DataFrame({"city": ["Rome", "Bonn"], "n": [1, 2]}).groupby("city").sum()

    for value in frame, frame["n"], OrderedDict(inner=frame):
        assert b"Bonn" in written(format_, ("key", [value]))


def test_an_object_that_only_resembles_an_array_prints_as_itself():
    class Attributes(dict):
        __getattr__ = dict.get

    assert written(Text(), (None, Attributes(a=1))) == b"{'a': 1}\n"
