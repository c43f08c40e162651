"""Inputs and outputs in an object store that has odd keys, refuses some requests, or is slow."""

import gzip
import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import asyncmr
from asyncmr.wire.api import JobRequest
from asyncmr.wire.tasks import JobSpec, Written
from asyncmr.worker.runner.files import external
from support import servers
from support.cluster import Cluster
from support.gates import wait_at
from support.waiting import until


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    found = SimpleNamespace(intercept=None)
    with (
        servers.s3(lambda *request: found.intercept(*request)) as url,
        pytest.MonkeyPatch.context() as patch,
        Cluster(tmp_path_factory.mktemp("s3")) as cluster,
    ):
        settings = {"ENDPOINT_URL": url, "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}
        settings |= {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull}
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("NO_PROXY", "*")
        found.client, found.api = cluster.start(workers=1).client, boto3.client("s3", "us-east-1")
        yield found


class Bucket:
    def __init__(self, service):
        self.name, self._api, self._client = os.urandom(6).hex(), service.api, service.client
        self.url = f"s3://{self.name}"
        self._api.create_bucket(Bucket=self.name)

    def put(self, objects):
        for key, body in objects.items():
            self._api.put_object(Bucket=self.name, Key=key, Body=body)

    def objects(self):
        keys = [o["Key"] for o in self._api.list_objects_v2(Bucket=self.name).get("Contents", [])]
        return {k: self._api.get_object(Bucket=self.name, Key=k)["Body"].read() for k in keys}

    def uploads(self):
        return self._api.list_multipart_uploads(Bucket=self.name).get("Uploads", [])

    def count(self, source, output=None, **options):
        output = output and f"{self.url}/{output}"
        return self._client.run("wordcount", f"{self.url}/{source}", output, **options)


@pytest.fixture
def bucket(service):
    service.intercept = lambda method, path: None
    return Bucket(service)


def earlier_output(name):
    return {f"{name}/_SUCCESS": b"", f"{name}/part-00000": b"old", f"{name}/part-00001": b"old"}


def test_it_is_read_and_written_in_place(bucket):
    bucket.put(inputs := {"in/a": b"a b\na c\n", "in/b.gz": gzip.compress(b"a")})
    bucket.count("in/*", "out", reducers=2, split_size=4)
    with pytest.raises(asyncmr.AlreadyExists):
        bucket.count("in/*", "out")
    bucket.count("in/*", "out", overwrite=True)

    assert bucket.objects() == inputs | {
        "out/_SUCCESS": b"",
        "out/part-00000": b"a\t3\nb\t1\nc\t1\n",
    }


@pytest.mark.slow
def test_an_output_is_never_taken_for_a_pattern(bucket):
    bucket.put(kept := {"in": b"a"} | earlier_output("day7"))
    bucket.put(earlier_output("day[7]") | {"day[7]/sub/": b"", "day[7]/sub/part-00000": b"old"})
    bucket.count("in", "day[7]", overwrite=True)

    assert bucket.objects() == kept | {"day[7]/_SUCCESS": b"", "day[7]/part-00000": b"a\t1\n"}


@pytest.mark.parametrize("status", ["403 Forbidden", "204 No Content"])
@pytest.mark.slow
def test_an_old_part_that_stays_is_never_under_success(service, bucket, status):
    bucket.put({"in": b"a"} | earlier_output("out"))
    service.intercept = lambda method, path: method == "DELETE" and "part-00001" in path and status

    with pytest.raises(asyncmr.JobFailed, match="is incomplete, and the job's parts are kept"):
        bucket.count("in", "out", overwrite=True, max_attempts=1)
    assert "out/_SUCCESS" not in bucket.objects()


@pytest.mark.slow
def test_a_role_that_may_not_delete_gets_its_output_and_a_warning(service, bucket):
    bucket.put({"in": b"a"})
    service.intercept = lambda method, path: method == "DELETE" and "403 Forbidden"

    assert "could not be removed" in bucket.count("in", "out").status.warnings[0]
    assert bucket.objects()["out/part-00000"] == b"a\t1\n"


@pytest.mark.parametrize("held_at", ["_SUCCESS", "part-00001"])
@pytest.mark.slow
def test_an_attempt_that_was_cut_off_leaves_its_successors_output_whole(service, bucket, held_at):
    bucket.put(earlier_output("out"))
    job = JobSpec("job", JobRequest(job="sort", input=["/in"]), f"{bucket.url}/out", [], [], 0.0)
    (destination := external.destination(job)).prepare(True, [])
    with destination.create("attempt", written := Written("part-00000", 0)) as file:
        file.write(b"new")
    reached, released = threading.Event(), threading.Event()

    def hold_first_deletion(method, path):
        if method == "DELETE" and held_at in path and not reached.is_set():
            reached.set()
            released.wait(60)

    service.intercept = hold_first_deletion
    with ThreadPoolExecutor() as pool:
        cut_off = pool.submit(external.destination(job).publish, [written], True)
        assert reached.wait(60)
        destination.publish([written], True)
        released.set()
        cut_off.result()

    assert bucket.objects() == {"out/_SUCCESS": b"", "out/part-00000": b"new"}


@pytest.mark.slow
def test_a_slow_copy_outlasts_the_task_timeout(service, bucket):
    class Hasty(asyncmr.Job):
        task_timeout = 3

    bucket.put({"in": b"a"})
    service.intercept = lambda method, path: (
        method == "PUT" and "out/part" in path and threading.Event().wait(Hasty.task_timeout + 1)
    )
    service.client.run(Hasty, f"{bucket.url}/in", f"{bucket.url}/out", max_attempts=1)

    assert bucket.objects()["out/part-00000"] == b"0\ta\n"


@pytest.mark.slow
def test_a_cancelled_job_leaves_no_upload_unfinished(service, bucket, gate):
    port = gate.port

    class Large(asyncmr.Job):
        def map(self, offset, line):
            yield from [(None, bytes(9 << 20))] * 2
            wait_at(port, self)

    bucket.put({"in": b"a"})
    job = service.client.submit(Large, f"{bucket.url}/in", f"{bucket.url}/out")
    gate.next()
    until(bucket.uploads)
    job.cancel()

    assert (bucket.uploads(), bucket.objects()) == ([], {"in": b"a"})


@pytest.mark.parametrize(
    "objects",
    [
        {"in/p": b"a", "in/p/q": b"b"},
        {"in": b"", "in/p": b"a", "in/q": b"b"},
        {"in/": b"", "in/p": b"a", "in/q/": b"", "in/q/r": b"b"},
    ],
)
@pytest.mark.slow
def test_objects_that_share_a_name_with_a_directory_are_all_read(bucket, objects):
    bucket.put(objects)

    assert dict(bucket.count("in")) == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("objects", "named"),
    [
        ({"in/p": b"a", "in//q": b"b"}, "key has an empty name"),
        ({"in": b"a", "in/p": b"b"}, "both an object and a directory"),
    ],
)
@pytest.mark.slow
def test_keys_that_no_tree_can_hold_are_refused(bucket, objects, named):
    bucket.put(objects)

    with pytest.raises(asyncmr.JobFailed, match=named):
        bucket.count("in")


