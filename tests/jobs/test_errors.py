"""What users see when their code or data is wrong."""

import pytest

import asyncmr

PARSER = """import asyncmr

class Parse(asyncmr.Job):
    def map(self, offset, line):
        yield int(line), 1
"""


def failure_of(client, job, path, **options):
    with pytest.raises(asyncmr.JobFailed) as failure:
        client.run(job, input=path, **options)
    return str(failure.value)


def test_a_map_error_reads_the_same_in_the_sdk_rest_and_cli(cluster, client, home, tmp_path):
    client.write(f"{home}/numbers", "1\n22\nthree\n")
    client.write(f"{home}/code/parse.py", PARSER)
    (tmp_path / "parse.py").write_text(PARSER)
    request = {"job": f"{home}/code/parse.py", "input": [f"{home}/numbers"], "output": f"{home}/o"}
    response = cluster.http("POST", "/v1/jobs?wait=true", request)

    assert response.status == 422
    for message in (
        response.message,
        failure_of(client, tmp_path / "parse.py", f"{home}/numbers"),
        cluster.cli("run", tmp_path / "parse.py", "-i", f"{home}/numbers", status=1).stderr,
    ):
        assert 'File "parse.py", line 5, in map\n    yield int(line), 1' in message
        assert f"reading {home}/numbers at offset 5, record 'three'" in message
        assert message.count('File "') == 1


def test_a_reduce_error_names_the_key_and_shows_pickled_source(client, home):
    class Divide(asyncmr.Job):
        def map(self, offset, line):
            yield ("n", int(line)), None

        def reduce(self, key, values):
            yield key, 1 / key[1]

    client.write(f"{home}/f", "1\n0\n")
    message = failure_of(client, Divide, home)

    assert "yield key, 1 / key[1]" in message
    assert "in reduce, at key ('n', 0)" in message


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("def broken(:\n", 'File "job.py", line 1'),
        ("import no_such_module\n", "No module named 'no_such_module'"),
        ("x = 1\n", "no subclass of asyncmr.Job"),
        (PARSER + "class Other(asyncmr.Job): pass\n", "one of Parse, Other"),
        (PARSER + "    reduce = asyncmr.aggregate.sum\n    combine = map\n", "remove combine"),
        (PARSER + "    reducers = 'two'\n", "reducers"),
        (PARSER + "    reducer = map\n", "name it reduce"),
        (PARSER + "    name = map\n", "rename that method"),
        (PARSER + "    setup = map\n", "setup cannot yield"),
    ],
)
def test_a_job_that_cannot_load_fails_before_any_map(client, home, tmp_path, source, named):
    (tmp_path / "job.py").write_text(source)
    job = client.submit(tmp_path / "job.py", input=home)

    assert (job.status().state, job.status().name) == ("failed", "job")
    with pytest.raises(asyncmr.JobFailed) as failure:
        job.wait()
    assert named in str(failure.value)
    assert [(task.kind, len(task.attempts)) for task in job.tasks()] == [("plan", 1)]


@pytest.mark.parametrize(
    ("yielded", "named"),
    [("ab", "yield None, value"), ([1, 2], "yield None, value"), (([1], 2), "type list")],
)
def test_a_wrong_yield_is_explained(client, home, yielded, named):
    class Wrong(asyncmr.Job):
        def map(self, offset, line):
            yield yielded

    client.write(f"{home}/f", "x")

    assert named in failure_of(client, Wrong, home, reducers=1, max_attempts=1)


def test_a_combiner_may_not_change_its_key(client, home):
    class Renames(asyncmr.Job):
        reducers = 1

        def combine(self, key, values):
            yield "other", 1

    client.write(f"{home}/f", "x")

    assert "must keep its key 0" in failure_of(client, Renames, home)


def test_a_wrong_encoding_names_the_file_the_byte_and_the_option(client, home):
    client.write(f"{home}/f", b"x\r\n" * 1000 + b"caf\xe9\r\n", block_size=1024)

    message = failure_of(client, "wordcount", home)

    assert f"{home}/f: byte 3,003" in message
    assert "--encoding" in message
    assert dict(client.run("wordcount", input=home, encoding="latin-1")) == {"x": 1000, "café": 1}


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda self, key, values: len(list(values)), "but it returned 1"),
        (lambda self, key, values: (key, 1), "but it returned (0, 1)"),
        (lambda self, key, values: [(key, values)], "yield list(values)"),
    ],
)
@pytest.mark.parametrize("output", [None, "out"])
def test_a_slip_in_reduce_is_explained(client, home, function, named, output):
    class Slip(asyncmr.Job):
        reduce = function

    client.write(f"{home}/f", "x")

    assert named in failure_of(client, Slip, f"{home}/f", output=output and f"{home}/{output}")


def test_our_own_error_types_keep_the_users_traceback(client, home):
    class Raises(asyncmr.Job):
        def map(self, offset, line):
            raise asyncmr.NotFound("no such customer")

    client.write(f"{home}/f", "x")

    assert "no such customer\nin map, reading" in failure_of(client, Raises, home)


def test_sort_refuses_wide_text(client, home):
    client.write(f"{home}/f", "b\na\n".encode("utf-16"))

    assert "looks like UTF-16" in failure_of(client, "sort", home)
    assert "cannot read utf-16" in failure_of(client, "sort", home, encoding="utf-16")


def test_misuse_of_the_client_is_an_error_at_once(client, home, tmp_path):
    (tmp_path / "a").write_text("x")
    client.upload(tmp_path / "a", f"{home}/d/")
    job = client.submit("wordcount", f"{home}/d/a")

    with (tmp_path / "a").open() as text, pytest.raises(asyncmr.InvalidRequest, match="'rb'"):
        client.upload(text, f"{home}/b")
    with pytest.raises(asyncmr.InvalidRequest, match="names a directory"):
        client.write(f"{home}/e/", "x")
    with pytest.raises(RuntimeError, match="a callback cannot call"):
        job.wait(on_status=lambda _: job.status())
    with pytest.raises(asyncmr.NotFound, match="absent does not exist"):
        client.run("wordcount", f"file:{tmp_path}/absent")


@pytest.mark.parametrize(
    ("members", "hint"),
    [
        ({"reduce": sum}, "use asyncmr.aggregate.sum"),
        ({"reduce": asyncmr.aggregate.sum, "reducer": 3}, "name it reducers"),
    ],
)
def test_a_near_miss_in_a_class_is_named(client, home, members, hint):
    with pytest.raises(asyncmr.JobFailed, match=hint):
        client.run(type("Slip", (asyncmr.Job,), members), home)
