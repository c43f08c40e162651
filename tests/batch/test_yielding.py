"""What a batch job may yield, and how the schemas of its batches must agree."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import asyncmr
from support.batches import job

ONE = pa.table({"n": [0]})
ROWS = [{"k": "a", "v": 1.5}, {"k": "b", "v": None}]


def yielding(*items):
    """The input's column `n` says which to yield."""
    return job(map=lambda self, batch: [items[batch["n"][0].as_py()]], batch_rows=1)


def numbered(count):
    return [pa.table({"n": [n]}) for n in range(count)]


@pytest.mark.parametrize(
    "make",
    [
        lambda: pa.Table.from_pylist(ROWS),
        lambda: pa.RecordBatch.from_pylist(ROWS),
        lambda: pa.Table.from_pylist(ROWS).to_reader(),
        lambda: pd.DataFrame(ROWS, index=[7, 3]),
        lambda: pd.DataFrame(ROWS).set_index("k"),
        lambda: pd.DataFrame(ROWS).set_index("k", drop=False),
        lambda: pd.DataFrame(ROWS).astype({"k": "category", "v": "Float64"}),
        lambda: pd.DataFrame(ROWS).astype(object),
        lambda: pl.DataFrame(ROWS),
        lambda: pl.DataFrame(ROWS).cast({"k": pl.Categorical}),
        lambda: duckdb.from_arrow(pa.Table.from_pylist(ROWS)),
        lambda: {"k": np.array(["a", "b"]), "v": np.ma.array([1.5, 0], mask=[0, 1])},
        lambda: {"k": pl.Series(["a", "b"]), "v": pd.Series([1.5, None])},
        lambda: {"k": ("a", "b"), "v": [1.5, None]},
    ],
)
@pytest.mark.parametrize("group_by", [None, ["k"]])
def test_each_kind_of_table_gives_the_same_rows(run, make, group_by):
    assert run(job(map=lambda self, batch: make(), group_by=group_by), ONE).rows == ROWS


def test_a_matrix_is_a_column_of_fixed_size_lists_and_may_be_filled_again(run):
    def fill(self, batch):
        matrix = np.zeros((2, 3), np.float32, order="F")
        for step in range(2):
            matrix[:] = np.arange(6).reshape(2, 3) + step
            yield {"vector": matrix}

    found = run(job(map=fill), ONE).table["vector"]
    assert (found.type.list_size, found.type.value_type) == (3, pa.float32())
    assert found.to_pylist() == [[0, 1, 2], [3, 4, 5], [1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (("key", 1), "yields Arrow data.* not the tuple"),
        ({"a": [1], "b": [1, 2]}, "'b' has 2 rows, but 'a' has 1"),
        (pd.Series([1]), "not the Series"),
        ({"a": np.array(["2024-01"], "datetime64[M]")}, "'a' has a type that Arrow lacks"),
        ({"a": [{}]}, "'a' is struct<>, which Parquet cannot hold"),
        ({"a": 1}, "'a' must be an array or a list"),
        ({"a": "text"}, "'a' must be an array or a list"),
        ({"a": [1, "x"]}, "'a' has both"),
        (pd.DataFrame([[1]]), "needs a name that is text"),
    ],
)
def test_anything_else_is_refused(run, item, message):
    with pytest.raises(asyncmr.JobFailed, match=message):
        run(yielding(item), ONE)


SHAPES = {
    "map-only": lambda made: made,
    "as JSON": lambda made: type("Made", (made,), {"output_format": "jsonl"}),
    "grouped": lambda made: type("Made", (made,), {"group_by": ["k"]}),
    "folded": lambda made: type(
        "Made", (made,), {"group_by": ["k"], "reduce": {"v": ("v", "max")}}
    ),
    "before a batch job": lambda made: asyncmr.Pipeline(made, job()),
    "before a Job": lambda made: asyncmr.Pipeline(made, asyncmr.Job),
}
IN_ONE_TASK_OR_TWO = pytest.mark.parametrize("split_size", [1 << 30, 1])


