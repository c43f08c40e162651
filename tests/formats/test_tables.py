"""CSV as people save it, and rows as we write them."""

import io
from decimal import Decimal

import pytest

import asyncmr
from asyncmr.formats import Csv, JsonLines, Parquet, Source, Tsv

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
