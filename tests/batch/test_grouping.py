import uuid
from datetime import timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

import asyncmr
from support.batches import job

TOTAL = {"group_by": ["k"], "reduce": {"total": ("v", "sum")}}


def test_the_counters_and_the_names_of_parts(run):
    table = pa.table({"k": ["a", "b", "a"], "v": [1, 2, 3]})
    finished = run(job(**TOTAL), table, table, reducers=1)

    assert finished.rows == [{"k": "a", "total": 8}, {"k": "b", "total": 4}]
    assert [part.name for part in finished.parts] == ["part-00000.parquet"]
    counters = "map_input_records", "reduce_input_groups", "reduce_output_records"
    assert [finished.counters[name] for name in counters] == [6, 2, 2]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([(1 << 63) - 1, 1]),
        pa.array([(1 << 64) - 1, 1], pa.uint64()),
        pa.array([Decimal("9" * 38)] * 2, pa.decimal128(38, 0)),
    ],
)
def test_an_overflow_is_an_error_that_names_the_group(run, values):
    with pytest.raises(asyncmr.JobFailed, match=r"sum of 'v' overflows .* for k='big'"):
        run(job(**TOTAL), pa.table({"k": ["big"] * 2, "v": values}))


def test_a_sum_may_pass_the_limit_on_its_way(run):
    most = (1 << 63) - 1
    tables = [pa.table({"k": [0, 0], "v": pair}) for pair in ([most, most], [-most, -1])]
    assert run(job(**TOTAL), *tables, split_size=1).rows == [{"k": 0, "total": most - 1}]


def test_keys_and_values_of_rarer_types_keep_their_types(run):
    def rarer(self, batch):
        ids = pa.array([uuid.UUID(int=1).bytes] * 2, pa.binary(16))
        yield {
            "k": pa.uuid().wrap_array(ids) if hasattr(pa, "uuid") else ids,
            "view": pa.array(["a", "a"], pa.string_view()),
            "v": [timedelta(seconds=1), timedelta(seconds=2)],
            "nothing": [None, None],
        }

    reduce = {"total": ("v", "sum"), "most": ("v", "max"), "none": ("nothing", "min")}
    made = job(map=rarer, group_by=["k", "view", "nothing"], reduce=reduce)
    [row] = run(made, pa.table({"x": [1]}), reducers=2).rows
    assert row.pop("k") in (uuid.UUID(int=1), uuid.UUID(int=1).bytes)
    assert list(row.values()) == ["a", None, timedelta(seconds=3), timedelta(seconds=2), None]


def test_an_empty_group_by_is_one_group(run):
    made = job(group_by=[], reduce={"rows": (None, "count"), "kinds": ("v", "count_distinct")})
    table = pa.table({"v": [1, 1, 2, None]})
    assert run(made, table, table, reducers=3, split_size=1).rows == [{"rows": 8, "kinds": 2}]


def test_many_keys_spill_and_so_do_the_distinct_values_of_one(run):
    table = pa.table({"k": [*range(30_000), *[-1] * 30_000], "v": list(range(30_000)) * 2})
    made = job(group_by=["k"], reduce={"kinds": ("v", "count_distinct")}, batch_rows=1000)
    finished = run(made, table, table, memory="256KiB", reducers=1)

    assert finished.counters["spills"] > 20
    assert finished.table.to_pydict() == {
        "k": list(range(-1, 30_000)),
        "kinds": [30_000, *[1] * 30_000],
    }


def test_a_group_keeps_the_order_of_the_input_through_spills(run):
    table = pa.table({"k": [n % 7 for n in range(30_000)], "n": range(30_000)})
    found = run(job(group_by=["k"], batch_rows=1000), table, memory="64KiB", reducers=1).table
    assert found == table.sort_by("k")


def test_a_group_too_large_for_a_reduce_method_is_named(run):
    table = pa.table({"k": ["small", *["whale"] * 100_000], "v": range(100_001)})
    made = job(group_by=["k"], reduce=lambda self, table: table)
    with pytest.raises(asyncmr.JobFailed, match=r"group k='whale' does not fit in 256\.0 KiB"):
        run(made, table, memory="256KiB")


def test_reducers_without_group_by_only_choose_the_number_of_parts(run):
    finished = run(job(), pa.table({"v": range(9)}), reducers=3)
    assert (len(finished.parts), finished.table["v"].to_pylist()) == (3, list(range(9)))


def test_an_output_without_rows_has_its_columns(run):
    made = job(map=lambda self, batch: batch.slice(0, 0), **TOTAL)
    found = run(made, pa.table({"k": ["a"], "v": [1]})).table
    assert (len(found), found.schema) == (0, pa.schema({"k": "string", "total": "int64"}))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"reduce": {"n": (None, "count")}}, "needs group_by"),
        ({"group_by": ["k"], "reduce": {"n": ("v", "avg")}}, "unknown function 'avg'"),
        ({"group_by": ["k"], "reduce": {"n": "sum"}}, r"\(COLUMN, FUNCTION\)"),
        ({"group_by": ["k"], "reduce": {"n": (None, "sum")}}, "sum needs a column"),
        ({"group_by": ["k"], "reduce": {"k": ("v", "sum")}}, "another name"),
        ({"group_by": ["k"], "reduce": asyncmr.aggregate.sum}, "is a method, or a dict"),
        ({"group_by": ["v"], "reduce": {"n": ("k", "sum")}}, "'k', which is string"),
        ({"group_by": ["k"], "reduce": {"n": ("w", "sum")}}, "has no column 'w'"),
        ({"group_by": ["w"]}, "group_by names the column 'w'"),
        ({"group_by": ["tags"]}, "group_by cannot take the column 'tags'"),
        ({"groupby": ["k"]}, "name it group_by"),
        ({"load": lambda cls, params: 1}, "needs @classmethod"),
        ({"batch_rows": 0}, "batch_rows must be 1 or more"),
        ({"schema": {"v": "integer"}}, "schema is a pyarrow.Schema"),
        ({"columns": {"k", "v"}}, "list of different column names"),
        ({"ordered": True}, "sorted by group_by"),
    ],
)
def test_mistakes_are_named(run, members, message):
    with pytest.raises(asyncmr.JobFailed, match=message):
        run(job(**members), pa.table({"k": ["a"], "v": [1], "tags": [[1]]}))


def test_rows_are_counted_without_any_column_being_named(run):
    made = job(group_by=[], reduce={"rows": (None, "count")})
    assert run(made, pa.table({"v": [1, None]}), pa.table({"v": [1]})).rows == [{"rows": 3}]


def test_a_column_may_have_any_name(run):
    assert run(job(group_by=[".a"]), pa.table({".a": [2, 1]})).rows == [{".a": 1}, {".a": 2}]


@pytest.mark.parametrize("spelled", [str, float, int])
def test_each_way_of_grouping_many_keys(run, spelled):
    table = pa.table({"k": [spelled(n % 70_000) for n in range(140_000)], "v": [1] * 140_000})
    found = run(job(**TOTAL), table, reducers=2).table
    assert (len(found), set(found["total"].to_pylist())) == (70_000, {2})
