"""Tables as the inputs and outputs of jobs, on a real cluster."""

import json
import os
import time
from datetime import date
from decimal import Decimal

import pandas as pd
import pytest

import asyncmr
from asyncmr.base import limits
from support import gates
from support.waiting import until

slow = pytest.mark.slow


@pytest.fixture
def load(client, home):
    """Runs a job that yields the given pairs."""
    client.write(f"{home}/one", b"\n")

    def run(name, pairs, **options):
        class Yield(asyncmr.Job):
            def map(self, offset, line):
                yield from pairs

        return client.run(Yield, f"{home}/one", f"table://{name}", **options)

    return run


def url(table):
    return f"table://{table.name}"


def numbered(numbers, **cells):
    return [(number, {"text": f"{number:0100}"} | cells) for number in numbers]


def write_pairs(client, path, pairs):
    client.write(path, "".join(json.dumps(pair) + "\n" for pair in pairs).encode())
    return path


class FromJson(asyncmr.Job):
    def map(self, offset, line):
        yield tuple(json.loads(line))


class Count(asyncmr.Job, cell="count"):
    reduce = asyncmr.aggregate.count

    def map(self, key, row):
        yield row["city"], 1


def test_each_region_is_mapped_by_a_task_near_its_data(client, new_table):
    class Where(asyncmr.Job):
        def map(self, key, row):
            yield key, (row, self.context.task, self.context.input_path)

    table = new_table(splits=[10, 20, "a"])
    table.put_many([(1.0, {"a": (1, 2)}), (2, {"a": 0}), (15, {"b": b""}), (("x", 1), {"c": None})])
    table.delete(2)

    result = client.run(Where, url(table))

    assert repr(list(result)) == repr(
        [
            (1.0, ({"a": (1, 2)}, 0, url(table))),
            (15, ({"b": b""}, 1, url(table))),
            (("x", 1), ({"c": None}, 3, url(table))),
        ]
    )
    assert (result.counters["job"]["maps"], result.counters["job"]["data_local_maps"]) == (4, 3)


def test_a_job_reads_a_table_as_of_its_start_and_may_write_to_it(client, new_table, gate):
    class Double(asyncmr.Job):
        params = {"port": 0}

        def setup(self):
            gates.wait_at(self.params["port"], self)

        def map(self, key, row):
            yield key, {"double": 2 * row["n"]}

    table = new_table(splits=["m"])
    table.put_many({"a": {"n": 1}, "z": {"n": 2}})
    job = client.submit(Double, url(table), url(table), params={"port": gate.port})
    arrival = gate.next()
    table.put_many({"a": {"n": 10, "double": 0}, "b": {"n": 20}})
    gate.open()
    arrival.release()
    job.wait()

    assert dict(table.scan()) == {
        "a": {"n": 10, "double": 2},
        "b": {"n": 20},
        "z": {"n": 2, "double": 4},
    }


def test_later_pairs_win_cell_by_cell(table, load):
    table.put_many({key: {"old": 1, "a": 0} for key in ["kept", "merged", "gone", "anew"]})

    result = load(
        table.name,
        [
            ("merged", {"a": 1, "b": 1}),
            ("gone", {"a": 1}),
            ("anew", {"b": 1}),
            ("anew", None),
            ("merged", {"b": 2}),
            ("gone", None),
            ("anew", {"a": 1}),
            ("never", None),
            ("plain", [1]),
        ],
    )

    assert dict(table.scan()) == {
        "anew": {"a": 1},
        "kept": {"old": 1, "a": 0},
        "merged": {"old": 1, "a": 1, "b": 2},
        "plain": {"value": [1]},
    }
    assert (result.counters["job"]["rows_written"], result.counters["job"]["rows_deleted"]) == (
        3,
        2,
    )
    assert [stage.kind for stage in result.status.stages] == ["plan", "map", "reduce"]


