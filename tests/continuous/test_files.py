"""Files as the input of a continuous job, and a directory as its output."""

import gzip
import io
import json
import os

import duckdb
import pandas as pd
import pytest

import asyncmr
from support.continuous import Amounts, Totals, caught_up, feed, time_of, values_in
from support.waiting import until

JSONL = {"input_format": "jsonl"}


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def test_each_file_is_read_once_whatever_its_name_and_however_it_came(client, follow, home, table):
    client.write(f"{home}/in/m", lines(["a", 0, 1]))
    job = follow(Totals, f"{home}/in", table, **JSONL)
    caught_up(job)
    client.write(f"{home}/in/a.gz", gzip.compress(lines(["a", 0, 2])))
    client.write(f"{home}/in/_draft", lines(["a", 0, 4]))
    client.write(f"{home}/elsewhere/deep/f", lines(["a", 0, 8]))
    caught_up(job)
    assert values_in(table) == {"a": 3}

    client.rename(f"{home}/in/_draft", f"{home}/in/done")
    client.rename(f"{home}/elsewhere", f"{home}/in/day")
    client.rename(f"{home}/in/m", f"{home}/in/renamed")
    client.delete(f"{home}/in/a.gz")
    caught_up(job)
    client.write(f"{home}/in/a.gz", gzip.compress(lines(["a", 0, 16])))
    caught_up(job)
    job.cancel()
    client.rename(f"{home}/in/day", f"{home}/in/other day")
    follow(Totals, f"{home}/in", table, **JSONL, follow=False).wait()

    assert values_in(table) == {"a": 31}


def test_a_glob_may_match_nothing_at_first_but_its_directory_must_exist(
    client, follow, home, table
):
    with pytest.raises(asyncmr.NotFound):
        follow(Totals, f"{home}/typo/*.log", table)
    with pytest.raises(asyncmr.NotFound, match="does not exist"):
        client.run(Totals, f"{home}/*/*.log")

    job = follow(Totals, f"{home}/*/*.log", table, **JSONL)
    for name in "x/a.log", "x/a.txt", "b.log":
        client.write(f"{home}/{name}", lines([name, 0, 1]))
    caught_up(job)
    assert values_in(table) == {"x/a.log": 1}


@pytest.mark.parametrize("how", ["overwrite", "append"])
def test_a_file_that_changes_after_it_was_read_is_an_error(cluster, follow, home, table, how):
    client = cluster.client
    client.write(f"{home}/f", lines(["a", 0, 1]))
    caught_up(job := follow(Totals, home, table, **JSONL))
    if how == "append":
        cluster.http("POST", f"/webhdfs/v1{home}/f?op=APPEND&data=true", lines(["a", 0, 2]))
    else:
        client.write(f"{home}/f", lines(["a", 0, 2]), overwrite=True)

    with pytest.raises(asyncmr.JobFailed, match=f"{home}/f has changed since it was read"):
        job.wait(30)


def test_the_backlog_is_never_late_even_if_it_takes_several_batches(client, follow, home, table):
    for time in 30, 20, 10:
        client.write(f"{home}/{time}", lines(["a", time, 1]) + b" " * (1 << 20))
    status = caught_up(follow(Totals, home, table, **JSONL, time=time_of, window=10))

    assert status.counters["job"]["batches"] > 1 and status.counters["job"]["late_records"] == 0
    assert values_in(table) == {("a", 10): 1, ("a", 20): 1}


def test_latest_leaves_out_the_files_that_are_there(client, follow, home, table):
    client.write(f"{home}/old", lines(["old", 0, 1]))
    job = follow(Totals, home, table, **JSONL, start="latest")
    client.write(f"{home}/new", lines(["new", 0, 1]))

    caught_up(job)
    assert values_in(table) == {"new": 1}


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_files_that_must_be_scanned_are_split(client, follow, home, table, kind):
    class Sum(asyncmr.Job):
        reduce = asyncmr.aggregate.sum

        def map(self, _, row):
            yield "n", int(row["n"])

    frame, file = pd.DataFrame({"n": range(3000), "text": "two\nlines"}), io.BytesIO()
    frame.to_csv(file) if kind == "csv" else frame.to_parquet(file, row_group_size=500)
    client.write(f"{home}/f", file.getvalue())
    status = caught_up(follow(Sum, home, table, input_format=kind, split_size=5000))

    assert values_in(table) == {"n": sum(range(3000))} and status.counters["job"]["maps"] > 1


