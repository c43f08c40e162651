"""Gives each record of a batch its time, and each pair that it yields a key with that time."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any

from asyncmr.base import errors, python_values
from asyncmr.base.errors import InvalidRequest
from asyncmr.continuous.grid import Grid
from asyncmr.formats.base import Pair
from asyncmr.jobs.continuous import Rules
from asyncmr.worker.runner.steps.rejects import Rejects, summary_of
from asyncmr.worker.runner.task import Task

_MOST_S = 1e12  # From the epoch.
_HELD_RECORDS = 65_536
_NO_RECORD: Pair = None, object()


class EventTimes:
    """Steps pass on a record's pairs before they take the next, so its time is the current one."""

    __slots__ = (
        "_latest",
        "_moment",
        "_record",
        "_rules",
        "_task",
        "_time_of",
        "greatest",
        "rejects",
    )

    def __init__(self, task: Task, rules: Rules, time_of: Callable[[Any], Any]) -> None:
        self.greatest: dict[int, float] = {}
        self.rejects = Rejects(task)
        self._task = task
        self._rules = rules
        self._time_of = time_of
        self._latest = _MOST_S if rules.max_ahead is None else time.time() + rules.max_ahead
        self._moment = math.nan
        self._record: Pair = None, None

    def timed(self, partition: int, records: Iterable[Pair]) -> Iterator[Pair]:
        """Pass on the records that have a good time."""
        time_of, earliest, latest = self._time_of, -_MOST_S, self._latest
        task = self._task
        greatest = self.greatest.get(partition, -math.inf)
        for record in records:
            try:
                moment = time_of(record[1])
                kind = type(moment)
                if not ((kind is float or kind is int) and earliest < moment <= latest):
                    moment = self._as_seconds(moment)
            except (MemoryError, *errors.MACHINE_ERRORS):
                raise
            except Exception as error:
                self._reject(record, error)
                continue
            self._moment, self._record, bad_before = moment, record, task.bad_records
            yield record
            if moment > greatest and task.bad_records == bad_before:  # Unless `map` raised on it.
                greatest = moment
        self._moment = math.nan
        if greatest > -math.inf:
            self.greatest[partition] = greatest

    def _as_seconds(self, given: Any) -> float:
        moment = python_values.scalar(given)
        if isinstance(moment, datetime) and moment.tzinfo:
            moment = moment.timestamp()
        if isinstance(moment, bool) or not isinstance(moment, int | float | Decimal):
            raise TypeError(
                f"{given!r:.80} is neither Unix seconds nor a datetime with a time zone"
            )
        if not -_MOST_S < (moment := float(moment)) <= self._latest:
            limit = "" if self._rules.max_ahead is None else ", at most max_ahead past the clock"
            raise ValueError(f"{given!r:.80} is not a time in seconds{limit}")
        return moment

    def _reject(self, record: Pair, error: Exception) -> None:
        path, why = self._task.context.input_path or "", f"time: {summary_of(error)}"
        if not self._task.settings.max_bad_records:
            raise errors.BadInput(
                f"{path}: {why}\nat key {record[0]!r:.80}, record {record[1]!r:.400}\n"
                "max_bad_records lets a job set such records aside"
            )
        self.rejects.add(path, record[0], why, record[1])

    def in_panes(
        self, records: Iterable[Pair], closed_until: float
    ) -> Iterator[tuple[list[Pair], Iterator[list[int]]]]:
        """Yield many records at a time, with the indices of those in each pane.

        While a pane's indices are the latest that were taken, its time is the current one. Late
        records are listed here, since `by_window` cannot tell which record a pair came from.
        """
        rules, found = self._rules, iter(records)
        grid = Grid(rules.window, rules.slide) if rules.window and rules.slide else None

        def each_pane(panes: dict[float, tuple[float, list[int]]]) -> Iterator[list[int]]:
            before = self._moment, self._record
            for self._moment, indices in panes.values():
                self._record = _NO_RECORD
                yield indices
            self._moment, self._record = before

        while True:
            held, panes = list[Pair](), dict[float, tuple[float, list[int]]]()
            for record in islice(found, _HELD_RECORDS):
                pane = grid.pane_of(self._current()) if grid else 0
                if grid and grid.ends(pane)[0] <= closed_until:
                    key, value = self._record
                    self.rejects.add_late(self._task.context.input_path, key, self._moment, value)
                panes.setdefault(pane, (self._moment, []))[1].append(len(held))
                held.append(record)
            if not held:
                return
            yield held, each_pane(panes)

    def by_time(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        for key, value in pairs:
            yield (key, self._current()), value

    def _current(self) -> float:
        if math.isnan(self._moment):
            raise InvalidRequest("a pair from `cleanup` has no time; yield it from `map`")
        return self._moment

    def by_window(
        self, pairs: Iterable[Pair], grid: Grid, closed_until: float, by_pane: bool
    ) -> Iterator[Pair]:
        """Like `by_time`, but set late records aside. With `by_pane`, that replaces the time."""
        low = high = pane = 0.0
        late = None
        for key, value in pairs:
            if not low <= (moment := self._moment) < high:
                pane = grid.pane_of(self._current())
                first_end, last_end = grid.ends(pane)
                low, high = grid.edges(pane) if first_end > closed_until else (0, 0)
                if (
                    first_end <= closed_until
                    and self._record is not late
                    and self._record is not _NO_RECORD
                ):
                    late, path = self._record, self._task.context.input_path
                    self.rejects.add_late(path, late[0], moment, late[1])
                if last_end <= closed_until:
                    continue
            yield (key, pane if by_pane else moment), value
