"""Undoing mistakes, adding and removing workers, and leaving nothing behind."""

import random
import signal
import subprocess

import psutil
import pytest

import asyncmr
from support import commands
from support.gates import wait_at
from support.jobs import WordCount, assert_counted, gated, prose
from support.waiting import until

DATA = random.Random(0).randbytes(1 << 20)


def test_a_deleted_tree_or_one_file_of_it_is_restored(cluster, client, home):
    client.write(f"{home}/d/a", "a")
    client.write(f"{home}/d/b", "b")
    cluster.cli("fs", "rm", "-r", f"{home}/d")

    assert f"{home}/d" in cluster.cli("fs", "trash").stdout
    cluster.cli("fs", "restore", f"{home}/d/b", "--to", f"{home}/b")
    cluster.cli("fs", "restore", f"{home}/d")
    assert (client.read(f"{home}/d"), client.read(f"{home}/b")) == (b"a", b"b")


def test_an_overwritten_file_or_output_is_restored_and_that_can_be_undone(client, home):
    client.write(f"{home}/f", "old")
    client.run("wordcount", f"{home}/f", f"{home}/out")
    client.write(f"{home}/f", "new", overwrite=True)
    client.run("wordcount", f"{home}/f", f"{home}/out", overwrite=True)
    client.restore(f"{home}/f")
    client.restore(f"{home}/out")

    assert (client.read(f"{home}/f"), client.read(f"{home}/out")) == (b"old", b"old\t1\n")
    client.restore(f"{home}/f")
    assert client.read(f"{home}/f") == b"new"


def test_skipping_the_trash_cannot_be_undone(cluster, client, home):
    client.write(f"{home}/f", "x")
    block = client.stat(f"{home}/f").blocks[0].id
    cluster.cli("fs", "rm", "--skip-trash", f"{home}/f")

    assert "not in the trash" in cluster.cli("fs", "restore", f"{home}/f", status=1).stderr
    until(lambda: not cluster.replicas(block))


@pytest.mark.parametrize(("given", "seconds"), [("12h", 43_200), ("1e3", 1000), ("inf", 1e10)])
def test_the_trash_keeps_a_file_for_the_time_given(own, given, seconds):
    own.start("--trash-time", given, workers=1).client.write("/f", "x")
    own.client.delete("/f")

    [entry] = own.client.trash()
    assert entry.expires - entry.deleted == pytest.approx(seconds)
    assert "/f" in own.cli("fs", "trash").stdout


@pytest.mark.parametrize("given", ["1w", "999999d", "nan"])
def test_a_bad_time_to_keep_is_refused_with_its_flag(tmp_path, given):
    flags = "--data-dir", tmp_path, "--listen", "127.0.0.1:0", "--audit-time", given
    refused = commands.asyncmr("coordinator", *flags, status=2)

    assert "--audit-time" in refused.stderr


def test_disk_use_returns_to_its_baseline(own, gate):
    class Chatty(WordCount):
        def setup(self):
            print("starting")

    own.start("--trash-time", 1, "--history-time", 1)
    own.client.write("/in", prose(2000), block_size=8192)
    own.client.run(Chatty, "/in", "/out")
    own.client.run(Chatty, "/in")
    cancelled = own.client.submit(gated(gate, ["reduce"]), "/in", "/cancelled", reducers=4)
    gate.next().release()
    gate.next(), gate.next(), gate.next()
    cancelled.cancel()
    own.client.delete("/in")
    own.client.delete("/out", recursive=True)

    until(lambda: not own.leftovers() and not list(own.folder.glob("*/logs/*")))
    assert (own.client.jobs(), own.client.trash()) == ([], [])


def test_a_drained_worker_can_be_removed_with_its_only_copies(own):
    own.start()
    text = prose(3000)
    own.client.write("/in", text, block_size=4096, replication=1)
    assert {"w1"} in own.holders("/in")

    assert "drained" in own.cli("admin", "drain", "w1").stdout
    job = own.client.submit(WordCount, "/in", "/out")
    assert_counted(own.client, job, text)
    assert "w1" not in {attempt.worker for task in job.tasks() for attempt in task.attempts}
    own.kill("w1")
    own.wait_for("away", "w1")
    own.cli("admin", "forget", "w1")
    assert own.client.read("/in") == text
    assert own.client.fsck().healthy
    assert list(own.workers()) == ["w2", "w3"]


def test_the_last_worker_cannot_be_drained(own):
    own.start(workers=1)

    with pytest.raises(asyncmr.Conflict, match="no other live worker"):
        own.client.drain("w1")


def test_rebalancing_fills_a_new_worker(own):
    own.start(workers=2)
    own.client.write("/file", DATA, block_size=len(DATA) // 24 + 1, replication=2)
    own.add_worker("w3")
    own.cli("admin", "rebalance")

    assert all(15 <= worker.blocks <= 17 for worker in own.workers().values())
    until(lambda: len(own.replicas()) == 48)
    assert own.client.read("/file") == DATA


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130), (signal.SIGKILL, -9)]
)
def test_a_signal_to_a_cluster_leaves_no_process(own, gate, number, status):
    port = gate.port

    class Parent(asyncmr.Job):
        def map(self, offset, line):
            subprocess.Popen(["sleep", "600"])
            wait_at(port, self)

    own.spawn("all", "cluster", "--workers", 2, "--data-dir", "all", "--listen", "127.0.0.1:0")
    with asyncmr.Client(own.wait_for_log("all", r"is up at (\S+)/")[1], "test-token") as client:
        client.write("/in", "line\n")
        client.submit(Parent, "/in")
    gate.next()
    family = psutil.Process(own.processes["all"].pid).children(recursive=True)
    assert "sleep" in [process.name() for process in family]
    own.processes["all"].send_signal(number)

    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert own.processes["all"].wait(30) == status
    until(lambda: all(map(is_gone, family)))
