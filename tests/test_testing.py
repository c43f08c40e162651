"""`asyncmr.testing.run`, as a user's own tests would call it."""

import gc
import os
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy
import pandas
import pytest

import asyncmr
from asyncmr import aggregate
from asyncmr.testing import run
from support import commands
from support.jobs import WordCount, counts_of, prose


class Numbers(asyncmr.Job):
    def map(self, key, line):
        yield int(line) % 3, int(line)

    reduce = aggregate.sum


class Halve(asyncmr.Job):
    def map(self, key, value):
        self.increment("values", "large", value > 10)
        yield key, value // 2


class Offsets(asyncmr.Job):
    max_bad_records = 2

    def map(self, offset, line):
        yield offset, (1 / (int(line) % 60), self.context.phase)


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (WordCount, {"reducers": 3}),
        (Numbers, {"reducers": 2, "split_size": 64}),
        (Offsets, {}),
        (asyncmr.Pipeline(Numbers, Halve), {"name": "mine"}),
        (
            asyncmr.Pipeline(
                Numbers, asyncmr.Loop(Halve, rounds=20, until=("values", "large", "==", 0))
            ),
            {},
        ),
        (asyncmr.StreamingJob("cut -c1", "uniq -c"), {}),
        ("grep", {"params": {"pattern": "7$"}}),
        ("sort", {}),
    ],
)
def test_it_agrees_with_a_cluster(client, home, job, options):
    lines = [str(number) for number in range(100)]
    client.write(f"{home}/in", "".join(f"{line}\n" for line in lines))
    real, here = client.run(job, f"{home}/in", **options), run(job, lines, **options)

    def facts(result):
        counters = result.counters | {"job": result.counters["job"]["map_input_records"]}
        rejects = [reject | {"file": ""} for reject in result.rejects]
        return list(result), counters, rejects, result.status.name

    assert list(here)
    assert facts(here) == facts(real)


def test_it_is_an_attribute_of_the_package_and_starts_no_server():
    code = """if True:
        import sys, asyncmr
        print(dict(asyncmr.testing.run("wordcount", ["a b a"])), "aiohttp" in sys.modules)"""

    assert commands.run([sys.executable, "-P", "-c", code]).stdout == "{'a': 2, 'b': 1} False\n"


def test_the_job_runs_in_this_thread_and_is_neither_pickled_nor_forked():
    lock, lookup, threads = threading.Lock(), mock.Mock(return_value=5), set()

    class Priced(asyncmr.Job):
        def map(self, key, item):
            with lock:
                yield item, lookup(item)

        def reduce(self, item, prices):
            threads.add(threading.current_thread())
            yield item, sum(prices)

        combine = reduce

    with mock.patch("os.fork", side_effect=AssertionError):
        assert dict(run(Priced, ["tea", "tea"])) == {"tea": 10}
    assert lookup.call_args_list == [mock.call("tea")] * 2
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        (["é", "", "ab"], [0, 3, 4]),
        ([{"a": 1}, None, "text", (1, 2)], [0, 1, 2, 3]),
        (numpy.array([1.5, 2.5]), [0, 1]),
        (pandas.Series([7, 8], index=["x", "y"]), [0, 1]),
        ([], []),
    ],
)
@pytest.mark.parametrize("split_size", [None, 1])
def test_the_key_is_a_lines_offset_or_else_the_index(values, keys, split_size):
    result = run(asyncmr.Job, iter(values), split_size=split_size)

    assert list(result) == list(zip(keys, values, strict=True))


def test_split_size_makes_several_map_tasks():
    class Tasks(asyncmr.Job):
        def map(self, key, value):
            yield self.context.task, value

    assert list(run(Tasks, range(4), split_size=2)) == [(0, 0), (0, 1), (1, 2), (1, 3)]


def test_an_ordered_job_may_change_its_values():
    class Popping(asyncmr.Job):
        def map(self, key, row):
            yield row.pop("n"), None

    rows = [{"n": n * 7 % 50} for n in range(50)]

    assert [n for n, _ in run(Popping, rows, ordered=True, reducers=4)] == list(range(50))
    assert rows[1] == {"n": 7}


def test_more_than_fits_in_the_sort_buffer_is_spilled():
    class Uncombined(WordCount):
        combine = None

    text = prose(20_000)
    result = run(Uncombined, text.decode().splitlines(), memory="1MiB")

    assert dict(result) == counts_of(text)
    assert result.counters["job"]["spills"]


def test_the_jobs_own_formats_and_resources_are_passed_over():
    class Declared(asyncmr.Job):
        input_format, delimiter, output_format = "csv", ";", "parquet"
        task_cpus, task_memory = 64, "1TiB"

        def subdirectory(self, key, row):
            return row["day"]

    rows = [{"day": "tue"}, {"day": "mon"}]

    assert list(run(Declared, rows)) == [(1, rows[1]), (0, rows[0])]


