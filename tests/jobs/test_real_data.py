"""Formats, codecs and bad records, through whole jobs."""

import inspect
import io
import json
import sys
from decimal import Decimal

import pandas
import pytest

import asyncmr
from asyncmr.base import compression
from support import commands


class Values(asyncmr.Job):
    def map(self, key, value):
        yield None, value


def values(client, path, **options):
    return [value for _, value in client.run(Values, path, **options)]


def packed(codec, data):
    with compression.open_compressed(file := io.BytesIO(), codec, "wb") as opened:
        opened.write(data)
    return file.getvalue()


def test_csv_is_cut_between_tasks_but_never_inside_quotes(client, home):
    rows = [{"n": str(n), "text": f"{n},\n{n}\n" * (n % 40)} for n in range(300)]
    client.write(f"{home}/f", pandas.DataFrame(rows).to_csv(index=False), block_size=1024)
    result = client.run(Values, home, input_format="csv", split_size=5000)

    assert [row for _, row in result] == rows
    assert result.counters["job"]["maps"] > 5


@pytest.mark.parametrize("name", ["csv", "tsv", "jsonl", "parquet"])
def test_a_format_reads_what_it_wrote(cluster, client, home, name):
    rows = [{"a": f"é\t{n}\n", "b": '"'} for n in range(5)]
    client.write(f"{home}/in", "\n".join(map(json.dumps, rows)))
    client.write(f"{home}/job/values.py", "import asyncmr\n" + inspect.getsource(Values))
    fields = {"job": f"{home}/job/values.py", "input": f"{home}/in", "output": f"{home}/out"}
    fields |= {"input_format": "jsonl", "output_format": name, "compression": "gzip", "reducers": 3}

    assert cluster.http("POST", "/v1/jobs?wait=true", fields).status == 201
    assert values(client, f"{home}/out", input_format=name) == rows


@pytest.mark.parametrize(("codec", "suffix"), compression.SUFFIXES.items())
def test_every_member_is_read_and_a_cut_file_is_named(client, home, codec, suffix):
    client.write(f"{home}/a{suffix}", packed(codec, b"1\n") + packed(codec, b"2\n"))
    client.write(f"{home}/b{suffix}", b"")

    assert values(client, home) == ["1", "2"]
    client.write(f"{home}/c{suffix}", packed(codec, b"3\n" * 99)[:-5])
    with pytest.raises(asyncmr.JobFailed, match=f"c{suffix} is cut short"):
        values(client, home)


def test_a_cut_json_line_names_its_file(client, home):
    client.write(f"{home}/f", '{"a": 1}\n{"a"')

    with pytest.raises(asyncmr.JobFailed, match=f"(?s){home}/f: a line is not.*offset 9"):
        values(client, home, input_format="jsonl")


def test_a_record_may_span_many_blocks(client, home):
    client.write(f"{home}/f", "<->".join(records := ["a" * 1023, "b" * 5000, "c"]), block_size=1024)

    assert values(client, home, record_delimiter="<->") == records
    assert values(client, home) == ["<->".join(records)]
    assert values(client, home, input_format="wholefile") == ["<->".join(records)]


def test_a_format_of_the_users_own(client, home):
    class Fixed(asyncmr.formats.Format):
        splitting = "anywhere"

        def read(self, source):
            offset = source.file.seek(source.start + -source.start % 3)
            while offset < (source.end or sys.maxsize) and (record := source.file.read(3)):
                yield offset, record
                offset += 3

    client.write(f"{home}/f", "abcdefghi")

    assert values(client, home, input_format=Fixed(), split_size=2) == [b"abc", b"def", b"ghi"]


@pytest.mark.parametrize(("declared", "maps"), [("never", 1), ("scan", 2), ("anywhere", 6)])
def test_a_subclass_of_a_built_in_format_says_how_it_splits(client, home, declared, maps):
    class Own(asyncmr.formats.Text):
        splitting = declared

    client.write(f"{home}/f", "ab\ncd\n")
    result = client.run(Values, home, input_format=Own(), split_size=1)

    assert ([value for _, value in result], result.counters["job"]["maps"]) == (["ab", "cd"], maps)


def test_a_jobs_own_delimiter_does_not_cut_its_lines(client, home):
    class Splits(Values):
        delimiter = ","

    client.write(f"{home}/f", "a,b\n")

    with pytest.raises(asyncmr.JobFailed, match="delimiter needs one of these formats: csv"):
        client.run(Splits, home)


