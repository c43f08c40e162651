"""The base of the ways in which a batch's values meet a reducer's state."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from asyncmr import kernel
from asyncmr.aggregate import Aggregate
from asyncmr.continuous.messages import Batch
from asyncmr.jobs.continuous import Rules
from asyncmr.worker.runner.continuous.state import State
from asyncmr.worker.runner.task import Task

# What `reduce` is called with: a key and its values. For an aggregate, a key and its state.
Calls = Iterator[tuple[Any, Any]]
WITHDRAWN = object()  # In place of a state: the result that was written earlier no longer holds.


class Reducing(ABC):
    def __init__(
        self, task: Task, state: State, rules: Rules, batch: Batch, aggregate: Aggregate | None
    ) -> None:
        self.last_end = -math.inf  # Of the windows that have been closed.
        self._task = task
        self._state = state
        self._rules = rules
        self._batch = batch
        self._aggregate = aggregate
        self._closing_until = math.inf if batch.is_flush else batch.watermark

    @abstractmethod
    def calls(self, merger: kernel.Merger) -> Calls:
        """Each is asked for only once the pairs of the one before it have been written."""
