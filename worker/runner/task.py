"""The state of the attempt that a runner is working on."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from asyncmr import kernel
from asyncmr.jobs.job import Context
from asyncmr.wire.api import Counters
from asyncmr.wire.protocol import Assignment
from asyncmr.wire.tasks import ReduceWork, SampleWork, Written, add_counters

# Gets the name of a phase and the pairs that it yields, and passes those on.
Observer = Callable[[str, Iterator[tuple[Any, Any]]], Iterator[tuple[Any, Any]]]


class Task:
    """One running attempt: its assignment, directory, counters, progress and output files."""

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.launch = launch = assignment.launch
        self.settings = launch.settings
        self.context = Context(
            job_id=launch.job.id,
            attempt_id=launch.attempt,
            worker=assignment.worker,
            phase="reduce" if isinstance(launch.work, ReduceWork) else "map",
            task=launch.index,
            reducers=launch.reducers,
            round=launch.round,
            totals=launch.totals,
        )
        self.warnings: list[str] = []
        self.written: list[Written] = []
        self.report = b""  # As in `TaskResult`.
        self.bad_records = 0
        # If records have offsets in partitions, this gives those of the current one.
        self.record_position: Callable[[], tuple[int, int]] | None = None
        self.is_sample = isinstance(launch.work, SampleWork)
        self.done_bytes = 0
        self.total_bytes = 0
        self.heartbeats = 0  # Counts work that no other measure of progress would show.
        self.meters: list[Callable[[], object]] = []
        # The user's functions that are at work, innermost last.
        self.calls: list[tuple[str, kernel.Applied]] = []
        self.counter_aliases: dict[str, tuple[str, str]] = {}
        self.heaviest: list[tuple[int, Any]] = []
        # These four are changed when the task runs in its caller's process.
        self.may_fork = True
        self.shown_paths: dict[str, str] = {}  # What to call the files that stand in for inputs.
        self.observe: Observer = lambda phase, pairs: pairs
        self.observe_tables: Callable[[str, Iterator[Any]], Iterator[Any]] = lambda _, found: found
        self._own_counters: dict[str, int] = {}
        self._scratch_numbers = count()

    @cached_property
    def job_directory(self) -> Path:
        return Path(self.assignment.job_directory)

    @cached_property
    def directory(self) -> Path:
        return self.job_directory / self.launch.attempt

    def enter(self) -> None:
        os.makedirs(directory := f"{self.assignment.job_directory}/{self.launch.attempt}")
        os.chdir(directory)

    def leave(self) -> None:
        for stream in sys.stdout, sys.stderr:
            with suppress(OSError, ValueError):
                stream.flush()

    def scratch_path(self) -> Path:
        folder = self.directory.with_name(self.directory.name + ".tmp")
        folder.mkdir(exist_ok=True)
        return folder / str(next(self._scratch_numbers))

    def beat(self) -> None:
        self.heartbeats += 1

    def count(self, name: str, amount: int) -> None:
        self._own_counters[name] = self._own_counters.get(name, 0) + amount

    def counters(self) -> Counters:
        if self.is_sample:
            return {}  # The maps will read the same records again.
        counters: Counters = {"job": dict(self._own_counters)} if self._own_counters else {}
        for own, (group, name) in self.counter_aliases.items():
            if own in self._own_counters:
                counters.setdefault(group, {})[name] = self._own_counters[own]
        add_counters(counters, self.context._counters)
        return counters

    def fraction(self) -> float:
        """Input is read ahead of the work, so only a task that has ended is at 100%."""
        return min(0.99, self.done_bytes / max(1, self.total_bytes))

    def activity(self) -> object:
        """A value that changes whenever the task advances. Another thread reads it."""
        calls = [(call.records_in, call.pairs_out) for _, call in list(self.calls)]
        meters = [meter() for meter in list(self.meters)]
        said = repr(self.context._counters), str(self.context.status)
        return self.launch.attempt, self.done_bytes, self.heartbeats, calls, meters, said

    @contextmanager
    def applying(
        self,
        name: str,
        function: Callable[[Any, Any], Any],
        records: Iterable[tuple[Any, Any]],
        same_key: bool = False,
    ) -> Iterator[kernel.Applied]:
        """Call a user's function on each record, and list the call in `calls` meanwhile.

        After an error the call stays listed, so that the failure can name its record.
        """
        self.calls.append((name, kernel.Applied(function, records, same_key)))
        yield self.calls[-1][1]
        self.calls.pop()
        self.heartbeats += 1
