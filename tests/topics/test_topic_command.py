"""`asyncmr topic`."""

import json
import os
import signal
import subprocess

import pytest

from support import commands


def started(cluster, *words):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*commands.ASYNCMR, "topic", *words]
    return subprocess.Popen(command, env=os.environ | cluster.env, bufsize=0, **pipes)


def test_a_lone_line_reaches_a_follower_while_the_pipe_stays_open(cluster, topic):
    with (
        started(cluster, "append", topic.name) as writer,
        started(cluster, "read", topic.name, "--follow", "--values") as reader,
    ):
        try:
            for line in b"one\n", "två\n".encode():
                writer.stdin.write(line)
                assert reader.stdout.readline() == line
        finally:
            reader.send_signal(signal.SIGINT)
        assert writer.communicate()[1] == b"records stored: 2\n"

    assert (writer.returncode, reader.returncode) == (0, 130)


def test_a_flood_is_stored_up_to_a_bad_line(cluster, topic):
    text = "".join(f"{number}\n" for number in range(50_000)) + "plain\n1\n"
    refused = cluster.cli("topic", "append", topic.name, "--format", "jsonl", input=text, status=1)

    assert "line 50001" in refused.stderr
    assert [record.value for record in topic.read()] == list(range(50_000))


@pytest.mark.parametrize("bad", ["[" * 100 + "]" * 100, "9" * 4250, "1" * 17_000_000], ids=len)
def test_a_line_past_a_limit_is_named_and_those_before_it_are_stored(cluster, topic, bad):
    command = "topic", "append", topic.name, "--format", "jsonl"
    refused = cluster.cli(*command, input=f"1\n2\n{bad}\n3\n", status=1)

    assert "line 3: " in refused.stderr and "none after" in refused.stderr
    assert [record.value for record in topic.read()] == [1, 2]


def test_the_other_commands(cluster, name):
    def cli(*words, **options):
        return cluster.cli("topic", *words, **options).stdout

    cli("create", name, "--partitions", 2, "--retention", "inf")
    cli("append", name, "--key", "[1]", "--keys", "json", input="a\nb\nc")
    [record] = map(json.loads, cli("read", name, "--limit", 1).splitlines())

    assert record | {"partition": 0} == {"partition": 0, "offset": 0, "key": [1], "value": "a"}
    assert "kept for ever" in cli("info", name) and name in cli("ls")
    cli("drop", name)
    cli("append", name, input="", status=1)
    cli("restore", name)
    assert cli("read", name, "--partition", record["partition"], "--offset", 2, "--values") == "c\n"
