"""The step behind `asyncmr exec`, which runs copies of any program."""

import shlex
import sys
from collections.abc import Iterator
from types import SimpleNamespace

import msgspec

from asyncmr.base import compression, paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats import lines
from asyncmr.jobs.streaming import Command
from asyncmr.wire.api import JobRequest
from asyncmr.wire.tasks import Slice, StepPlan
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.steps import pipes
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.task import Task


class ProgramStep(Step):
    """Runs one copy of a program in each task, with its share of the input on stdin."""

    def __init__(self, request: JobRequest) -> None:
        arguments = request.command or []
        self._command = Command(arguments, shlex.join(arguments))
        self._request = request
        # Nothing is known of the program: it may be silent for long, and have side effects.
        defaults = SimpleNamespace(name=self._command.text[:80], task_timeout=0, speculative=False)
        super().__init__(defaults, request.given())

    def has_reducer(self) -> bool:
        return False

    def plan(self) -> StepPlan:
        return StepPlan(self.settings, False, "never", copies=self._request.copies or 1)

    def check(self, input_names: list[str]) -> None:
        request = self._request
        if request.reducers or request.ordered or request.input_format not in (None, "text"):
            raise InvalidRequest("a command has no reducers, and reads bytes or text")

    def map_to_output(self, task: Task, slices: list[Slice]) -> None:
        listing = task.scratch_path()
        blocks = [
            {"path": paths.display(s.path), "offset": s.start, "size": s.size} for s in slices
        ]
        listing.write_bytes(msgspec.json.encode(blocks))
        environment = {
            "ASYNCMR_RANK": str(task.launch.index),
            "ASYNCMR_COUNT": str(task.launch.tasks),
            "ASYNCMR_BLOCKS": str(listing),
        }
        printed = pipes.run_filter(task, self._command, environment, self._input(task, slices))
        if self._request.output:
            with task_files.create_part(task) as file:
                file.writelines(printed)
            return
        for data in printed:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()

    def _input(self, task: Task, slices: list[Slice]) -> Iterator[bytes]:
        for piece in slices:
            yield from (_lines if self._request.input_format else _bytes)(task, piece)


def _bytes(task: Task, piece: Slice) -> Iterator[bytes]:
    with task_files.open_raw(task, piece.path, piece.file_size) as file:
        file.seek(piece.start)
        yield from lines.pieces_of(file, piece.size)
    task.done_bytes += piece.size


def _lines(task: Task, piece: Slice) -> Iterator[bytes]:
    if compression.codec_of(piece.path):  # All of its lines start in its first block.
        if piece.start:
            return
        piece = msgspec.structs.replace(piece, end=piece.file_size)
    with task_files.open_source(task, piece) as source:
        yield from (lines.ended_by_lf(chunk) for _, chunk in lines.line_chunks(source))
