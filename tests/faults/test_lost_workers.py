"""A worker is killed, frozen or cut off, at each moment of the work."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import asyncmr
from support.gates import wait_at
from support.jobs import WordCount, assert_counted, gated, prose
from support.relays import RelayedCluster
from support.uploads import SlowUpload
from support.waiting import until

TEXT = prose(3000)
DATA = random.Random(0).randbytes(12 << 20)
harms = pytest.mark.parametrize("how", ["kill", "freeze", "cut"])


@pytest.fixture
def net(own):
    with closing(RelayedCluster(own, "--worker-timeout", 2)) as relayed:
        yield relayed


def submit(client, job, **options):
    client.write("/in", TEXT, block_size=len(TEXT) // 6)
    return client.submit(job, "/in", "/out", **options)


@harms
def test_during_an_upload(own, net, how):
    upload = SlowUpload(own, "/file?block_size=4194304")
    upload.send(DATA[: 6 << 20])
    until(lambda: list(own.folder.glob("w2/blocks/*/*.partial")))
    net.harm("w2", how)
    upload.send(DATA[6 << 20 :])

    assert upload.finish()[0] == 201
    assert all(holders >= {"w1", "w3"} for holders in own.holders("/file"))
    net.heal("w2", how)
    until(lambda: len(own.replicas()) == len(own.leftovers()) == 9)
    assert own.client.read("/file") == DATA


@harms
def test_during_a_download(own, net, how):
    own.client.write("/file", DATA)
    hold = net.hold_at(b"/5 HTTP/1.1")
    with ThreadPoolExecutor() as pool:
        download = pool.submit(own.curl, "/v1/files/file", "-f", text=False)
        net.harm(hold.wait(), how)
        hold.released.set()

        assert download.result().stdout == DATA


@harms
@pytest.mark.parametrize("phase", ["map", "reduce"])
def test_during_a_task_and_its_stale_work_is_not_kept(own, net, gate, how, phase):
    job = submit(own.client, gated(gate, [phase]), reducers=3)
    first, second = gate.next(), gate.next()
    net.harm(first.worker, how)
    first.release("stale")
    gate.open()

    def was_done_elsewhere():
        task = [task for task in job.tasks() if task.kind == phase][first.task]
        return task.state == "succeeded"

    until(was_done_elsewhere)
    net.heal(first.worker, how)
    second.release()

    assert_counted(own.client, job, TEXT)
    own.client.delete("/out", recursive=True, skip_trash=True)
    own.client.delete("/in", skip_trash=True)
    until(lambda: not own.leftovers())


@harms
def test_during_the_shuffle_and_its_maps_run_again(own, net, how):
    hold = net.hold_at(b"POST /internal/shuffle")
    job = submit(own.client, WordCount, reducers=1)
    victim = hold.wait()
    net.harm(victim, how)
    hold.released.set()

    assert_counted(own.client, job, TEXT)
    rebuilt = [task for task in job.tasks() if task.kind == "map" and len(task.attempts) > 1]
    assert victim in {task.attempts[0].worker for task in rebuilt}


@harms
@pytest.mark.parametrize("whose", ["the reducer's", "a replica's"])
def test_while_output_is_committed(own, net, gate, how, whose):
    job = submit(own.client, gated(gate, ["reduce"]), reducers=1)
    reducer, hold = gate.next(), net.hold_at(b"seal=")
    gate.open()
    reducer.release()
    replica = hold.wait()
    net.harm(reducer.worker if whose == "the reducer's" else replica, how)
    hold.released.set()

    assert_counted(own.client, job, TEXT)


def test_a_killed_worker_is_noticed_without_the_timeout(own, gate):
    own.start("--worker-timeout", 3600)
    job = submit(own.client, gated(gate))
    victim = gate.next()
    own.kill(victim.worker)
    victim.wait_for_death()
    gate.open()

    assert_counted(own.client, job, TEXT)
    assert own.workers()[victim.worker].state == "away"


def test_a_mapper_with_random_keys_loses_and_doubles_nothing(own, gate):
    port = gate.port

    class Scatter(asyncmr.Job):
        speculative = False

        def map(self, offset, line):
            yield random.SystemRandom().randrange(1000), offset

        def reduce(self, key, offsets):
            yield from ((offset, None) for offset in offsets)

        def cleanup(self):
            if self.context.phase == "reduce":
                wait_at(port, self)

    own.start()
    job = submit(own.client, Scatter, reducers=7)
    first, second, _ = arrivals = [gate.next() for _ in range(3)]
    first.release()
    gate.next()  # Its slot has been given out again, so that reducer has committed.
    own.kill(second.worker)
    gate.open()
    for arrival in [*arrivals, *gate.arrivals]:
        arrival.release()
    job.wait()

    offsets = own.client.read("/out").split()
    assert len(offsets) == len(set(offsets)) == TEXT.count(b"\n")
    reducer = [task for task in job.tasks() if task.kind == "reduce"][first.task]
    assert [attempt.state for attempt in reducer.attempts].count("succeeded") == 2