def test_a_reducing_job_makes_a_missing_table(client, table, name):
    table.put_many({"ann": {"city": "Oslo"}, "bob": {"city": "Rome"}, "cy": {"city": "Oslo"}})

    result = client.run(Count, url(table), f"table://{name}", reducers=2)

    assert dict(client.table(name).scan()) == {"Oslo": {"count": 2}, "Rome": {"count": 1}}
    assert result.counters["job"]["map_input_records"] == 3
    with pytest.raises(asyncmr.InvalidRequest, match=f"the job wrote to table://{name}"):
        list(result)


def test_a_large_load_splits_the_table_and_a_second_goes_over_it(client, home, new_table):
    table = new_table(region_size="16KiB")
    table.put_many(expected := dict(numbered(range(0, 600, 7), old=True)))
    first, second = numbered(range(500, 0, -1), a=1), numbered(range(0, 700, 3), b=2)
    deletes = [(number, None) for number in range(100, 200)]

    for index, pairs in enumerate([first, second + deletes]):
        path = write_pairs(client, f"{home}/{index}", pairs)
        client.run(FromJson, path, url(table), reducers=3, split_size="20KB")

    for key, cells in first + second:
        expected[key] = expected.get(key, {}) | cells
    rows = sorted(pair for pair in expected.items() if not 100 <= pair[0] < 200)
    assert list(client.run(asyncmr.Job, url(table))) == rows
    assert list(table.scan()) == rows
    assert len(table.info().regions) >= 4


def test_overwrite_replaces_the_rows_and_keeps_the_settings(client, new_table, load):
    table = new_table(versions=3, region_size="1MiB")
    table.put("old", {"a": 1})

    load(table.name, [("new", 1)], overwrite=True, cell="a")

    assert dict(table.scan()) == {"new": {"a": 1}}
    assert (table.info().versions, table.info().region_size) == (3, 1 << 20)
    assert dict(client.restore_table(table.name).scan()) == {"old": {"a": 1}}


@slow
def test_a_job_without_pairs_makes_an_empty_table(client, name, load):
    load(name, [])

    assert list(client.table(name).scan()) == []
    assert list(client.run(asyncmr.Job, f"table://{name}", ordered=True, reducers=2)) == []


@slow
def test_keys_and_values_keep_their_types(client, name, load):
    values = [1, (1, "a"), date(2024, 1, 2), 1 << 70, "\udcff", {"x": [Decimal("1.5")]}, None]
    row_keys = [None, True, 2.0, Decimal("2.5"), "a", b"a", ("a", 1.0)]
    pairs = [(key, {"v": value}) for key, value in zip(row_keys, values, strict=True)]

    load(name, [*pairs, (2, {"v": values[2]})])

    assert repr(list(client.table(name).scan())) == repr(pairs)


@slow
def test_files_that_straddle_regions_made_meanwhile(client, home, name, gate):
    class Held(FromJson):
        params = {"port": 0}

        def setup(self):
            gates.wait_at(self.params["port"], self)

    path = write_pairs(client, f"{home}/in", numbered(range(300)))
    job = client.submit(Held, path, f"table://{name}", params={"port": gate.port})
    table = client.create_table(name, splits=[100, 150], region_size="8KiB")
    table.put(120, {"own": 1})
    gate.open()
    job.wait()

    expected = dict(numbered(range(300)) + numbered([120], own=1))
    assert list(client.run(asyncmr.Job, url(table))) == list(expected.items())
    until(lambda: all(r.worker and r.size <= 8192 for r in table.info().regions))
    assert dict(table.scan()) == expected
    until(lambda: 300 * 100 < table.info().size < 300 * 150)


@slow
def test_many_small_regions(client, home, new_table):
    table, rows = new_table(region_size="4KiB", splits=[500, 1000]), numbered(range(1500))

    client.run(FromJson, write_pairs(client, f"{home}/in", rows), url(table), reducers=4)

    assert list(table.scan()) == rows
    regions = table.info().regions
    assert len(regions) > 40 and max(region.size for region in regions) <= 4096
    assert len({region.worker for region in regions} - {None}) == 3