def test_a_dict_gives_named_inputs():
    class Join(asyncmr.Job):
        def map_users(self, key, user):
            yield user["id"], user["name"]

        def map_orders(self, key, line):
            yield int(line), self.context.input_path

        def reduce(self, key, values):
            yield key, list(values)

    result = run(Join, {"users": [{"id": 1, "name": "ann"}], "orders": ["1"]})

    assert list(result) == [(1, ["ann", "<values['orders']>"])]


def test_a_local_class_comes_back_as_itself_and_unchanged():
    def make():
        @dataclass
        class Point:
            x: int

            def norm(self):
                return abs(self.x)

        method = Point.norm
        result = run(asyncmr.Job, [Point(-3)], reducers=1)
        assert (list(result), Point.norm) == ([(0, Point(-3))], method)
        return result

    result = make()
    gc.collect()

    assert [point.norm() for _, point in result] == [3]


def test_side_files_can_be_opened_and_imported_and_do_not_outlast_the_run(tmp_path, monkeypatch):
    class Uses(asyncmr.Job):
        files = ["unit.txt", "side_rates.py"]
        params = {"scale": 1}

        def map(self, key, value):
            import side_rates

            yield Path("unit.txt").read_text(), value * side_rates.RATE * self.params["scale"]

    monkeypatch.chdir(tmp_path)
    Path("unit.txt").write_text("kr")
    for rate in 2, 3:
        Path("side_rates.py").write_text(f"RATE = {rate}")
        assert list(run(Uses, [1], params={"scale": "10"})) == [("kr", 10 * rate)]


def test_a_job_file_runs_by_its_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tested_helper.py").write_text("shout = str.upper")
    Path("tested_job.py").write_text(
        "import asyncmr, tested_helper\n"
        "class Shout(asyncmr.Job):\n"
        "    def map(self, key, line): yield tested_helper.shout(line), key\n"
    )

    assert list(run(Path("tested_job.py"), ["hi"])) == [("HI", 0)]


async def test_it_works_inside_an_event_loop():
    assert dict(run(Numbers, ["1", "4"])) == {1: 5}


def test_a_failure_shows_the_users_traceback_and_is_not_retried():
    seen = []

    class Parse(asyncmr.Job):
        def map(self, key, line):
            seen.append(line)
            yield key, int(line)

    with pytest.raises(asyncmr.JobFailed) as caught:
        run(Parse, ["1", "x", "3"], split_size=2)

    message = caught.value.status.error.message
    assert message.count("File ") == 1 and "yield key, int(line)" in message
    assert message.endswith("in map, reading <values> at offset 2, record 'x'")
    assert isinstance(caught.value.__cause__, ValueError)
    assert seen == ["1", "x"]


@pytest.mark.parametrize(
    ("error", "raised"),
    [(KeyboardInterrupt, KeyboardInterrupt), (SystemExit, asyncmr.JobFailed)],
)
def test_the_process_is_left_as_it_was(tmp_path, monkeypatch, error, raised):
    class Untidy(asyncmr.Job):
        def setup(self):
            os.environ["TESTED_NEW"] = os.environ["TESTED_OLD"] = "changed"
            sys.path.append("/nowhere")
            raise error

    monkeypatch.setenv("TESTED_OLD", "kept")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = os.getcwd(), dict(os.environ), list(sys.path)
    with pytest.raises(raised):
        run(Untidy, [1])

    assert (os.getcwd(), dict(os.environ), sys.path) == before
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("values", "options", "said"),
    [
        ("one line", {}, "such as a list of lines"),
        (Path("in.txt"), {}, "such as a list of lines"),
        ({"name": "ann"}, {}, "put a record in a list"),
        ({1: ["a"]}, {}, "names of inputs"),
        (pandas.DataFrame({"a": [1]}), {}, "give its rows"),
        ([], {"input_format": "csv"}, "go to map as they are"),
        ([], {"output": "out"}, "returned, not written"),
        ([], {"max_attempts": 3}, "each task runs once"),
        ([], {"reducer": 2}, "unknown option 'reducer'"),
        ([], {"reducers": -1}, "bad option"),
        ([], {"params": ["a"]}, "must be a dict"),
    ],
)
def test_what_makes_no_sense_is_refused(values, options, said):
    with pytest.raises(asyncmr.InvalidRequest, match=said):
        run(WordCount, values, **options)


@pytest.mark.parametrize("value", [{"a": 1}, "two\nlines"])
def test_a_command_is_given_only_lines(value):
    with pytest.raises(asyncmr.JobFailed, match="without a line ending"):
        run(asyncmr.StreamingJob("cat"), [value])


@pytest.mark.timeout(30)
def test_tasks_that_together_have_too_many_bad_records_end_the_job():
    seen = []

    class Invert(asyncmr.Job):
        def map(self, index, number):
            seen.append(index)
            yield index, 1 / number

    with pytest.raises(asyncmr.JobFailed, match="more than 1 records are bad"):
        run(Invert, [0, 1, 0, 1], max_bad_records=1, split_size=1)

    assert seen == [0, 1, 2]
