"""A batch job reads the same records as any other job."""

import gzip
import io
import json
from datetime import date
from decimal import Decimal
from random import Random

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import asyncmr
from asyncmr.columnar import reading
from asyncmr.columnar.wanted import Wanted
from asyncmr.formats import Csv, JsonLines, Parquet, Source, Text, Tsv, csv_files, lines
from support.batches import job

EVERYTHING = Wanted(None, {}, 1000)


def outcome(read, data, **source):
    """The rows and the offsets of the bad ones, or else the error."""
    rejected = []
    file = io.BufferedReader(io.BytesIO(data))
    set_aside = lambda path, offset, *_: rejected.append(offset)  # noqa: E731
    try:
        found = read(Source("f", file, _set_aside=set_aside, _warn=lambda _: None, **source))
        return list(found), sorted(rejected)
    except asyncmr.BadInput as error:
        return str(error)


def as_batches(format_):
    return lambda source: (
        row for table in reading.tables(format_, source, EVERYTHING) for row in table.to_pylist()
    )


def random_csv(random, delimiter):
    width, ending = random.randint(1, 3), random.choice(["\n", "\r\n", "\r"])
    usual = ["007", "", "é", "a b", " ", f'"x{delimiter}y"', f'"1{ending}2"', '"a""b"', '""', "NA"]
    odd = ['5" disk', '"a"b', "\ufeffz", f"{delimiter}", ending, '"', '"\\""', "\udcff", "\0"]
    cells = usual + random.sample(odd, random.choice([0, 0, 1, 2]))
    rows = [list("abc"[:width])] + [random.choices(cells, k=width) for _ in range(40)]
    text = random.choice(["", "\ufeff"]) + ending.join(map(delimiter.join, rows))
    return (text + random.choice(["", ending])).encode(errors="surrogateescape")


@pytest.mark.parametrize("seed", range(6))
def test_csv_whole_and_in_splits(seed, monkeypatch):
    random = Random(seed)
    monkeypatch.setattr(csv_files, "_COARSELY_SCANNED_BYTES", 0)
    for _ in range(100):
        monkeypatch.setattr(lines, "READ_BYTES", random.choice([7, 50, 1 << 20]))
        format_ = random.choice([Csv(), Csv(delimiter=";"), Tsv(), Csv(quoted=False)])
        data = random_csv(random, format_.delimiter or ",")
        as_job = lambda source: (row for _, row in format_.read(source))  # noqa: B023, E731
        expected = outcome(as_job, data)
        assert outcome(as_batches(format_), data) == expected, data

        if not isinstance(expected, str):
            starts = outcome(format_.record_starts, data)[0]
            cut = random.choice(starts or [0])
            for read in as_job, as_batches(format_):
                halves = [
                    outcome(read, data, start=s, end=e) for s, e in [(0, cut), (cut, len(data))]
                ]
                assert halves[0][0] + halves[1][0] == expected[0], (data, cut)


@pytest.mark.parametrize(
    "data", [b"", b"\n", b"a\r\n\r\nb\rc", b"\xef\xbb\xbfa\nb\n", b"a\n\xff\nb"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_text_is_the_column_line(data, encoding):
    as_job = lambda source: ({"line": line} for _, line in Text().read(source))  # noqa: E731
    expected = outcome(as_job, data, encoding=encoding)
    assert outcome(as_batches(Text()), data, encoding=encoding) == expected


TYPED = job(
    input_format="csv", schema={"n": "int64", "day": "date32", "price": pa.decimal128(5, 2)}
)
TYPED_ROWS = [
    {"id": "007", "n": 1, "day": date(2024, 1, 2), "price": Decimal("1.50")},
    {"id": "", "n": None, "day": None, "price": None},
]
CLEAN = 'id,n,day,price\n007,1,2024-01-02,1.50\n"",,,\n'


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        (CLEAN.replace(",", ";").replace("\n", "\r\n\r\n;;;\r\n"), {}),
        (CLEAN.replace(",", ", "), {"delimiter": ", "}),
        ("Report\n" + CLEAN, {"skip_rows": 1}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (gzip.compress(CLEAN.encode(), mtime=0), {"suffix": ".gz"}),
    ],
)
def test_csv_cells_are_text_unless_schema_types_them(run, content, options):
    assert run(TYPED, content, **options).rows == TYPED_ROWS


def test_a_cell_of_the_wrong_type_is_named_or_set_aside(run):
    content = CLEAN + "x,1.5,2024-01-02,1\n"
    with pytest.raises(asyncmr.JobFailed, match=r"the column 'n' is int64, but has '1\.5'"):
        run(TYPED, content)

    finished = run(TYPED, content, max_bad_records=1)
    assert finished.rows == TYPED_ROWS
    assert json.loads((finished.output / "_rejects").read_text())["offset"] == len(CLEAN)


def json_lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def test_json_keeps_text_as_text_and_fills_gaps_with_nulls():
    rows = [{"day": "2024-01-02", "n": 1, "in": {"a": [1]}}, {"n": 1.5}, {"n": float("inf")}]
    data = ("\ufeff" + json_lines(*rows) + "\n[1]\nnull\n{\n").encode()
    found, rejected = outcome(as_batches(JsonLines()), data)
    assert (found, len(rejected)) == ([{"day": None, "in": None} | row for row in rows], 3)


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ({"n": 1.5}, r"'n' is int64, but here is double \(1.5\)"),
        ({"n": 1, "more": "x"}, "'more' is absent at first, and here is string"),
    ],
)
def test_json_types_come_from_the_top_of_the_file_or_from_schema(run, late, message):
    content = json_lines(*[{"n": 1}] * 11_000, late)
    with pytest.raises(asyncmr.JobFailed, match=message):
        run(job(input_format="jsonl"), content, split_size=40_000)

    made = job(input_format="jsonl", schema={"n": "float64", "more": "string"})
    rows = run(made, content, split_size=40_000).rows
    assert (len(rows), rows[-1]) == (11_001, {"more": None} | late)


