"""The main loop of a runner: it receives an attempt, runs it, and reports the outcome."""

import faulthandler
import os
import socket
import sys
import threading
import time
from contextlib import suppress

import msgspec

from asyncmr.jobs.bundle import Manifest
from asyncmr.wire.options import Options
from asyncmr.wire.protocol import Assignment, FromRunner
from asyncmr.wire.tasks import Progress
from asyncmr.worker import thread_limits
from asyncmr.worker.runner import failures
from asyncmr.worker.runner.attempts import Attempts
from asyncmr.worker.runner.sorting import fetch
from asyncmr.worker.runner.task import Task
from asyncmr.worker.task_account import TaskAccount

_REPORT_INTERVAL_S = 0.2
_DECODER = msgspec.msgpack.Decoder(Assignment)
# msgspec studies a type on first use. Doing that here, before the fork, saves each runner the work.
_STUDIED = msgspec.msgpack.Decoder(tuple[Manifest, Options])


class Runner:
    """Runs the attempts that the worker sends on a socket, one at a time."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._sending = threading.Lock()
        self._task: Task | None = None
        self._attempts = Attempts()

    def serve(self) -> None:
        threading.Thread(target=self._report_progress, daemon=True).start()
        incoming, is_first = self._channel.makefile("rb"), True
        while size := int.from_bytes(incoming.read(4)):
            task = Task(_DECODER.decode(incoming.read(size)))
            self._task = task
            if is_first:
                _confine(task.assignment)
            is_first = False
            with suppress(OSError):  # A disk too full for a log fails the task soon enough.
                _print_to(task.assignment.log_path)
            outcome = self._attempts.run(task, fetch.fetch_partition)
            with self._sending:
                self._task = None
                self._send(outcome)

    def _send(self, message: FromRunner) -> None:
        encoded = msgspec.msgpack.encode(message)
        self._channel.sendall(len(encoded).to_bytes(4) + encoded)

    def _report_progress(self) -> None:
        """Report only when the task has advanced, so that silence means a hang."""
        reported = None
        while True:
            time.sleep(_REPORT_INTERVAL_S)
            with self._sending:
                if (task := self._task) and (activity := task.activity()) != reported:
                    reported = activity
                    status = failures.printable(str(task.context.status)[:200])
                    self._send(Progress(task.fraction(), status))


def _confine(assignment: Assignment) -> None:
    if assignment.run_as:
        TaskAccount(assignment.run_as).assume()
    # Numeric libraries read these when they are first imported.
    os.environ.update(thread_limits.variables(assignment.launch.settings.task_cpus))
    if assignment.devices is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = assignment.devices


def _print_to(log: str) -> None:
    if not os.path.isdir(folder := os.path.dirname(log)):
        os.makedirs(folder, exist_ok=True)
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.close(descriptor)


def serve(channel: socket.socket) -> None:
    # Line by line, so that what a task printed is there even if it is killed.
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    sys.dont_write_bytecode = True
    faulthandler.enable()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # Or all runners would draw the numbers of the process they came from.
    Runner(channel).serve()
