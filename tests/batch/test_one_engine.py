"""Batch jobs in pipelines, loops and continuous jobs, on tables and topics, and in `testing`."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import asyncmr
from support.continuous import caught_up, feed

SALES = pa.table({"customer": ["a", "b", "a"], "cents": [1, 2, 4]})


class Revenue(asyncmr.BatchJob):
    group_by = ["customer"]
    reduce = {"revenue": ("cents", "sum"), "orders": (None, "count")}


REVENUE = [
    {"customer": "a", "revenue": 5, "orders": 2},
    {"customer": "b", "revenue": 2, "orders": 1},
]


def rows(result):
    return [row for _, row in result]


def as_parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("values", [SALES, SALES.to_pandas(), SALES.to_pylist()])
def test_testing_takes_a_table_a_frame_or_rows(values):
    assert list(asyncmr.testing.run(Revenue, values)) == [(None, row) for row in REVENUE]


def test_on_a_cluster_with_and_without_an_output(client, home):
    for index in range(3):
        client.write(f"{home}/in/{index}", as_parquet(SALES.slice(index, 1)))
    client.run(Revenue, f"{home}/in", f"{home}/out", reducers=1, split_size=1 << 14)

    found = pq.read_table(io.BytesIO(client.read(f"{home}/out/part-00000.parquet")))
    assert found.to_pylist() == rows(client.run(Revenue, f"{home}/in")) == REVENUE


def test_a_job_sees_rows_and_a_batch_job_sees_pairs_as_parquet_would_have_them(run):
    class Halve(asyncmr.Job):
        def map(self, key, row):
            assert key is None
            cents = row["cents"]
            yield row["customer"], cents / 2 if cents % 2 else cents // 2

    class Total(asyncmr.BatchJob):
        group_by = ["key"]
        reduce = {"total": ("value", "sum")}

    files = [SALES.slice(index, 1) for index in range(3)]
    found = run(asyncmr.Pipeline(asyncmr.BatchJob, Halve, Total), *files, split_size=1)
    assert found.rows == [{"key": "a", "total": 2.5}, {"key": "b", "total": 1.0}]


def test_a_loop_over_its_own_output(run):
    class Double(asyncmr.BatchJob):
        def map(self, batch):
            self.increment("loop", "small", len(batch.filter(pc.field("cents") < 8)))
            yield {"customer": batch["customer"], "cents": pc.multiply(batch["cents"], 2)}

        group_by = ["customer"]
        reduce = {"cents": ("cents", "sum")}

    loop = asyncmr.Loop(Double, rounds=9, until=("loop", "small", "==", 0), ordered=True)
    finished = run(loop, SALES)
    assert finished.rows == [{"customer": "a", "cents": 40}, {"customer": "b", "cents": 16}]
    assert finished.status.name == "Double"


def test_a_loop_has_the_previous_round_by_group():
    class Again(Revenue):
        def map(self, batch):
            yield batch
            earlier = self.context.previous.get("b", {"revenue": 0})
            yield {"customer": ["b"], "cents": [earlier["revenue"]]}

    found = rows(asyncmr.testing.run(asyncmr.Loop(Again, rounds=3, carry="all"), SALES))
    assert [row["revenue"] for row in found] == [5, 6]


def test_tables_topics_and_indexes_as_input_and_output(client, new_table, topic, new_index):
    first, second, third = (new_table() for _ in range(3))
    for key, row in enumerate(SALES.to_pylist()):
        first.put(key, row)

    client.run(asyncmr.BatchJob, f"table://{first.name}", f"table://{second.name}")
    assert list(second.scan()) == list(first.scan())
    client.run(asyncmr.BatchJob, f"table://{first.name}", f"topic://{topic.name}")
    client.run(Revenue, f"topic://{topic.name}", f"table://{third.name}")
    assert dict(third.scan()) == {
        "a": {"revenue": 5, "orders": 2},
        "b": {"revenue": 2, "orders": 1},
    }

    index = new_index(fields={"revenue": "int"})
    client.run(Revenue, f"table://{first.name}", f"index://{index.name}")
    assert index.get("a") == {"revenue": 5, "orders": 2}


@pytest.fixture
def follow(client, name):
    started = []

    def submit(job, source, output, **rules):
        started.append(client.submit(asyncmr.Continuous(job, name=name, **rules), source, output))
        return started[-1]

    yield submit
    for job in started:
        job.cancel()


def test_continuously_from_files_to_partitions(follow, client, home):
    class ByCustomer(asyncmr.BatchJob):
        partition_by = ["customer"]

    client.write(f"{home}/in/0", as_parquet(SALES))
    caught_up(job := follow(ByCustomer, f"{home}/in", f"{home}/out"))
    client.write(f"{home}/in/1", as_parquet(SALES))
    caught_up(job)

    assert all(path.endswith(".parquet") for path in client.glob(f"{home}/out/customer=a/*"))
    assert [row["revenue"] for row in rows(client.run(Revenue, f"{home}/out"))] == [10, 4]


def test_running_aggregates(follow, topic, table):
    class Everything(asyncmr.BatchJob):
        group_by = ["k"]
        reduce = {f: ("v", f) for f in ("sum", "count", "mean", "min", "max", "count_distinct")}

    job = follow(Everything, f"topic://{topic.name}", f"table://{table.name}")
    feed(job, topic, {"k": "a", "v": 1}, {"k": "a", "v": 4})
    feed(job, topic, {"k": "a", "v": None})
    feed(job, topic, {"k": "a", "v": 4})

    expected = {"sum": 9, "count": 3, "mean": 3, "min": 1, "max": 4, "count_distinct": 2}
    assert dict(table.scan()) == {"a": expected}


class ByMethod(asyncmr.BatchJob):
    group_by = ["customer"]

    def reduce(self, table):
        yield (
            table.to_pandas()
            .groupby("customer")
            .agg(revenue=("cents", "sum"), orders=("t", "count"))
        )


@pytest.mark.parametrize("made", [Revenue, ByMethod])
def test_windows_and_late_records(follow, client, home, topic, made):
    def sales(*times):
        return [{"customer": "a", "cents": t, "t": t} for t in times]

    rules = {"time": lambda sale: sale["t"], "window": 10, "output_format": "jsonl"}
    job = follow(made, f"topic://{topic.name}", f"{home}/out", **rules)
    feed(job, topic, *sales(1, 12, 3, 14))
    status = feed(job, topic, *sales(5, 15, 31))

    found = list(map(json.loads, client.read(f"{home}/out").splitlines()))
    assert pd.DataFrame(found).to_dict("list") == {
        "customer": ["a", "a"],
        "window_start": [0, 10],
        "revenue": [4, 41],
        "orders": [2, 3],
    }
    assert status.counters["job"]["late_records"] == 1


def test_runners_that_come_with_numpy_loaded_draw_different_numbers(own):
    class Draws(asyncmr.BatchJob):
        def map(self, batch):
            yield {"drawn": np.random.random(1)}

    client = own.start(workers=1).client
    client.write("/in", as_parquet(SALES))
    first, second = (rows(client.run(Draws, "/in")) for _ in range(2))
    assert first != second


def test_continuous_results_keep_their_types_and_do_not_overflow(follow, client, home, topic):
    class Typed(asyncmr.BatchJob):
        schema = {"v": "float32", "n": "int64"}
        group_by, reduce = [], {"most": ("v", "max"), "total": ("n", "sum")}

    job = follow(Typed, f"topic://{topic.name}", f"{home}/out")
    feed(job, topic, {"v": None, "n": 1 << 62})
    feed(job, topic, {"v": 1.5, "n": 1})
    topic.append([{"v": 1, "n": 1 << 62}])
    with pytest.raises(asyncmr.JobFailed, match="the sum of 'n' overflows int64"):
        job.wait()

    found = pa.concat_tables(
        pq.read_table(client.open(p)) for p in client.glob(f"{home}/out/part*")
    )
    assert found.schema == pa.schema({"most": "float32", "total": "int64"})
    assert found["most"].to_pylist() == [None, 1.5]