def test_json_columns_that_are_not_wanted_may_hold_anything(run):
    content = json_lines({"day": "2024-01-02", "x": 1}, {"day": None, "x": ["mixed"]})
    made = job(input_format="jsonl", columns=["day"], schema={"day": "date32"})
    assert run(made, content).rows == [{"day": date(2024, 1, 2)}, {"day": None}]


def test_only_the_wanted_columns_of_parquet_are_read():
    class Counting(io.BytesIO):
        taken = 0

        def readinto(self, buffer):
            self.taken += (size := super().readinto(buffer))
            return size

    noise = [Random(n).randbytes(1000) for n in range(3000)]
    pq.write_table(pa.table({"n": range(3000), "noise": noise}), file := Counting())
    file.seek(0)
    source = Source("f", io.BufferedReader(file, 8192))
    found = reading.tables(Parquet(), source, Wanted(["n"], {}, 99))
    assert sum(map(len, found)) == 3000 and 0 < file.taken < 200_000


def test_a_parquet_file_may_lack_a_column_only_if_schema_names_it(run):
    files = pa.table({"a": [1]}), pa.table({"a": [2], "b": ["x"]})
    with pytest.raises(asyncmr.JobFailed, match="'b' is string in one, and absent from another"):
        run(job(), *files)

    finished = run(job(schema={"b": "string"}), *files)
    assert finished.rows == [{"a": 1, "b": None}, {"a": 2, "b": "x"}]
    assert "has no column 'b'" in finished.status.warnings[0]


@pytest.mark.parametrize("input_format", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (pa.decimal128(5, 2), "999", "99999"),
        (pa.float32(), "1", "1e300"),
        (pa.int64(), "1", "0xFFFFFFFFFFFFFFFF"),
        (pa.date32(), '"2024-01-02"', '"x"'),
        (pa.timestamp("us", "Asia/Tokyo"), '"2024-01-02T00:00:00Z"', '"2024-01-02T00:00:00"'),
    ],
)
def test_a_value_that_its_type_cannot_hold_is_a_bad_record(run, input_format, kind, good, bad):
    lines = {"csv": f"a,b\n{bad},0x\n{good},0x\n", "jsonl": f'{{"a": {bad}}}\n{{"a": {good}}}\n'}
    made = job(input_format=input_format, schema={"a": kind})
    finished = run(made, lines[input_format], max_bad_records=1)
    assert (len(finished.rows), finished.counters["bad_records"]) == (1, 1)


def test_json_decimals_stay_exact_beside_odd_lines(run):
    content = '{"a": 1.10, "b": NaN, "c": "NaN"}\n\n{"a": 12345678901234567.89, "b": -Infinity} \n'
    found = run(job(input_format="jsonl", schema={"a": pa.decimal128(20, 2)}), content).table
    assert found["a"].to_pylist() == [Decimal("1.10"), Decimal("12345678901234567.89")]
    assert (str(found["b"].to_pylist()), found["c"][0].as_py()) == ("[nan, -inf]", "NaN")


def test_json_of_mixed_types_at_the_top_and_structs_in_any_order(run):
    first = json_lines({"n": 1, "s": {"x": 1, "y": "a"}}, {"n": "text"}, {"n": "\ud83d"})
    second = json_lines({"n": 2, "s": {"y": "b", "x": 2}})
    rows = run(job(input_format="jsonl"), first, second, max_bad_records=2).rows
    assert rows == [{"n": 1, "s": {"x": 1, "y": "a"}}, {"n": 2, "s": {"x": 2, "y": "b"}}]


@pytest.mark.parametrize("columns", [None, ["s"]])
def test_schema_may_name_some_fields_of_a_struct(run, columns):
    made = job(input_format="jsonl", columns=columns, schema={"s": pa.struct({"d": pa.date32()})})
    rows = run(made, json_lines({"s": {"other": 1, "d": "2024-01-02"}})).rows
    assert rows == [{"s": {"d": date(2024, 1, 2)}}]


def test_the_indexes_that_pandas_stores(run):
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "a": [4, 5, 6, 7]})
    by_id = frame.set_index(pd.RangeIndex(1, 5, name="id"))[["a"]].to_parquet(row_group_size=3)
    rows = run(job(), frame.to_parquet(), frame.iloc[[0, 1, 3]].to_parquet(), by_id).rows
    assert [row["id"] for row in rows] == [1, 2, 3, 4, 1, 2, 4, 1, 2, 3, 4]
