"""A runner's life: take an assignment, do it, report, and wait for the next."""

import faulthandler
import os
import socket
import sys
import threading
import time
from pathlib import Path

import msgspec

from asyncmr.protocol import Assignment, FromRunner
from asyncmr.tasks import (
    CleanupWork,
    MapWork,
    Outcome,
    PlanWork,
    Progress,
    PublishWork,
    ReduceWork,
    SampleWork,
    TaskResult,
)
from asyncmr.worker.runner import external, failures, loading, phases, shipped
from asyncmr.worker.runner.step import Step
from asyncmr.worker.runner.task import Task

_REPORT_INTERVAL_S = 0.2


class Runner:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._sending = threading.Lock()
        self._task: Task | None = None
        self._steps: list[Step] | None = None

    def serve(self) -> None:
        threading.Thread(target=self._report_progress, daemon=True).start()
        incoming = self._channel.makefile("rb")
        while size := int.from_bytes(incoming.read(4)):
            task = Task(msgspec.msgpack.decode(incoming.read(size), type=Assignment))
            self._task = task
            outcome = self._attempt(task)
            with self._sending:
                self._task = None
                self._send(outcome)

    def _send(self, message: FromRunner) -> None:
        encoded = msgspec.msgpack.encode(message)
        self._channel.sendall(len(encoded).to_bytes(4) + encoded)

    def _report_progress(self) -> None:
        """Speaks only when something has moved, so that silence means a hang."""
        reported = None
        while True:
            time.sleep(_REPORT_INTERVAL_S)
            with self._sending:
                if (task := self._task) and (activity := task.activity()) != reported:
                    reported = activity
                    status = failures.printable(str(task.context.status)[:200])
                    self._send(Progress(task.fraction(), status))

    def _attempt(self, task: Task) -> Outcome:
        try:
            task.enter()
            _print_to(Path(task.assignment.log_path))
            result = self._perform(task)
            result.counters, result.warnings = task.counters(), task.warnings
            result.files = task.written
            msgspec.msgpack.encode(result)  # A counter that cannot be sent is the task's failure.
            return result
        except BaseException as error:
            return failures.explain(error, task)
        finally:
            task.leave()

    def _perform(self, task: Task) -> TaskResult:
        launch = task.launch
        match launch.work:
            case PublishWork(files, overwrite):
                external.destination(launch.job).publish(files, overwrite)
                return TaskResult()
            case CleanupWork():
                external.destination(launch.job).discard()
                return TaskResult()
        shipped.link_side_files(task)
        self._steps = self._steps or loading.load_steps(task)
        step = self._steps[0]
        match launch.work:
            case PlanWork():
                return phases.plan(task, self._steps)
            case SampleWork(slices, partitions):
                return phases.sample(task, step, slices, partitions)
            case MapWork(slices):
                return phases.run_map(task, step, slices)
            case ReduceWork():
                return phases.run_reduce(task, step)


def _print_to(log: Path) -> None:
    log.parent.mkdir(parents=True, exist_ok=True)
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
    Runner(channel).serve()
