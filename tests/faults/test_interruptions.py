"""An upload or a submission is cut off, and either happens whole or not at all."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from asyncmr.base import limits
from support import commands
from support.waiting import until


def start(*arguments, env=None, **options):
    command = [*commands.ASYNCMR, *map(str, arguments)]
    return subprocess.Popen(
        command, env=os.environ | (env or {}), stderr=subprocess.PIPE, **options
    )


def feed(process, data):
    """Returns once the process has taken it all."""
    process.stdin.write(data)
    process.stdin.flush()
    until(lambda: fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4)) == bytes(4))


@pytest.mark.parametrize("size", [150_000, 3 << 20])
def test_a_pipe_is_stored_whole_through_a_restart(own, size):
    own.start(workers=1)
    data = os.urandom(size + 1000)
    with start("fs", "put", "-", "/f", env=own.env, stdin=subprocess.PIPE) as put:
        feed(put, data[:size])
        own.restart("coordinator")
        _, said = put.communicate(data[size:])

    assert put.returncode == 0, said
    assert own.client.read("/f") == data


def test_a_pipe_that_is_too_long_to_send_again_is_refused(own):
    own.start(workers=1)
    with start("fs", "put", "-", "/f", env=own.env, stdin=subprocess.PIPE) as put:
        feed(put, bytes(limits.PIPE_REPLAY_BYTES + (3 << 20)))
        own.restart("coordinator")
        _, said = put.communicate(b"the rest")

    assert (put.returncode, own.client.ls("/")) == (1, [])
    assert b"a pipe cannot be read again" in said


def test_a_refusal_is_reported_while_the_pipe_is_still_open(cluster, client, home):
    client.write(f"{home}/f", "a")
    with start("fs", "put", "-", f"{home}/f", env=cluster.env, stdin=subprocess.PIPE) as put:
        assert put.wait(30) == 1
        assert b"already exists" in put.stderr.read()


def test_a_file_whose_first_read_was_under_way_is_stored_whole(own, tmp_path):
    own.start(workers=1)
    (tmp_path / "f").write_text("content")
    reading, released = threading.Event(), threading.Event()
    with (tmp_path / "f").open("rb") as file, ThreadPoolExecutor() as pool:

        class Held:
            seekable, seek, tell = file.seekable, file.seek, file.tell

            def read(self, size):
                reading.set()
                released.wait()
                return file.read(size)

        upload = pool.submit(own.client.upload, Held(), "/f")
        reading.wait()
        own.restart("coordinator")
        released.set()
        upload.result()

    assert own.client.read("/f") == b"content"


def slow_job(folder, gate, phase):
    """A job file that waits at the gate, on a worker only."""
    waits = f"socket.create_connection(('127.0.0.1', {gate.port}))"
    waits = f"(gate := {waits}).sendall(b'{{}}\\n') or gate.recv(1)"
    (folder / "slow.py").write_text(
        "import asyncmr, socket, sys\n"
        + f"if sys.argv[0].endswith('fork_server.py'): {waits}\n" * (phase == "plan")
        + f"class Slow(asyncmr.Job):\n    def cleanup(self): {waits}\n"
    )
    return folder / "slow.py"


def test_ctrl_c_while_a_job_is_planned_cancels_it(own, gate, tmp_path):
    own.start(workers=1).client.write("/in", "a")
    own.client.run("wordcount", "/in", "/out")
    job = slow_job(tmp_path, gate, "plan")
    with start("run", job, "-i", "/in", "-o", "/out", "--overwrite", env=own.env) as run:
        planning = gate.next()
        run.send_signal(signal.SIGINT)
        run.communicate()
    planning.wait_for_death()

    assert (run.returncode, own.client.jobs()[0].state) == (130, "cancelled")
    assert own.client.read("/out") == b"a\t1\n"


def test_a_submission_that_was_withdrawn_before_it_arrived_is_refused(cluster, home):
    cluster.http("POST", f"/internal/submissions/{home[1:]}/withdraw")
    request, key = {"job": "wordcount", "input": home}, {"Idempotency-Key": home[1:]}

    assert cluster.http("POST", "/v1/jobs", request, key).status == 409


@pytest.mark.parametrize("phase", ["plan", "map"])
@pytest.mark.parametrize("by", ["command", "function"])
def test_an_interrupted_embedded_run_leaves_nothing(gate, tmp_path, phase, by):
    (tmp_path / "in").write_text("a")
    slow_job(tmp_path, gate, phase)
    command = {
        "command": [*commands.ASYNCMR, "run", "slow.py", "-i", "in", "-o", "out"],
        "function": [sys.executable, "-c", "import asyncmr; asyncmr.run('slow.py', 'in', 'out')"],
    }
    with subprocess.Popen(command[by], cwd=tmp_path, stderr=subprocess.DEVNULL) as run:
        gate.next()
        run.send_signal(signal.SIGINT)

    assert sorted(os.listdir(tmp_path)) == ["in", "slow.py"]


def test_jobs_whose_imports_hang_hold_up_no_other(own, gate, tmp_path):
    own.start(workers=1).client.write("/in", "a")
    own.client.upload(slow_job(tmp_path, gate, "plan"), "/job/")
    with ThreadPoolExecutor() as pool:
        for _ in range(4):
            pool.submit(own.http, "POST", "/v1/jobs", {"job": "/job/slow.py", "input": "/in"})
        hung = [gate.next() for _ in range(4)]

        assert dict(own.client.run("wordcount", "/in")) == {"a": 1}
        gate.open()
        for arrival in hung:
            arrival.release()