@pytest.mark.parametrize("secondary_sort", [False, True])
def test_sorting_without_a_reduce_keeps_each_key(client, home, secondary_sort):
    class Sorts(asyncmr.Job):
        def map(self, offset, line):
            yield from [(("g", 1), "a"), (("g", -4), "b"), (("g", 1.0), "c")]

    client.write(f"{home}/f", "x")
    pairs = list(client.run(Sorts, home, reducers=1, secondary_sort=secondary_sort))

    assert repr(pairs) == repr([(("g", -4), "b"), (("g", 1), "a"), (("g", 1.0), "c")])


def test_distinct_takes_decimals_and_counts_nan_once():
    def apply(aggregate, *values):
        return aggregate.finish(aggregate.merge(aggregate.fold(iter([v])) for v in values))

    assert apply(asyncmr.aggregate.distinct, *map(Decimal, "212")) == [1, 2]
    assert apply(asyncmr.aggregate.count_distinct, float("nan"), 1, float("nan")) == 2


def test_a_thousand_runs_merge_under_a_low_descriptor_limit(tmp_path):
    lines = [f"{n * 7919 % 30011:020}\n" for n in range(30_000)]
    (tmp_path / "in").write_text("".join(lines))
    command = *commands.ASYNCMR, "run", "sort", "-i", "in", "--memory", "1KiB", "-r", 1
    done = commands.run(["sh", "-c", 'ulimit -n 256; exec "$@"', "sh", *command], cwd=tmp_path)

    assert done.stdout == "".join(sorted(lines))
    assert int(done.stderr.partition("spills=")[2].split()[0]) > 1000


def test_small_files_are_packed(client, home, tmp_path):
    for number in range(300):
        (tmp_path / f"{number}.txt").write_text("word\n")
    client.upload(tmp_path, home)
    result = client.run("wordcount", home)

    assert dict(result) == {"word": 300}
    assert result.counters["job"]["maps"] <= 6


@pytest.mark.parametrize("max_bad_records", [0, 1])
def test_a_list_arrives_as_it_was_yielded(client, home, max_bad_records):
    class Reuses(asyncmr.Job):
        reducers = 1

        def map(self, offset, line):
            items = []
            for number in range(2):
                items.append(number)
                yield 0, items

    client.write(f"{home}/f", "x")

    assert list(client.run(Reuses, home, max_bad_records=max_bad_records)) == [
        (0, [0]),
        (0, [0, 1]),
    ]


class Halves(asyncmr.Job):
    input_format = "jsonl"
    reduce = asyncmr.aggregate.count

    def map(self, offset, number):
        yield "begun", 1
        yield "ended", 1 / number


MESSY = b'1\n0\n{"cut\n"\xff"\n2\n'


@pytest.mark.parametrize("place", ["cluster", "local"])
def test_bad_records_are_set_aside_with_nothing_that_they_yielded(client, home, tmp_path, place):
    client.write(f"{home}/in", MESSY)
    output = f"{home}/out" if place == "cluster" else f"file:{tmp_path}/out"
    for _ in range(2):
        result = client.run(
            Halves, f"{home}/in", output, max_bad_records=3, split_size=4, overwrite=True
        )
    if place == "cluster":
        client.download(output, tmp_path / "out", merge=False)
    rejects = list(map(json.loads, (tmp_path / "out/_rejects").read_text().splitlines()))

    assert (tmp_path / "out/part-00000").read_text() == "begun\t2\nended\t2\n"
    assert [(r["file"], r["offset"]) for r in rejects] == [(f"{home}/in", at) for at in (2, 4, 10)]
    assert rejects[0]["error"] == "ZeroDivisionError: division by zero"
    assert result.counters["job"]["bad_records"] == 3


@pytest.mark.parametrize("error", [asyncmr.Unavailable, asyncmr.NoSpace, asyncmr.DataLost])
def test_a_machines_error_does_not_make_a_record_bad(client, home, tmp_path, error):
    (outage := tmp_path / "outage").touch()

    class MeetsOutage(asyncmr.Job):
        def map(self, offset, line):
            if outage.exists():
                outage.unlink()
                raise error("as a write to a table might")
            yield line, 1

    client.write(f"{home}/in", b"good\n")
    result = client.run(MeetsOutage, f"{home}/in", max_bad_records=1)

    assert (list(result), result.rejects, outage.exists()) == ([("good", 1)], [], False)


@pytest.mark.parametrize("split_size", [4, None])
def test_the_limit_on_bad_records_is_for_all_tasks_together(client, home, split_size):
    client.write(f"{home}/in", MESSY)

    with pytest.raises(asyncmr.JobFailed, match="more than 2 records are bad"):
        client.run(Halves, home, max_bad_records=2, split_size=split_size)
