"""Appending to an output and replacing its partitions: in the cluster, on a disk and on S3."""

import io
import json
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import asyncmr
from asyncmr.wire.api import JobRequest
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import JobSpec, PublishWork, Written
from asyncmr.worker.runner.files import external
from support.gates import wait_at


class ByDay(asyncmr.Job, output_mode="partitions"):
    def map(self, _, line):
        yield tuple(line.split())

    def subdirectory(self, day, value):
        return f"day={day}"


class Rows(asyncmr.Job):
    input_format = "jsonl"

    def map(self, _, row):
        yield None, row


class Batches(asyncmr.BatchJob):
    input_format = "jsonl"


class Place:
    """An output, and the inputs of the jobs that write to it."""

    def __init__(self, client, home, local):
        self.client, self._home, self._local = client, home, local
        self.output = f"file:{local}" if local else f"{home}/out"

    def submit(self, job, text, **options):
        self.client.write(source := f"{self._home}/{os.urandom(4).hex()}", text)
        return self.client.submit(job, source, self.output, **options)

    def run(self, job, text, **options):
        return self.submit(job, text, **options).wait()

    def write(self, name, text):
        if self._local:
            (self._local / name).parent.mkdir(parents=True, exist_ok=True)
            (self._local / name).write_text(text)
        else:
            self.client.write(f"{self.output}/{name}", text)

    def files(self):
        if self._local:
            assert os.listdir(self._local.parent) == ["out"]
            return files_in(self._local)
        found = self.client.glob(f"{self.output}/**/*")
        found += self.client.glob(f"{self.output}/_*")
        files = [path for path in found if self.client.stat(path).type == "file"]
        return {p.removeprefix(f"{self.output}/"): self.client.read(p) for p in sorted(files)}


def files_in(folder):
    found = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


@pytest.fixture(params=["cluster", "disk"])
def place(request, client, home, tmp_path):
    return Place(client, home, tmp_path / "out" if request.param == "disk" else None)


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_appended_parts_are_numbered_on(place):
    for text in "a\n", "b\n":
        place.run("wordcount", text, output_mode="append", part_suffix=".tsv", compression="none")
    assert place.files() == {
        "_SUCCESS": b"",
        "part-00000.tsv": b"a\t1\n",
        "part-00001.tsv": b"b\t1\n",
    }

    place.run("wordcount", "c\n", overwrite=True)
    assert place.files() == {"_SUCCESS": b"", "part-00000": b"c\t1\n"}


def test_only_the_partitions_that_a_job_writes_are_replaced(place):
    place.run(ByDay, "1 old\n2 old\n", split_size=6)
    place.run(ByDay, "2 new\n3 new\n")
    assert place.files() == {
        "_SUCCESS": b"",
        "day=1/part-00000": b"1\told\n",
        "day=2/part-00000": b"2\tnew\n",
        "day=3/part-00000": b"3\tnew\n",
    }


def test_listed_partitions_are_replaced_even_by_nothing_and_no_other_is_written(place):
    place.run(ByDay, "1 old\n2 old\n3 old\n")
    before = place.files()
    with pytest.raises(asyncmr.JobFailed, match="writes to day=1, which is not among"):
        place.run(ByDay, "2 new\n1 stray\n", partitions=["day=2"])
    assert place.files() == before

    status = place.run(ByDay, "2 new\n", partitions=["day=2/", "day=3"])
    assert status.warnings == ["the job had no rows for day=3, which is now gone"]
    assert list(place.files().values()) == [b"", b"1\told\n", b"2\tnew\n"]


def test_a_replaced_partition_can_be_restored(client, home):
    place = Place(client, home, None)
    for text in "1 old\n", "1 new\n":
        place.run(ByDay, text)
    client.restore(f"{home}/out/day=1")
    assert client.read(f"{home}/out") == b"1\told\n"


def test_what_no_job_wrote_is_safe(place):
    place.write("notes.txt", "mine")
    with pytest.raises(asyncmr.Conflict, match="not an earlier job's output"):
        place.run(ByDay, "1 x\n")

    place.write("_SUCCESS", "")
    place.write("day=1/notes.txt", "mine")
    with pytest.raises(asyncmr.JobFailed, match=r"no job wrote .*day=1/notes\.txt"):
        place.run(ByDay, "1 x\n")
    assert place.files()["day=1/notes.txt"] == b"mine"


