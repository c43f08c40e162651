"""A job's life: submission, retries, cancelling, and what its output may replace."""

import pytest

import asyncmr
from support.jobs import WordCount, counts_of, gated, prose, read_counts


@pytest.fixture
def book(client, home):
    client.write(f"{home}/book", "a rose is a rose\n")
    return f"{home}/book"


def test_one_curl_call_runs_a_stored_job_with_the_modules_beside_it(cluster, client, home, book):
    client.write(f"{home}/jobs/shout.py", "def shout(word): return word.upper()")
    client.write(
        f"{home}/jobs/wc.py",
        "import asyncmr, shout\n"
        "class Loud(asyncmr.Job):\n"
        "    def map(self, _, line): return [(shout.shout(w), 1) for w in line.split()]\n"
        "    reduce = asyncmr.aggregate.sum\n",
    )
    body = f'{{"job": "{home}/jobs/wc.py", "input": ["{book}"], "output": "{home}/out"}}'

    assert '"succeeded"' in cluster.curl("/v1/jobs?wait=true", "-f", "-d", body).stdout
    assert cluster.curl(f"/v1/files{home}/out").stdout == "A\t2\nIS\t1\nROSE\t2\n"


@pytest.mark.parametrize(
    ("fields", "status", "named"),
    [
        ({"input": "/nowhere"}, 404, "/nowhere"),
        ({"job": "/nowhere.py"}, 404, "/nowhere.py"),
        ({"job": "wordcuont"}, 400, "wordcuont"),
        ({"reduces": 2}, 400, "reduces"),
        ({"reducers": -1}, 400, "reducers"),
        ({"memory": "lots"}, 400, "lots"),
        ({"encoding": "klingon"}, 400, "klingon"),
        ({"params": {"colour": "red"}}, 422, "colour"),
        ({"output_format": "scroll"}, 422, "scroll"),
    ],
)
def test_a_bad_request_is_refused_by_name(cluster, home, book, fields, status, named):
    request = {"job": "wordcount", "input": [book], "output": f"{home}/out"} | fields
    response = cluster.http("POST", "/v1/jobs?wait=true", request)

    assert response.status == status
    assert named in response.message


def test_a_failed_attempt_is_retried_and_its_counters_dropped(client, book, gate):
    job = client.submit(gated(gate), input=book)
    first = gate.next()
    gate.open()
    first.release("fail")

    assert job.wait().counters["words"]["seen"] == 5
    [task] = [task for task in job.tasks() if task.kind == "map"]
    assert [attempt.state for attempt in task.attempts] == ["failed", "succeeded"]
    assert task.attempts[0].worker != task.attempts[1].worker


def test_output_appears_whole_or_not_at_all(client, home, book, gate):
    job = client.submit(
        gated(gate), input=book, output=f"{home}/out", reducers=2, speculative=False
    )
    gate.next().release()
    gate.next().release()
    last = gate.next()

    assert not client.exists(f"{home}/out")
    last.release()
    job.wait()
    assert read_counts(client, f"{home}/out") == {"a": 2, "is": 1, "rose": 2}


def test_cancel_kills_the_tasks_and_leaves_no_output(client, home, book, gate):
    job = client.submit(gated(gate), input=book, output=f"{home}/out")
    held = gate.next()

    assert job.cancel().state == "cancelled"
    held.wait_for_death()
    assert not client.exists(f"{home}/out")
    with pytest.raises(asyncmr.JobFailed, match="cancelled"):
        job.wait()


def test_jobs_run_side_by_side(client, home, book, gate):
    slow = client.submit(gated(gate), input=book)
    held = gate.next()
    texts = [prose(200, seed) for seed in range(4)]
    for index, text in enumerate(texts):
        client.write(f"{home}/{index}", text, block_size=1024)
    jobs = [
        client.submit(WordCount, input=f"{home}/{i}", output=f"{home}/{i}.out") for i in range(4)
    ]

    for job, text in zip(jobs, texts, strict=True):
        assert read_counts(client, job.wait().output) == counts_of(text)
    assert slow.status().state == "running"
    gate.open()
    held.release()
    slow.wait()


def test_deleting_the_input_does_not_change_a_running_job(client, home, book, gate):
    job = client.submit(gated(gate), input=book, output=f"{home}/out")
    first = gate.next()
    client.delete(book, skip_trash=True)
    client.write(book, "something else")
    gate.open()
    first.release("fail")

    assert read_counts(client, job.wait().output) == {"a": 2, "is": 1, "rose": 2}


def test_overwrite_replaces_only_an_earlier_output_and_only_on_success(client, home, book):
    class Broken(asyncmr.Job):
        def map(self, offset, line):
            raise ValueError

    out = f"{home}/out"
    client.run("wordcount", input=book, output=out)
    before = client.read(out)
    client.write(f"{home}/precious/f", "mine")

    with pytest.raises(asyncmr.AlreadyExists, match=out):
        client.submit(WordCount, input=book, output=out)
    with pytest.raises(asyncmr.Conflict, match="holds the input"):
        client.submit("sort", input=out, output=out, overwrite=True)
    with pytest.raises(asyncmr.Conflict, match="not an earlier job's output"):
        client.submit("sort", input=book, output=f"{home}/precious", overwrite=True)
    with pytest.raises(asyncmr.JobFailed):
        client.run(Broken, input=book, output=out, overwrite=True)
    assert client.read(out) == before
    client.run("sort", input=book, output=out, overwrite=True)
    assert client.read(out) == b"a rose is a rose\n"


def test_print_goes_to_the_tasks_log(cluster, client, book):
    class Chatty(asyncmr.Job):
        def map(self, offset, line):
            print("looking at", line)

    job_id = client.run(Chatty, input=book).status.id

    assert "looking at a rose is a rose\n" in cluster.cli("job", "logs", job_id).stdout