def test_a_continuous_job_follows_a_prefix(service, bucket):
    class Lines(asyncmr.Job):
        def map(self, offset, line):
            yield None, line

    client, output = service.client, f"/{bucket.name}"
    job = client.submit(asyncmr.Continuous(Lines, name=bucket.name), f"{bucket.url}/in", output)
    for key, expected in ("in/m", b"in/m\n"), ("in/day/a", b"in/m\nin/day/a\n"):
        bucket.put({key: key, "in/_hidden": "no"})
        until(lambda expected=expected: client.read(output) == expected)

    bucket.put({"in/m": "IN/M"})
    with pytest.raises(asyncmr.JobFailed, match="in/m has changed since it was read"):
        job.wait(30)


def test_parts_are_appended_and_partitions_replaced(service, bucket):
    class ByDay(asyncmr.BatchJob):
        input_format, partition_by = "jsonl", ["day"]

    def run(text, mode, **options):
        bucket.put({"in": text.encode()})
        service.client.run(
            ByDay, f"{bucket.url}/in", f"{bucket.url}/out", output_mode=mode, **options
        )
        rows = service.client.run(asyncmr.BatchJob, f"{bucket.url}/out")
        return [(row["day"], row["n"]) for _, row in rows]

    run('{"day": 1, "n": 1}\n{"day": 2, "n": 2}', "partitions")
    assert run('{"day": 1, "n": 3}', "append") == [(1, 1), (1, 3), (2, 2)]
    assert run('{"day": 1, "n": 4}', "partitions") == [(1, 4), (2, 2)]
    assert run("", "partitions", partitions=["day=2"]) == [(1, 4)]
    with pytest.raises(asyncmr.JobFailed, match="do not fit"):
        run('{"day": 1, "n": "text"}', "append")
    assert [key.partition("part-")[0] for key in bucket.objects()] == [
        "in",
        "out/_SUCCESS",
        "out/day=1/",
    ]


def test_only_the_wanted_columns_are_fetched(service, bucket):
    noise = [os.urandom(1 << 20) for _ in range(12)]
    pq.write_table(
        pa.table({"n": range(12), "noise": noise}), file := io.BytesIO(), row_group_size=4
    )
    bucket.put({"in": file.getvalue()})

    class Fetched(asyncmr.BatchJob):
        columns, split_size = ["n"], "1GiB"

        def setup(self):
            import s3fs

            self.sizes, fetch = [], s3fs.core.S3File._fetch_range
            s3fs.core.S3File._fetch_range = lambda file, start, end: (
                self.sizes.append(end - start) or fetch(file, start, end)
            )

        def map(self, batch):
            yield {"fetched": [sum(self.sizes)]}

    *_, (_, last) = service.client.run(Fetched, f"{bucket.url}/in")
    assert 0 < last["fetched"] < 1 << 20