def test_a_job_may_read_one_partition_and_replace_another_but_not_that_one(place):
    class Next(ByDay):
        def map(self, _, line):
            yield 2, line

    place.run(ByDay, "1 x\n")
    for listed in ["day=1"], None:
        with pytest.raises(asyncmr.Conflict, match="among the partitions to be replaced"):
            place.client.run(Next, f"{place.output}/day=1", place.output, partitions=listed)
    place.client.run(Next, f"{place.output}/day=1", place.output, partitions=["day=2"])
    assert place.files()["day=2/part-00000"] == b"2\t1\tx\n"


def test_jobs_run_at_once_unless_their_outputs_collide(place, gate):
    port = gate.port

    class Held(ByDay):
        def setup(self):
            wait_at(port, self)

    first = place.submit(Held, "1 a\n", partitions=["day=1"])
    colliding = (
        {"partitions": ["day=1"]},
        {"output_mode": "append"},
        {"output_mode": "new", "overwrite": True},
    )
    for options in colliding:
        with pytest.raises(asyncmr.Conflict, match=f"collides with that of job {first.id}"):
            place.submit(ByDay, "1 b\n", **options)
    place.run(ByDay, "2 b\n", partitions=["day=2"])
    gate.open()
    first.wait()
    assert list(place.files().values()) == [b"", b"1\ta\n", b"2\tb\n"]


def test_two_first_jobs_cannot_leave_two_schemas(place, gate):
    port = gate.port

    class Held(Batches):
        def setup(self):
            wait_at(port, self)

    late = [place.submit(Held, lines({"n": n}), output_mode="append") for n in ("text", 2)]
    place.run(Batches, lines({"n": 1}), output_mode="append")
    gate.open()
    late[1].wait()
    with pytest.raises(asyncmr.JobFailed, match="may have another schema"):
        late[0].wait()
    assert len(place.files()) == 3


@pytest.mark.parametrize("job", [Rows, Batches])
def test_appended_parquet_keeps_the_schema_or_is_refused(place, job):
    options = {"output_mode": "append", "output_format": "parquet"}
    place.run(job, lines({"a": 1.5, "b": "x"}), **options)
    place.run(job, lines({"b": None, "a": 2.5}), **options)
    for row, message in [
        ({"a": "text", "b": "x"}, "'a'.*double.*string"),
        ({"a": 1.5, "b": "x", "c": 1}, "'c'"),
        ({"a": 1.5}, "'b'"),
    ]:
        with pytest.raises(asyncmr.JobFailed, match=f"do not fit.*{message}"):
            place.run(job, lines(row), **options)
    for other in "csv", "jsonl", "text":
        with pytest.raises(asyncmr.JobFailed, match="do not fit"):
            place.run(job, lines({"a": 1.5, "b": "x"}), **options | {"output_format": other})

    parts = [pq.read_table(io.BytesIO(data)) for data in place.files().values() if data]
    assert pa.concat_tables(parts).to_pydict() == {"a": [1.5, 2.5], "b": ["x", None]}


@pytest.mark.parametrize("job", [Rows, Batches])
def test_appended_csv_keeps_the_header(place, job):
    options = {"output_mode": "append", "output_format": "csv"}
    place.run(job, lines({"a": 1, "b": 2}), **options)
    place.run(job, lines({"b": 4, "a": 3}), **options)
    with pytest.raises(asyncmr.JobFailed, match=r"have the columns \['a', 'c'\]"):
        place.run(job, lines({"a": 1, "c": 2}), **options)
    with pytest.raises(asyncmr.JobFailed, match=r"do not fit \S*/out/part-00000: .* of CSV"):
        place.run(job, lines({"a": 1, "b": 2}), **options | {"output_format": "text"})
    assert list(place.files().values()) == [b"", b"a,b\r\n1,2\r\n", b"a,b\r\n3,4\r\n"]


def test_the_partition_columns_stay_and_no_rejects_are_lost(place):
    class ByA(Batches, output_mode="append"):
        partition_by, max_bad_records = ["a"], 1

    class ByB(ByA):
        partition_by = ["b"]

    text = lines({"a": 1, "b": 1, "n": 1}) + "bad\n"
    second = [place.run(ByA, text) for _ in range(2)][1]
    assert {"_rejects", f"_rejects-{second.id}"} < place.files().keys()
    assert any(f"this job's is _rejects-{second.id}" in warning for warning in second.warnings)
    with pytest.raises(asyncmr.JobFailed, match=r"do not fit|partitioned by"):
        place.run(ByB, text)


