"""`asyncmr table`."""

import json
import os
import signal
import subprocess

import pytest

from asyncmr.base import limits
from support import commands
from support.waiting import until


@pytest.fixture
def cli(cluster):
    return lambda *words, **options: cluster.cli("table", *words, **options)


def started(cluster, *words):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*commands.ASYNCMR, "table", *words]
    return subprocess.Popen(command, env=os.environ | cluster.env, bufsize=0, **pipes)


def line(key, **cells):
    return json.dumps({"key": key, "cells": cells}) + "\n"


def test_a_row_is_put_read_and_deleted(cli, table):
    cli("put", table.name, "ann", '{"city": "Tromsø", "photo": {"$bytes": "AA=="}}')
    refused = cli("delete", table.name, "ann", "--expect", '{"city": "Oslo"}', status=1)

    assert "'Oslo' was expected" in refused.stderr
    assert table.get("ann") == {"city": "Tromsø", "photo": b"\0"}
    assert cli("get", table.name, "ann", "--columns", "city,age").stdout == '{"city": "Tromsø"}\n'


def test_lines_are_stored_up_to_a_bad_one(cli, table):
    text = f"\ufeff{line([1, 'a'], n=1)}\n  \n{line('b', n=2)}".replace("\n", "\r\n")

    said = cli("put", table.name, "-", input=text + line("c") + line("d", n=4), status=1).stderr

    assert "line 5: a row needs at least one cell; rows stored before it: 2, and none after" in said
    assert cli("scan", table.name).stdout == line("b", n=2) + line([1, "a"], n=1)


def test_a_scan_ends_quietly_when_its_reader_leaves(cluster, table):
    table.put_many((n, {"text": "x" * 1000}) for n in range(2000))

    with started(cluster, "scan", table.name) as process:
        assert process.stdout.read(9) == b'{"key": 0'
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.slow
def test_a_table_is_created_described_dropped_and_restored(cli, client):
    name, day = os.urandom(6).hex(), '{"$date": "2024-01-02"}'
    settings = "--versions", 2, "--ttl", "10m", "--region-size", "1MiB", "--families", '{"f": {}}'
    cli("create", name, *settings, "--keys", "json", "--split", day, "--split", "[1]")
    assert "exists already" in cli("create", name, status=1).stderr
    sums = [cli("increment", name, "k", "n", *flags).stdout for flags in ((), ("--by", "-2.5"))]

    assert sums == ["1\n", "-1.5\n"]
    info = json.loads(cli("info", name, "--json").stdout)
    assert [region["start"] for region in info["regions"]] == [None, json.loads(day), [1]]
    assert (info["ttl"], info["region_size"]) == (600, 1 << 20)
    assert all(text in cli("info", name).stdout for text in ("2 versions, ttl 600 s", day))
    assert [v for _, v in json.loads(cli("history", name, "k", "n", "--json").stdout)] == [-1.5, 1]
    assert cli("history", name, "k", "n").stdout.split()[4::3] == ["-1.5", "1"]
    assert name in cli("ls").stdout.split()
    cli("drop", name)
    assert name not in [found["name"] for found in json.loads(cli("ls", "--json").stdout)]
    assert "no table" in cli("put", name, "-", input="", status=1).stderr
    cli("restore", name)
    cli("delete", name, "k")
    assert "has no row 'k'" in cli("get", name, "k", status=1).stderr
    client.drop_table(name)


@pytest.mark.slow
def test_a_scan_takes_bounds_and_feeds_put(cli, new_table):
    source, target = new_table(), new_table()
    source.put_many(((n % 2, n), {"n": n, "text": "\u2028\r\n" * 30}) for n in range(12_000))

    def scanned(*flags):
        found = cli("scan", source.name, "--keys", "json", "--columns", "n", *flags).stdout
        return [json.loads(text)["cells"] for text in found.splitlines()]

    assert scanned("--prefix", "[0]", "--reverse", "--limit", 1) == [{"n": 11_998}]
    assert scanned("--start", "[1, 3]", "--stop", "[1, 7]") == [{"n": 3}, {"n": 5}]
    text = cli("scan", source.name).stdout.removesuffix("\n")
    assert cli("put", target.name, "-", input=text).stderr == "rows stored: 12,000\n"
    assert list(target.scan()) == list(source.scan())


@pytest.mark.slow
def test_a_line_is_stored_without_waiting_for_the_next(cluster, table):
    with started(cluster, "put", table.name, "-") as process:
        process.stdin.write(line("a", n=1).encode() + b'{"key"')
        until(lambda: table.get("a"))
        process.send_signal(signal.SIGINT)

        assert process.wait(30) == 130
        assert b"rows stored before line" in process.stderr.read()


@pytest.mark.slow
def test_a_row_that_the_table_refuses_is_named(cli, table):
    large = "x" * (limits.CELL_BYTES - 10)
    cli("put", table.name, "full", "-", input=json.dumps({"a": large, "b": large}))

    said = cli("put", table.name, "-", input=line("full", c="x" * 5000), status=1).stderr

    assert "row 'full'" in said and "some of lines 1 to 1 may be stored" in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["put", "k"], "give the cells"),
        (["put", "k", "[1]"], "must be a JSON object"),
        (["put", "k", "{a: 1}"], "not valid JSON"),
        (["put", "-", "--expect", "{}"], "a single row"),
        (["get", "k", "--keys", "json"], "the key 'k' is not valid JSON"),
        (["get", "\udcff"], "not UTF-8"),
        (["delete", "k", "--columns", ""], "an empty name"),
        (["delete", "k", "--expect", "null"], "must be a JSON object"),
        (["increment", "k", "n", "--by", "true"], "must be a number"),
    ],
)
def test_wrong_arguments_exit_with_2(cli, words, reason):
    assert reason in cli(words[0], "never-asked", *words[1:], status=2).stderr