@slow
def test_loads_add_versions(new_table, load):
    table = new_table(versions=2)
    table.put("k", {"value": 1})

    for value in 2, 3:
        load(table.name, [("k", value)])

    (newer, last), (older, before) = table.history("k", "value")
    assert (last, before) == (3, 2) and time.time() > newer > older > time.time() - 60


@slow
def test_loaded_cells_expire_and_jobs_do_not_see_them(client, new_table, load):
    table = new_table(families={"brief": {"ttl": 1}})

    load(table.name, [("a", {"brief:x": 1, "lasting": 2}), ("b", {"brief:x": 1})])

    until(lambda: dict(table.scan()) == {"a": {"lasting": 2}})
    assert dict(client.run(asyncmr.Job, url(table))) == {"a": {"lasting": 2}}


@slow
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [("k", {})], "row 'k': a row needs at least one cell"),
        (lambda: [("k", {1: 1})], "row 'k': a cell's name must be text"),
        (lambda: [("j", 1), ("k", {1})], "row 'k': a value of type set cannot be stored"),
        (lambda: [("j", 1), ("k", json.loads("[" * 101 + "]" * 101))], "row 'k': .* nested more"),
        (lambda: [([], 1)], r"row \[\]: a key cannot be of type list"),
        (lambda: [("k" * limits.ROW_KEY_BYTES, 1)], "row 'kkk.*key is past the limit"),
        (lambda: [("j", 1), ("k", bytes(limits.CELL_BYTES))], "row 'k': the cell 'value' is past"),
        (lambda: [("k", {c: bytes(6 << 20)}) for c in "abc"], "row 'k': the row would be past"),
    ],
)
def test_a_bad_row_fails_the_job_and_is_named(client, home, name, make, message):
    class Bad(asyncmr.Job):
        def map(self, offset, line):
            yield from make()

    client.write(f"{home}/one", b"\n")

    with pytest.raises(asyncmr.JobFailed, match=message):
        client.run(Bad, home, f"table://{name}")
    assert name not in [table.name for table in client.tables()]


@slow
def test_tables_mix_with_files_as_named_inputs(client, home, table):
    class Join(asyncmr.Job):
        input_format = {"orders": "csv"}

        def map_users(self, user, row):
            yield user, row["city"]

        def map_orders(self, offset, order):
            yield order["user"], order["item"]

        def reduce(self, user, values):
            yield user, list(values)

    table.put("ann", {"city": "Oslo"})
    client.write(f"{home}/orders", b"user,item\nann,pen\n")

    joined = client.run(Join, {"users": url(table), "orders": f"{home}/orders"})
    mixed = client.run(asyncmr.Job, [home, url(table), home], input_format="csv")

    assert dict(joined) == {"ann": ["Oslo", "pen"]}
    assert [key for key, _ in mixed][1::2] == ["ann"]


@slow
def test_pipelines_and_loops(client, table, name):
    class Double(asyncmr.Job, cell="doubled"):
        def map(self, key, value):
            yield key, 2 * (value["n"] if isinstance(value, dict) else value)

    table.put("ann", {"city": "Oslo", "n": 1})

    client.run(asyncmr.Pipeline(Count, Double), url(table), f"table://{name}")
    client.run(asyncmr.Loop(Double, rounds=3), url(table), f"table://{name}")

    assert dict(client.table(name).scan()) == {"Oslo": {"doubled": 2}, "ann": {"doubled": 8}}


