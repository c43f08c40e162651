"""Each record takes effect once, whatever is killed, and slots are shared meanwhile."""

import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest

import asyncmr
from asyncmr import Continuous
from support.continuous import Amounts, Totals, caught_up, feed, pairs_in, values_in
from support.gates import wait_at
from support.waiting import until


class Numbering(Amounts):
    """A record that took effect twice, or never, would shift the numbers after it."""

    def reduce(self, key, amounts):
        for amount in amounts:
            self.context.state["seen"] = seen = self.context.state.get("seen", 0) + 1
            yield (key, seen), amount


def read_back(client, output):
    kind, _, name = output.partition("://")
    if kind == "table":
        return list(values_in(client.table(name)).items())
    if kind == "topic":
        return pairs_in(client.topic(name))
    rows = (map(int, line.split()) for line in client.read(output).splitlines())
    return [((key, seen), amount) for key, seen, amount in rows]


@contextmanager
def numbering(client, output):
    """Keep records flowing. Yields a function that waits until more have been committed."""
    topic, stop, numbers = client.create_topic("in", partitions=2), threading.Event(), count()
    continuous = Continuous(Numbering, name="n", stateful=True, max_attempts=100)
    job = client.submit(continuous, "topic://in", output)

    def append():
        while not stop.is_set():
            topic.append([[(number := next(numbers)) % 5, 0, number]], key=number % 5)

    def go_on():
        mark = client.checkpoint("n").batches + 5
        until(lambda: job.status().has_ended or client.checkpoint("n").batches > mark, 60)

    with ThreadPoolExecutor(1) as pool:
        appending = pool.submit(append)
        try:
            go_on()
            yield go_on
            go_on()
        finally:
            stop.set()
    appending.result()
    status, total = caught_up(job), next(numbers)
    assert sorted(read_back(client, output)) == sorted(
        ((n % 5, n // 5 + 1), n) for n in range(total)
    )
    assert status.counters["job"]["map_input_records"] == total


@pytest.mark.parametrize("output", ["table://out", "topic://out", "/out"])
def test_workers_and_the_coordinator_are_killed(own, output):
    client = own.start("--worker-timeout", 3).client
    client.create_table("out", region_size="4KiB")  # It splits as the rows arrive.
    with numbering(client, output) as go_on:
        for name in "w1", "coordinator", "w2", "w3", "coordinator":
            own.restart(name)
            go_on()
        own.freeze("w1")
        go_on()
        own.thaw("w1")


def test_state_outlives_the_disks_of_the_worker_that_kept_it(own):
    client = own.start("--worker-timeout", 2).client
    topic = client.create_topic("in")
    job = client.submit(Continuous(Totals, name="n", reducers=1), "topic://in", "table://out")
    feed(job, topic, *([key, 0, 1] for key in range(20_000)))
    while client.checkpoint("n").batches < 270:  # Past the first snapshot.
        feed(job, topic, [0, 0, 1])

    own.kill("w1")
    shutil.rmtree(own.folder / "w1")
    status = feed(job, topic, [0, 0, 1], [19_999, 0, 1])
    table, records = client.table("out"), status.counters["job"]["map_input_records"]
    assert [table.get(key)["value"] for key in (0, 19_999)] == [records - 20_000, 2]
    assert status.counters["job"]["state_loads"] == 2


def test_a_runner_that_dies_in_a_batch_leaves_no_trace_in_the_state(own, gate):
    port, client = gate.port, own.start(workers=1).client

    class Held(Numbering):
        def cleanup(self):
            if self.context.phase == "reduce":
                wait_at(port, self)

    topic = client.create_topic("in")
    job = client.submit(Continuous(Held, name="n", stateful=True), "topic://in", "topic://out")
    topic.append([["a", 0, 1]])
    gate.next().release()
    caught_up(job)
    topic.append([["a", 0, 2]])
    os.kill(gate.next().pid, signal.SIGKILL)
    gate.open()

    caught_up(job)
    assert pairs_in(client.topic("out")) == [(("a", 1), 1), (("a", 2), 2)]


def test_it_waits_out_an_output_that_cannot_be_written(own):
    client = own.start("--worker-timeout", 1, "--min-copies", 2, workers=2).client
    client.write("/in/a", '["a", 0, 1]')
    client.write("/later", '["b", 0, 2]')
    job = client.submit(Continuous(Amounts, name="n", input_format="jsonl"), "/in", "/out")
    caught_up(job)
    own.kill("w2")
    own.wait_for("dead", "w2")
    client.rename("/later", "/in/b")

    until(lambda: "--min-copies" in (job.status().waiting_for or ""))
    own.restart("w2")
    until(lambda: client.read("/out") == b"a\t1\nb\t2\n")
    assert caught_up(job).waiting_for is None


def test_it_waits_for_a_replica_that_is_away_and_warns_of_a_file_that_goes_meanwhile(own):
    client = own.start("--worker-timeout", 1, "--replication", 1, workers=1).client
    client.mkdir("/in")
    for name in "kept", "deleted":
        client.write(f"/later/{name}", f'["{name}", 0, 1]')
    own.add_worker("w2")
    own.kill("w1")
    own.wait_for("dead", "w1")
    job = client.submit(Continuous(Amounts, name="n", input_format="jsonl"), "/in", "/out")
    client.rename("/later", "/in/day")

    until(lambda: "no good replica" in (job.status().waiting_for or ""))
    client.delete("/in/day/deleted")
    until(lambda: job.status().warnings == ["/in/day/deleted was removed before it could be read"])

    own.restart("w1")
    until(lambda: client.read("/out") == b"kept\t1\n")


def test_a_backup_restores_a_checkpoint_with_its_state_and_its_parts(own, tmp_path):
    client = own.start().client
    topic, continuous = client.create_topic("in"), Continuous(Totals, name="n", reducers=1)
    job = client.submit(continuous, "topic://in", "/out")
    feed(job, topic, *([key, 0, 1] for key in range(5000)))
    for _ in range(5):
        feed(job, topic, [0, 0, 1])
    client.backup(tmp_path / "backup")
    before = client.read("/out")
    for _ in range(5):  # The small parts are merged,
        feed(job, topic, [0, 0, 1])
    job.cancel()
    client.delete_checkpoint("n")  # and the state is let go of.

    own.kill("coordinator")
    own.cli("admin", "restore", tmp_path / "backup", "--data-dir", own.folder / "coordinator")
    own.restart("coordinator")
    caught_up(job)
    feed(job, topic, [1, 0, 1])
    assert (after := client.read("/out")).startswith(before) and after.endswith(b"\n1\t2\n")


def gated(port):
    class Gated(asyncmr.Job):
        split_size, speculative = 2, False

        def map(self, key, value):
            wait_at(port, self)

    return Gated


def test_a_trickle_goes_on_beside_a_job_that_has_every_slot(own, gate):
    client = own.start(workers=1, slots=2).client
    topic = client.create_topic("in")
    client.write("/lines", "a\nb\nc\n")
    job = client.submit(Continuous(Totals, name="n"), "topic://in", "table://out")
    ordinary = client.submit(gated(gate.port), "/lines", "/out")
    gate.next(), gate.next()

    for _ in range(5):
        feed(job, topic, ["a", 0, 1])
    assert values_in(client.table("out")) == {"a": 5}
    assert [a.state for task in ordinary.tasks()[1:] for a in task.attempts] == ["running"] * 2


def test_a_backlog_and_an_ordinary_job_share_two_slots(own, gate):
    client = own.start(workers=1, slots=2).client
    client.create_topic("in").append([["a", 0, 1]] * 200_000)
    client.write("/lines", "a\n" * 8)
    ordinary = client.submit(gated(gate.port), "/lines", "/out")
    gate.next(), gate.next()

    # A task that asks for memory always takes a slot.
    continuous = Continuous(Totals, name="n", task_memory="1GiB")
    caught_up(client.submit(continuous, "topic://in", "table://out"))
    attempts = [attempt for task in ordinary.tasks()[1:] for attempt in task.attempts]
    assert values_in(client.table("out")) == {"a": 200_000}
    assert attempts[0].state == "running" or attempts[1].state == "running"


def test_an_idle_job_writes_nothing(own):
    client = own.start(workers=1).client
    client.mkdir("/in")
    job = client.submit(Continuous(Totals, name="n", time=float, idle=0.1), "/in", "/out")
    before = caught_up(job) and client.checkpoint("n").committed

    until(lambda: client.checkpoint("n").history)
    assert client.checkpoint("n").committed == before and job.status().stages[1:] == []
