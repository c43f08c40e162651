"""CSV as people save it, and rows as we write them."""

import gzip
import io
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import asyncmr
from asyncmr.formats import Csv, JsonLines, Parquet, Source, Text, Tsv

CLEAN = [{"name": "a", "price": "1,5"}, {"name": "b", "price": "2"}]


def rows_of(data, format_, encoding="utf-8"):
    file = io.BufferedReader(io.BytesIO(data.encode(encoding) if isinstance(data, str) else data))
    return [row for _, row in format_.read(Source("f.csv", file, encoding=encoding))]


def written(format_, *pairs):
    format_.write(file := io.BytesIO(), iter(pairs))
    return file.getvalue()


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


def test_a_parquet_schema_fixes_the_types_and_loses_nothing(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    fixed = Parquet(schema=pa.schema({"n": pa.uint64(), "m": pa.map_(pa.string(), pa.int8())}))

    data = written(fixed, (None, {"n": 2**63, "m": {"a": 1}}))
    assert rows_of(data, Parquet()) == [{"n": 2**63, "m": [("a", 1)]}]
    for row, named in ({"n": 1.5}, "truncated"), ({"other": 1}, "schema lacks"):
        with pytest.raises(ValueError, match=named):
            written(fixed, (None, row))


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


def test_parquet_widens_its_columns_for_later_rows(monkeypatch, tmp_path):
    monkeypatch.setattr("asyncmr.formats.parquet._GROUP_ROWS", 1)
    monkeypatch.chdir(tmp_path)
    data = written(Parquet(), (None, {"a": None, "b": 1}), (None, {"a": "x", "b": 0.5, "c": [1]}))

    assert rows_of(data, Parquet()) == [
        {"a": None, "b": 1, "c": None},
        {"a": "x", "b": 0.5, "c": [1]},
    ]