@slow
def test_sorted_input_is_sampled_from_end_to_end(client, home, name):
    class Spread(asyncmr.Job):
        def reduce(self, offset, lines):
            yield from ((number, os.urandom(60)) for number in range(300_000))

    client.write(f"{home}/one", b"\n")

    made = client.run(Spread, home, f"table://{name}")
    read = client.run(asyncmr.Job, f"table://{name}", f"{home}/out", ordered=True, reducers=2)

    for status, stage in (made.status, 5), (read.status, 3):
        shares = [p.records for p in status.heaviest_partitions if p.stage == stage]
        assert sum(shares) == 300_000 and max(shares) < 210_000


@slow
def test_bad_records_are_kept_although_there_is_no_directory(client, table):
    table.put_many({"ann": {"city": "Oslo"}, "bob": {"town": "Rome"}})

    result = client.run(Count, url(table), url(table), max_bad_records=1)

    assert table.get("Oslo") == {"count": 1}
    assert [(r["file"], r["offset"]) for r in result.rejects] == [(url(table), "bob")]
    assert b"Rome" in client.read(result.status.warnings[-1].split()[-1])


@slow
def test_the_command_line_rest_and_shell_jobs(cluster, client, home, name):
    client.write(f"{home}/text", b"to be\tor not to\n")
    output = f"table://{name}"

    cluster.cli("run", "wordcount", "-i", home, "-o", output, "--cell", "n")
    body = {"mapper": "tr ' ' '\\t' | cut -f1,2", "input": home, "output": output, "cell": "next"}
    answer = cluster.http("POST", "/v1/jobs?wait=true", body)

    assert (answer.status, answer.json["output"]) == (201, output)
    assert client.table(name).get("to") == {"n": 2, "next": "be"}
    with pytest.raises(asyncmr.JobFailed, match="a key, a tab and a value, not 'to be'"):
        client.run(asyncmr.StreamingJob("cut -f1", cell="x"), home, output)
    with pytest.raises(asyncmr.JobFailed, match="sort writes lines without values"):
        client.run("sort", home, output)
    with pytest.raises(asyncmr.JobFailed, match=f"reads lines, so {output} needs a Python job"):
        client.run(asyncmr.StreamingJob("cat"), output)


def test_what_does_not_apply_is_refused(client, home, table):
    class Folders(asyncmr.Job):
        def subdirectory(self, key, value):
            return "a"

    def refused(message, *arguments, **options):
        with pytest.raises(asyncmr.Error, match=message):
            client.run(*arguments, **options)

    there = url(table)
    refused("there is no table nothing", Count, "table://nothing")
    refused("cannot name a table", Count, there, "table://a/b")
    refused("output_format is for files", Count, there, there, output_format="csv")
    refused("compression is for files", Count, there, there, compression="gzip")
    refused("input_format is for files", Count, there, input_format="text")
    refused("a has no files", Count, {"a": there, "b": home}, input_format={"a": "csv"})
    refused("cell needs an output that is a table", Count, there, f"{home}/out", cell="n")
    refused("wordcount reads lines", "wordcount", there)
    refused("has a subdirectory", Folders, there, there)
    with pytest.raises(asyncmr.InvalidRequest, match=f"exec cannot use {there}"):
        client.execute(["cat"], near=[there])


def test_a_series_is_a_row_as_it_is_for_put(load, table):
    load(table.name, [("row", pd.Series({"x": 1})), ("list", pd.Series([1]))])

    assert dict(table.scan()) == {"row": {"x": 1}, "list": {"value": [1]}}


@slow
def test_a_table_that_is_dropped_during_the_job_keeps_its_settings(client, home, new_table, gate):
    table = new_table(versions=3, ttl=600)

    class Held(asyncmr.Job):
        params = {"port": 0}

        def map(self, offset, line):
            gates.wait_at(self.params["port"], self)
            yield "k", 1

    client.write(f"{home}/one", b"\n")
    job = client.submit(Held, home, url(table), params={"port": gate.port})
    client.drop_table(table.name)
    gate.open()
    job.wait()

    assert (table.info().versions, table.info().ttl, table.get("k")) == (3, 600, {"value": 1})
