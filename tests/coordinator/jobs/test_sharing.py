"""Queues and `exec`, on real processes."""

import gzip
import json

import pytest

import asyncmr
from support import commands
from support.jobs import assert_counted, gated, prose


@pytest.mark.slow
def test_a_small_job_passes_a_long_one_which_then_ends_right(own, gate):
    own.start("--queue", "batch=3", workers=1)
    own.client.write("/in", text := prose(50))
    long = own.client.submit(gated(gate, ["map"]), "/in", "/out", queue="batch", max_attempts=1)
    held = gate.next()
    queues = {queue.name: (queue.weight, queue.busy_slots) for queue in own.client.cluster().queues}

    assert queues == {"default": (1, 0), "batch": (3, 1)}
    assert list(own.client.run("wordcount", "/in"))
    held.wait_for_death()
    gate.open()
    assert_counted(own.client, long, text)
    assert "preempted for job" in long.tasks()[1].attempts[0].message


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"queue": "absent"}, "there is no queue 'absent'"),
        ({"task_cpus": 2}, "needs 2 CPUs"),
        ({"task_memory": "900TiB"}, "the largest offers"),
    ],
)
def test_a_request_that_cannot_be_met_says_so(client, home, options, named):
    with pytest.raises(asyncmr.InvalidRequest, match=named):
        client.execute(["true"], **options)
    with pytest.raises(asyncmr.JobFailed, match=named):
        client.run(type("Greedy", (asyncmr.Job,), options), home)


def test_each_copy_learns_its_rank_and_the_count():
    shown = commands.asyncmr("exec", "-n", 3, "--", "sh", "-c", "echo $ASYNCMR_RANK/$ASYNCMR_COUNT")

    assert [line for line in shown.stdout.splitlines() if "/3" in line] == ["0/3", "1/3", "2/3"]


def test_copies_read_their_own_blocks_where_they_are(client, home):
    client.write(f"{home}/in", text := prose(2000), block_size=2048)
    script = 'cat "$ASYNCMR_BLOCKS"; echo; cat'
    job = client.execute(["sh", "-c", script], copies=4, near=f"{home}/in", output=f"{home}/out")
    counters = job.wait().counters["job"]
    blocks = []
    for path in client.glob(f"{home}/out/part-*"):
        listing, _, read = client.read(path).partition(b"\n")
        own = [(block["offset"], block["size"]) for block in json.loads(listing)]
        assert read == b"".join(text[offset : offset + size] for offset, size in own)
        blocks += own

    assert sorted(offset for offset, _ in blocks) == list(range(0, len(text), 2048))
    assert counters["data_local_maps"] == 4


def test_shares_can_be_whole_lines(cluster, client, home):
    client.write(f"{home}/in", text := prose(500), block_size=1024)
    cluster.cli("exec", "-n", 3, "--near", f"{home}/in", "--lines", "-o", f"{home}/out", "cat")

    assert sorted(client.read(f"{home}/out").splitlines()) == sorted(text.splitlines())


def test_a_program_is_retried_and_its_failure_shown_over_rest(cluster, client):
    fields = {"command": ["sh", "-c", "echo out; exit 3"], "copies": 1, "max_attempts": 2}
    response = cluster.http("POST", "/v1/jobs?wait=true", fields)

    assert "failed 2 times" in response.message and "status 3" in response.message
    assert client.job(response.json["id"]).logs().count("out\n") == 2


def test_the_lines_of_a_compressed_file_reach_one_copy(client, home):
    client.write(f"{home}/in.gz", gzip.compress(data := prose(900)), block_size=1024)
    client.execute(["cat"], copies=3, near=home, output=f"{home}/out", input_format="text").wait()

    assert client.read(f"{home}/out") == data
