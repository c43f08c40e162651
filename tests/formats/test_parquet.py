"""Parquet holds every value as it was, or refuses its column by name."""

import io
from datetime import UTC, date, datetime, time
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import asyncmr
from asyncmr.formats import Parquet
from support.formats import rows_of, written

NAIVE = datetime(2024, 1, 2, 3, 4)
AWARE = NAIVE.replace(tzinfo=ZoneInfo("Asia/Tokyo"))


@pytest.fixture(autouse=True)
def _in_scratch_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["one row group", "a row group for each row"])
def _row_groups(request, monkeypatch):
    if "each" in request.param:
        monkeypatch.setattr("asyncmr.formats.parquet._GROUP_ROWS", 1)


def column_of(values, kind=None):
    format_ = Parquet(schema=kind and pa.schema({"c": kind}))
    return pq.read_table(io.BytesIO(written(format_, *((None, {"c": v}) for v in values))))["c"]


def stored(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def test_a_parquet_schema_fixes_the_types_and_loses_nothing():
    fixed = Parquet(schema=pa.schema({"n": pa.uint64(), "m": pa.map_(pa.string(), pa.int8())}))

    data = written(fixed, (None, {"n": 2**63, "m": {"a": 1}}))
    assert rows_of(data, Parquet()) == [{"n": 2**63, "m": [("a", 1)]}]
    for row, named in ({"n": 1.5}, "truncated"), ({"other": 1}, "schema lacks"):
        with pytest.raises(ValueError, match=named):
            written(fixed, (None, row))


def test_parquet_widens_its_columns_for_later_rows(monkeypatch):
    monkeypatch.setattr("asyncmr.formats.parquet._GROUP_ROWS", 1)
    data = written(Parquet(), (None, {"a": None, "b": 1}), (None, {"a": "x", "b": 0.5, "c": [1]}))

    assert rows_of(data, Parquet()) == [
        {"a": None, "b": 1, "c": None},
        {"a": "x", "b": 0.5, "c": [1]},
    ]


@pytest.mark.usefixtures("_row_groups")
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([8, None, 9.6], None),
        ([1, 2**63], None),
        ([Decimal("1.5"), Decimal("1000.25"), 3], None),
        ([NAIVE, pd.Timestamp(5007), pd.Timestamp(5008)], None),
        ([AWARE, pd.Timestamp(5007, tz=UTC)], None),
        ([pd.Timedelta(5007)], None),
        ([np.datetime64(5007, "ns"), pd.NaT, NAIVE], [pd.Timestamp(5007), None, NAIVE]),
        ([np.uint8(200), np.int8(-1), pd.NA, np.float32(0.5)], [200, -1, None, 0.5]),
        ([[], [1], None, (2.5,)], [[], [1], None, [2.5]]),
        ([np.eye(2)], [[[1, 0], [0, 1]]]),
        ([{"a": 1}, None, {"b": [NAIVE]}], [{"a": 1, "b": None}, None, {"a": None, "b": [NAIVE]}]),
    ],
)
def test_a_column_is_widened_to_hold_every_value(values, expected):
    assert column_of(values).to_pylist() == (expected or values)


def test_numpys_types_are_kept():
    assert column_of([np.float32(1)]).type == pa.float32()
    assert column_of([np.ones(2, "float32")]).type == pa.list_(pa.float32())
    assert column_of([np.ones(2)], pa.list_(pa.float32(), 2)).to_pylist() == [[1, 1]]