@IN_ONE_TASK_OR_TWO
@pytest.mark.parametrize("shape", SHAPES)
def test_a_disagreement_names_the_column_and_both_types(run, shape, split_size):
    made = yielding({"k": [1], "v": [1]}, {"k": [2], "v": [1.5]})
    with pytest.raises(asyncmr.JobFailed, match="column 'v' is int64 in one, and double in"):
        run(SHAPES[shape](made), *numbered(2), split_size=split_size)


@IN_ONE_TASK_OR_TWO
@pytest.mark.parametrize("shape", ["map-only", "grouped", "folded", "before a batch job"])
def test_layouts_column_order_and_columns_of_nulls_are_no_disagreement(run, shape, split_size):
    made = yielding(
        {"k": [None], "v": [None]},
        {"v": [1], "k": pa.array(["a"], pa.large_string())},
        {"k": pa.array(["b"]).dictionary_encode(), "v": [2]},
    )
    found = run(SHAPES[shape](made), *numbered(3), split_size=split_size).table.sort_by("v")
    assert found.to_pydict() == {"k": ["a", "b", None], "v": [1, 2, None]}


@IN_ONE_TASK_OR_TWO
def test_empty_lists_take_the_type_of_later_ones(run, split_size):
    made = yielding({"v": [[]]}, {"v": [[{"a": None}]]}, {"v": [[{"a": 1}]]})
    found = run(made, *numbered(3), split_size=split_size).table["v"]
    assert found.to_pylist() == [[], [{"a": None}], [{"a": 1}]]


@IN_ONE_TASK_OR_TWO
@pytest.mark.parametrize("group_by", [None, ["t"]])
def test_input_files_must_agree_too_unless_schema_types_them(run, group_by, split_size):
    files = [pa.table({"t": pa.array([1], pa.timestamp(unit))}) for unit in ("ms", "ns")]
    made = job(map=lambda self, batch: {"t": batch["t"].cast("int64")}, group_by=group_by)
    with pytest.raises(asyncmr.JobFailed, match=r"'t' is timestamp\[ms\] .* timestamp\[ns\]"):
        run(made, *files, split_size=split_size)

    made.schema = {"t": pa.timestamp("ns")}
    assert sorted(run(made, *files, split_size=split_size).table["t"].to_pylist()) == [1, 1_000_000]


def test_load_runs_once_and_setup_and_cleanup_in_each_task(run):
    loads = []

    class Counting(asyncmr.BatchJob):
        params = {"start": 0}
        batch_rows = 2

        @classmethod
        def load(cls, params):
            loads.append(params["start"])
            return params["start"]

        def setup(self):
            self.sizes = [self.loaded]

        def map(self, batch):
            self.sizes.append(len(batch))
            self.increment("seen", "batches")

        def cleanup(self):
            yield {"sizes": [self.sizes]}

    table = pa.table({"n": range(3)})
    finished = run(Counting, table, table, split_size=1 << 14, params={"start": "9"})
    assert (loads, finished.rows) == ([9], [{"sizes": [9, 2, 1]}] * 2)
    assert finished.status.counters["seen"] == {"batches": 4}


def test_an_error_in_map_names_the_file(run):
    with pytest.raises(asyncmr.JobFailed, match=r"(?s)ZeroDivisionError.*in map, reading .*in/000"):
        run(job(map=lambda self, batch: 1 / 0), ONE)


def test_a_list_that_allows_no_null_agrees_with_one_that_does(run):
    strict = pa.array([[1]], pa.list_(pa.field("item", pa.int64(), nullable=False)))
    made = yielding({"v": strict}, {"v": [[None, 1]]})
    assert run(made, *numbered(2), split_size=1).table["v"].to_pylist() == [[1], [None, 1]]


def test_text_has_no_header_so_its_columns_need_one_order(run):
    made = yielding({"a": [1], "b": [2]}, {"b": [2], "a": [1]})
    with pytest.raises(asyncmr.JobFailed, match="give the columns one order"):
        run(made, *numbered(2), split_size=1, output_format="text")

    earlier = run(made, *numbered(1), output_format="text").output
    options = {"output": earlier, "output_mode": "append", "output_format": "text"}
    with pytest.raises(asyncmr.JobFailed, match="give the columns one order"):
        run(made, *numbered(2), split_size=1, **options)
