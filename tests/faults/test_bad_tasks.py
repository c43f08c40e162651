"""Tasks hang, crash or swell, and workers are slow or keep failing."""

import ctypes
import os
import socket
import threading

import pytest

import asyncmr
from asyncmr.scheduler.core import STRIKES
from support.gates import wait_at
from support.jobs import WordCount, assert_counted, gated, prose
from support.waiting import until

TEXT = prose(3000)


class Misbehaves(asyncmr.Job):
    params = {"how": ""}

    def map(self, offset, line):
        match self.params["how"]:
            case "hang":
                threading.Event().wait()
            case "segfault":
                ctypes.string_at(0)
            case "realtime":
                os.kill(os.getpid(), 40)
            case "exit":
                os._exit(3)
            case "swell":
                self.hoard = b"x" * (200 << 20)
                threading.Event().wait()


@pytest.mark.parametrize(
    ("how", "options", "code", "named"),
    [
        ("hang", {"task_timeout": 0.5}, "timeout", "no progress for 0.5 s"),
        ("segfault", {}, "crashed", "SIGSEGV"),
        ("realtime", {}, "crashed", "signal 40"),
        ("exit", {}, "crashed", "exited with status 3"),
        ("swell", {"task_memory": "128MiB"}, "out_of_memory", "limit of 128.0 MiB"),
    ],
)
def test_it_is_killed_and_retried_and_the_error_says_why(client, home, how, options, code, named):
    client.write(f"{home}/in", "line\n")
    job = client.submit(Misbehaves, f"{home}/in", params={"how": how}, max_attempts=2, **options)

    with pytest.raises(asyncmr.JobFailed, match=named) as failure:
        job.wait()
    assert failure.value.status.error.code == code
    assert [attempt.state for attempt in job.tasks()[1].attempts] == ["failed"] * 2


def test_a_task_that_holds_the_gil_does_not_silence_its_worker(own):
    own.start("--worker-timeout", 1, workers=2)
    own.client.write("/in", "line\n")
    listener = socket.create_server(("127.0.0.1", 0))
    address = listener.getsockname()

    class Hog(asyncmr.Job):
        def map(self, offset, line):
            with socket.create_connection(address) as connection:
                connection.sendall(self.context.worker.encode())
                # PyDLL keeps the GIL for the whole call.
                ctypes.PyDLL(None).read(connection.fileno(), ctypes.create_string_buffer(1), 1)

    job = own.client.submit(Hog, "/in")
    with listener, listener.accept()[0] as connection:
        busy = connection.recv(2).decode()
        other = ({"w1", "w2"} - {busy}).pop()
        own.freeze(other)
        own.wait_for("dead", other)  # So a whole timeout has passed.

        assert own.workers()[busy].state == "live"
    job.wait()
    assert len(job.tasks()[1].attempts) == 1


def test_a_slow_task_is_run_elsewhere_unless_the_job_opts_out(own, gate):
    own.start(slots=2)
    own.client.write("/in", TEXT, block_size=len(TEXT) // 3 + 1)
    job = gated(gate, ["map"])
    patient = own.client.submit(job, "/in", "/patient")
    stuck = gate.next()
    gate.next().release()
    gate.next().release()
    hasty = own.client.submit(job, "/in", "/out", speculative=True)
    slow = gate.next()
    gate.open()

    assert_counted(own.client, hasty, TEXT)
    slow.wait_for_death()
    first, second = hasty.tasks()[1 + slow.task].attempts
    assert (first.state, second.speculative) == ("killed", True)
    assert second.worker != slow.worker
    assert len(patient.tasks()[1 + stuck.task].attempts) == 1


def test_a_worker_that_keeps_failing_tasks_is_avoided(own, gate):
    port = gate.port

    class BrokenOnOne(WordCount):
        def setup(self):
            wait_at(port, self)
            assert self.context.worker != "w1"

    own.start()
    own.client.write("/in", TEXT, block_size=2048)
    job, tries = own.client.submit(BrokenOnOne, "/in", "/out"), 0
    while tries <= STRIKES:  # The others are held, or they could run every task before w1 does.
        if (arrival := gate.next()).worker == "w1":
            arrival.release()
            tries += 1
    for arrival in gate.arrivals[:]:
        arrival.release()
    gate.open()
    assert_counted(own.client, job, TEXT)
    until(lambda: own.workers()["w1"].avoided)
    job = own.client.submit(WordCount, "/in")
    job.wait()

    assert {attempt.worker for task in job.tasks() for attempt in task.attempts} == {"w2", "w3"}
    assert [name for name, worker in own.workers().items() if worker.avoided] == ["w1"]