@pytest.mark.parametrize(
    ("job", "options", "message"),
    [
        (ByDay, {"overwrite": True}, "output_mode must be"),
        (ByDay, {"output_mode": "append", "partitions": ["day=1"]}, "needs output_mode"),
        (ByDay, {"partitions": ["../up"]}, "a partition is a subdirectory"),
        (ByDay, {"partitions": []}, "is empty"),
        (Rows, {"output_mode": "partitions"}, "`partition_by` or `subdirectory`"),
        (Rows, {"part_suffix": ".csv.gz"}, "the option compression adds it"),
        (Rows, {"part_suffix": "/../x"}, "part_suffix"),
    ],
)
def test_options_that_make_no_sense_are_refused(client, home, job, options, message):
    with pytest.raises((asyncmr.JobFailed, asyncmr.InvalidRequest), match=message):
        Place(client, home, None).run(job, "1 x\n", **options)


def test_added_parts_end_as_the_earlier_ones_do(place):
    place.run("wordcount", "a\n", part_suffix=".tsv", compression="gzip")
    place.run("wordcount", "b\n", output_mode="append", compression="gzip")
    with pytest.raises(asyncmr.JobFailed, match="has the compression gzip"):
        place.run("wordcount", "c\n", output_mode="append")
    assert list(place.files()) == ["_SUCCESS", "part-00000.tsv.gz", "part-00001.tsv.gz"]


class Daily(Batches, output_mode="partitions"):
    partition_by = ["day"]


def test_a_partition_column_keeps_its_type(place):
    place.run(Daily, lines({"day": 1, "n": 1}))
    with pytest.raises(asyncmr.JobFailed, match="'day' is int64 in one, and string"):
        place.run(Daily, lines({"day": "two", "n": 1}))


@pytest.mark.parametrize("meanwhile", [5, "text"])
def test_the_part_that_a_job_was_checked_against_is_replaced_meanwhile(place, gate, meanwhile):
    port = gate.port

    class Held(Daily):
        def setup(self):
            wait_at(port, self)

    place.run(Daily, lines({"day": 1, "n": 1}), output_mode="new")
    late = place.submit(Held, lines({"day": 2, "n": 2}), partitions=["day=2"])
    place.run(Daily, lines({"day": 1, "n": meanwhile}), partitions=["day=1"])
    gate.open()
    with (
        nullcontext()
        if meanwhile == 5
        else pytest.raises(asyncmr.JobFailed, match="another schema")
    ):
        late.wait()


class Killed(BaseException):
    pass


def staged(output, job_id, settings, contents):
    spec = JobSpec(job_id, JobRequest(job="j", input="i"), f"file:{output}", [], [], 0)
    external.prepare_output(spec, settings, [])
    files = [Written(name, 0) for name in contents]
    for written in files:
        with external.destination(spec).create("attempt", written) as file:
            file.write(contents[written.name])
    return spec, lambda: external.publish(spec, settings, PublishWork(files, False), lambda: None)


@pytest.mark.parametrize("then", ["another attempt", "another job", "cleanup"])
def test_on_a_disk_a_kill_at_any_rename_is_repaired(tmp_path, monkeypatch, then):
    settings, rename = Settings(output_mode="partitions"), Path.rename
    old = {
        "_SUCCESS": b"",
        "d=1/part-00000": b"old",
        "d=1/part-00001": b"old",
        "d=2/part-00000": b"2",
    }
    new = {"d=1/part-00000": b"new", "d=3/part-00000": b"3"}
    expected = {"_SUCCESS": b"", "d=2/part-00000": b"2"} | new

    for allowed in range(99):
        shutil.rmtree(output := tmp_path / "top" / "out", ignore_errors=True)
        for name, data in old.items():
            (output / name).parent.mkdir(parents=True, exist_ok=True)
            (output / name).write_bytes(data)
        spec, publish = staged(output, f"job{allowed}", settings, new)
        turns = iter(range(allowed))

        def rename_or_die(path, target, turns=turns):
            if next(turns, None) is None:
                raise Killed
            return rename(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", rename_or_die)
            try:
                publish()
                break
            except Killed:
                pass
        visible = {name: data for name, data in files_in(output).items() if name[0] != "."}
        assert "_SUCCESS" not in visible or visible == old

        if then == "another job":
            staged(output, "other", settings, {})
            assert files_in(output) in (old, expected)
        if then != "cleanup":
            publish(), publish()
        external.destination(spec).discard()
        assert files_in(output) == (old if then == "cleanup" else expected)
    assert allowed > 6 and files_in(output) == expected