def test_a_local_file_is_not_taken_half_and_may_be_rotated(follow, tmp_path, table):
    log = tmp_path / "app.log"
    with log.open("wb", buffering=0) as writing:
        writing.write(lines(["a", 0, 1]) + b'["a", 0,')
        os.utime(log, (0, 0))
        (tmp_path / "closed").write_bytes(lines(["b", 0, 1]))
        job = follow(Totals, f"file:{tmp_path}", table, **JSONL)
        until(lambda: values_in(table) == {"b": 1})
        assert job.status().lag == 1 and "still being written" in job.status().warnings[0]
        writing.write(b" 2]\n")
    until(lambda: values_in(table) == {"a": 3, "b": 1})

    log.rename(tmp_path / "app.log.1")
    log.write_bytes(lines(["a", 0, 4]))
    until(lambda: values_in(table) == {"a": 7, "b": 1})
    with log.open("ab") as again:
        again.write(lines(["a", 0, 8]))
    with pytest.raises(asyncmr.JobFailed, match=r"app\.log has changed since it was read"):
        job.wait(30)


def test_a_local_file_is_known_by_its_content_and_not_by_its_links(follow, tmp_path, table):
    (path := tmp_path / "0").touch()
    for amount in 1, 2:
        # As if an archive's next file had been given the inode of the last.
        (path := path.rename(tmp_path / str(amount))).write_bytes(lines(["a", 0, amount]))
        os.utime(path, (0, 0))
        os.link(path, tmp_path / "link")
        follow(Totals, f"file:{tmp_path}", table, **JSONL, follow=False).wait()
        (tmp_path / "link").unlink()

    assert values_in(table) == {"a": 3}


def test_the_status_tells_of_an_input_that_has_gone(client, follow, home, table):
    job = follow(Totals, home, table)
    client.delete(home, recursive=True)

    until(lambda: job.status().waiting_for == f"its input {home} to exist")


@pytest.mark.parametrize(
    ("options", "query"),
    [
        ({"output_format": "csv", "compression": "gzip"}, "read_csv"),
        ({"output_format": "jsonl"}, "read_json"),
        ({"output_format": "parquet"}, "read_parquet"),
    ],
)
def test_small_parts_are_merged_in_order(client, follow, topic, home, tmp_path, options, query):
    class Rows(asyncmr.Job):
        def map(self, _, number):
            yield None, {"n": number}

        def subdirectory(self, _, row):
            return "all"

    job = follow(Rows, topic, f"{home}/out", **options)
    for number in range(20):
        feed(job, topic, number)
    job.cancel()

    assert len(client.ls(f"{home}/out/all")) < 8
    client.download(f"{home}/out/all", tmp_path / "out", merge=False)
    found = duckdb.sql(f"SELECT n FROM {query}('{tmp_path}/out/part-*')").fetchall()
    assert found == [(number,) for number in range(20)]


def test_the_first_batch_fixes_the_columns_of_a_directory(client, follow, topic, home):
    class Rows(asyncmr.Job):
        def map(self, _, row):
            yield None, row

    job = follow(Rows, topic, f"{home}/out", output_format="csv")
    feed(job, topic, {"a": 1, "b": 2})
    feed(job, topic, {"b": 3})
    topic.append([{"c": 4}])

    with pytest.raises(asyncmr.JobFailed, match="that the earlier parts of the output lack"):
        job.wait(30)
    assert client.read(f"{home}/out").split() == [b"a,b", b"1,2", b",3"]


def test_a_directory_is_continued_but_not_taken_over(client, follow, topic, home, name):
    topic.append([["a", 0, 1]])
    follow(Amounts, topic, out := f"{home}/out", follow=False).wait()
    topic.append([["b", 0, 2]])
    follow(Amounts, topic, out, follow=False, overwrite=True).wait()
    assert client.read(out) == b"a\t1\nb\t2\n"

    with pytest.raises(asyncmr.Conflict, match="has the output_format Text"):
        follow(Amounts, topic, out, output_format="csv")
    with pytest.raises(asyncmr.AlreadyExists):
        follow(Amounts, topic, out, reset=True)
    with pytest.raises(asyncmr.Conflict, match="merges its parts"):
        follow(Amounts, out, name=f"{name}-reader")
    follow(Amounts, topic, out, follow=False, reset=True, overwrite=True, start={0: 1}).wait()
    assert client.read(out) == b"b\t2\n"


def test_inputs_and_outputs_that_cannot_be_followed_are_refused(
    client, follow, home, table, tmp_path
):
    for source, output, complaint in [
        (table, None, "cannot follow table://"),
        ([home, home], None, "has one input"),
        (home, f"file:{tmp_path}/out", "could not commit exactly once"),
        (home, f"{home}/out", "inside the input"),
    ]:
        with pytest.raises(asyncmr.JobFailed, match=complaint):
            follow(Amounts, source, output).wait(30)