@pytest.mark.usefixtures("_row_groups")
@pytest.mark.parametrize(
    ("values", "kind", "named"),
    [
        ([NAIVE, AWARE], None, "'c' has both datetimes without a time zone and datetimes with"),
        ([[AWARE], [NAIVE]], None, "'c' has both datetimes with"),
        ([{"t": NAIVE.date()}, {"t": NAIVE}], None, "'c.t' has both dates and datetimes"),
        ([True, 2.5], None, "'c' has both"),
        ([Decimal("0.1"), 0.5], None, "'c' has both"),
        ([2**53 + 1, 0.5], None, "'c' cannot be written"),
        ([time(1, tzinfo=UTC)], None, "'c' has a time of day with a time zone"),
        ([AWARE], pa.timestamp("us"), "'c' has datetimes with a time zone"),
        ([NAIVE], pa.timestamp("us", "UTC"), "'c' has datetimes without a time zone"),
        ([NAIVE], pa.date32(), "'c' has datetimes"),
        ([[NAIVE]], pa.list_(pa.date32()), "'c' has datetimes"),
        ([pd.Timestamp(5007)], pa.timestamp("us"), "'c' cannot be written"),
        ([2], pa.bool_(), "'c' has values of type int64"),
        ([1e300], pa.float32(), "'c' has values of type double"),
        ([{"lat": 4, "lon": 9}], pa.struct({"lat": pa.int8()}), "'c.lon' is in a row"),
        ([[{"lat": 4, "lon": 9}]], pa.list_(pa.struct({"lat": pa.int8()})), "'c.lon' is in a row"),
    ],
)
def test_a_value_that_would_lose_something_is_refused_by_name(values, kind, named):
    with pytest.raises(ValueError, match=named):
        column_of(values, kind)


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        (date(2024, 1, 2), pa.timestamp("ms"), datetime(2024, 1, 2)),
        ("a", pa.dictionary(pa.int32(), pa.string()), "a"),
        ([1], pa.large_list(pa.int8()), [1]),
        ((1, "x"), pa.struct({"a": pa.int8(), "b": pa.string()}), {"a": 1, "b": "x"}),
        ([(1, "x")], pa.map_(pa.int8(), pa.string()), [(1, "x")]),
        ({}, pa.struct({"a": pa.int8()}), {"a": None}),
        (10**25, pa.decimal128(38, 2), 10**25),
        (datetime(2024, 1, 2), pa.date32(), date(2024, 1, 2)),
        ([("a", 1)], pa.struct({"a": pa.int8()}), {"a": 1}),
        ([{"key": "a", "value": "b"}], pa.map_(pa.string(), pa.string()), [("a", "b")]),
    ],
)
def test_a_schema_takes_the_values_that_fit_it(value, kind, expected):
    found = column_of([value, None], kind)

    assert (found.type, found.to_pylist()) == (kind, [expected, None])


@pytest.mark.usefixtures("_row_groups")
def test_maps_are_copied_as_maps():
    texts, numbers = pa.map_(pa.string(), pa.string()), pa.map_(pa.int64(), pa.float64())
    schema = pa.schema({"a": texts, "b": pa.list_(pa.struct({"m": numbers}))})
    columns = {"a": [[], None, [("k", "v")]], "b": [None, [{"m": []}], [{"m": [(1, 0.5)]}]]}
    table = pa.table(columns, schema)

    copy = written(Parquet(), *((None, row) for row in rows_of(stored(table), Parquet())))

    assert pq.read_table(io.BytesIO(copy)).equals(table)


def test_directories_give_their_columns():
    data = stored(pa.table({"n": [1], "day": ["own"]}))
    path = "/t/region=a%2Fb/day=1/city=__HIVE_DEFAULT_PARTITION__/x=y.parquet"

    assert rows_of(data, Parquet(), path=path) == [
        {"n": 1, "day": "own", "region": "a/b", "city": None}
    ]
    assert rows_of(data, Parquet(columns=["region"]), path=path) == [{"region": "a/b"}]


def test_directories_give_no_columns_if_that_is_turned_off_or_they_are_in_a_query():
    data = stored(pa.table({"n": [1]}))

    assert rows_of(data, Parquet(partitions=False), path="/run=3/f") == [{"n": 1}]
    assert rows_of(data, Parquet(), path="http://host/f?p=/a=b/c") == [{"n": 1}]


@pytest.mark.parametrize(
    ("value", "kind"), [(5007, pa.time64("ns")), ([5007], pa.list_(pa.time64("ns")))]
)
def test_a_time_of_day_is_not_cut_to_microseconds(value, kind):
    with pytest.raises(asyncmr.BadInput, match="Python cannot hold"):
        rows_of(stored(pa.table({"t": pa.array([value], kind)})), Parquet())
