"""The first release, installed from this repository's history, beside today's code."""

import os
import sys
from pathlib import Path

import pytest

from support import commands
from support.jobs import counts_of, prose, read_counts

RELEASE = "8f0816d"
ROOT = Path(__file__).parents[2]
TEXT = prose(20_000)
START_GATED_JOB = """import sys, types, asyncmr
from support.jobs import gated

with asyncmr.Client() as client:
    client.upload("text", "/text", block_size="100KiB")
    job = gated(types.SimpleNamespace(port=int(sys.argv[1])), phases=[sys.argv[2]])
    print(client.submit(job, "/text", "/out", reducers=3).id)
"""
USE_CLUSTER = """import asyncmr
from support.jobs import WordCount

with asyncmr.Client() as client:
    client.write("/in/a", "b a b")
    client.rename("/in/a", "/in/b")
    result = client.run(WordCount, "/in")
    print(dict(result), result.counters["words"], [entry.name for entry in client.ls("/in")])
    print(len(client.cluster().workers), client.fsck().healthy, client.jobs()[0].state)
"""


@pytest.fixture(scope="module")
def released_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    commands.run(["git", "archive", "--output", folder / "source.tar", RELEASE], cwd=ROOT)
    commands.run([sys.executable, "-m", "venv", folder / "venv"])
    commands.run([folder / "venv/bin/pip", "install", folder / "source.tar"], timeout=800)
    return folder / "venv/bin/python"


def run_program(python, cluster, source, *arguments):
    env = cluster.env | {"PYTHONPATH": os.fspath(ROOT / "tests")}
    return commands.run([python, "-c", source, *arguments], env=env, cwd=cluster.folder).stdout


@pytest.mark.parametrize("phase", ["map", "reduce"])
def test_a_job_that_was_killed_halfway_is_finished(own, gate, released_python, phase):
    own.program = [released_python, *commands.ASYNCMR[1:]]
    own.start_coordinator()
    for name in "w1", "w2":
        own.spawn_worker(name, "--slots", 1)
        own.wait_for_log(name, "joined")
    (own.folder / "text").write_bytes(TEXT)
    job_id = run_program(released_python, own, START_GATED_JOB, gate.port, phase).strip()
    (first := gate.next()).release()
    gate.next(), gate.next()  # The third takes the slot of the first, which has thus ended.

    own.program = commands.ASYNCMR
    own.restart("coordinator", "w1", "w2")
    gate.open()

    status = own.client.job(job_id).wait(timeout=60)
    assert read_counts(own.client, "/out") == counts_of(TEXT)
    assert status.counters["words"] == {"seen": len(TEXT.split())}
    assert own.client.read("/text") == TEXT and own.client.fsck().healthy
    assert [arrival.task for arrival in gate.arrivals].count(first.task) == 1
    assert (own.folder / "coordinator/before-upgrade-from-1.sqlite").exists()


def test_its_sdk_and_command_line_use_a_cluster_of_today(own, released_python):
    own.start(workers=2)

    printed = run_program(released_python, own, USE_CLUSTER)
    assert printed == "{'a': 1, 'b': 2} {'seen': 3} ['b']\n2 True succeeded\n"
    count = released_python, *commands.ASYNCMR[1:], "run", "wordcount", "-i", "/in"
    assert commands.run(count, env=own.env).stdout == "a\t1\nb\t2\n"
