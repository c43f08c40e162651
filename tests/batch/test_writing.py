from datetime import date, datetime

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import asyncmr
from support.batches import job

ODD_VALUES = ["eu", "a/b", "a=b c", "50%", "é?", "..", "NULL", None]


def test_other_tools_read_partitions_given_only_the_directory(run):
    given = pa.table({"region": ODD_VALUES[:-1] * 2, "n": range(14)})
    output = run(job(partition_by=["region"]), given).output

    assert (output / "region=a%2Fb/part-00000.parquet").exists()
    expected = given.to_pydict()
    assert (
        duckdb.sql(f"FROM read_parquet('{output}') ORDER BY n").to_arrow_table().to_pydict()
        == expected
    )
    assert pd.read_parquet(output).sort_values("n").to_dict("list") == expected
    assert pl.read_parquet(output).sort("n").to_dict(as_series=False) == expected


@pytest.mark.parametrize(
    "values",
    [
        [*ODD_VALUES, "", "__HIVE_DEFAULT_PARTITION__"],
        [7, None, -1],
        [date(2024, 1, 2)],
        [datetime(2024, 1, 2, 3), datetime(2024, 1, 2, 3, 0, 0, 5)],
        [True, False],
    ],
)
def test_partitions_come_back_as_columns_of_their_type(run, values):
    given = pa.table({"n": range(len(values)), "p": values})
    output = run(job(partition_by=["p"]), given).output
    assert run(job(), output).table.sort_by("n") == given


def test_many_partitions_with_little_memory_have_one_part_each(run):
    given = pa.table({"a": [n % 5 for n in range(20_000)], "b": ["x", "y"] * 10_000})
    given = given.append_column("n", pa.array(range(20_000)))
    finished = run(job(partition_by=["a", "b"], batch_rows=500), given, memory="64KiB")

    assert len(finished.parts) == 10 and finished.counters["spills"] > 10
    assert finished.table["n"] == given.sort_by([("a", "ascending"), ("b", "ascending")])["n"]


@pytest.mark.parametrize(
    ("output_format", "expected"),
    [
        ("csv", 'k,v\r\n"a,b",1\r\nc,\r\n'),
        ("jsonl", '{"k":"a,b","v":1}\n{"k":"c","v":null}\n'),
        ("text", "a,b\t1\nc\t\n"),
    ],
)
def test_other_output_formats(run, output_format, expected):
    given = pa.table({"k": ["a,b", "c"], "v": [1, None]})
    [part] = run(job(), given, output_format=output_format).parts
    assert (part.name, part.read_bytes().decode()) == ("part-00000", expected)


@pytest.mark.parametrize(
    ("partition_by", "message"),
    [(["k", "_v"], "would skip"), (["x"], "names the column 'x'"), (["k"], "leaves none")],
)
def test_mistakes_in_partition_by(run, partition_by, message):
    with pytest.raises(asyncmr.JobFailed, match=message):
        run(job(partition_by=partition_by), pa.table({"k": [1]}))
