"""Tumbling and sliding windows, and what they share with sessions."""

import tempfile
from abc import abstractmethod
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

from asyncmr import kernel
from asyncmr.base import limits, serialization
from asyncmr.continuous.grid import Grid
from asyncmr.worker.runner.continuous.reducing import WITHDRAWN, Calls, Reducing
from asyncmr.worker.runner.continuous.state import KEYS, VALUES

# A key's values in order, each with that key and its time. An aggregate's have a pane in its place.
Timed = Iterator[tuple[tuple[Any, Any], Any]]
Window = tuple[float, float]


class Windowing(Reducing):
    def calls(self, merger: kernel.Merger) -> Calls:
        """Open windows come last, so that under `window_key=False` the latest result stays."""
        context = self._task.context
        with tempfile.SpooledTemporaryFile(limits.MIB, dir=".") as self._open_results:
            for key, timed in kernel.Groups(merger, secondary=True, keyed=True):
                yield from self._add(key, timed)
            for fields in self._state.fired(self._closing_until):
                yield from self._fire(*fields)
            self._open_results.seek(0)
            for context.window, key, state in serialization.unpack_values(self._open_results):
                yield key, state
        context.window = None

    @abstractmethod
    def _add(self, key: Any, timed: Timed) -> Calls:
        """Put a key's new values into its windows."""

    @abstractmethod
    def _fire(self, time: float, key: Any, *content: Any) -> Calls:
        """Close what a timer was set for."""

    def _changed(self, window: Window, key: Any, state: Any) -> bool:
        """Under `partial`, have an open window's result written. Return whether it will be."""
        if is_written := self._rules.partial and window[1] > self._closing_until:
            self._open_results.write(kernel.pack_value([window, key, state]))
            self._keep_latest_last(window, key, [window, key, state])
        return is_written

    def _keep_latest_last(self, window: Window, key: Any, open_result: list[Any] | None) -> None:
        """Without `window_key`, an earlier window's result would replace an open later one's."""
        if self._rules.window_key or not self._rules.partial:
            return
        latest = self._state.get(place := kernel.encode_key((KEYS, key, "latest")))
        if latest and latest[0][1] > window[1]:
            if latest[0][1] > self._closing_until:
                self._open_results.write(kernel.pack_value(latest))
        elif open_result:
            self._state.put(place, open_result)
        elif latest:
            self._state.delete(place)

    def _withdraw(self, window: Window, key: Any) -> Calls:
        self._task.context.window = window
        yield key, WITHDRAWN

    def _close(self, window: Window, key: Any, content: Any, values_at: tuple[Any, ...]) -> Calls:
        """`content` is an aggregate's state, or else the number of values from `values_at` on."""
        self._task.context.window, self.last_end = window, max(self.last_end, window[1])
        self._task.count("windows_closed", 1)
        self._keep_latest_last(window, key, None)
        if self._aggregate:
            yield key, content
        else:
            yield key, (values := self._state.take(values_at, content))
            deque(values, 0)


class FixedWindows(Windowing):
    """A window is a timer at its end."""

    def calls(self, merger: kernel.Merger) -> Calls:
        assert self._rules.window and self._rules.slide
        self._grid = grid = Grid(self._rules.window, self._rules.slide)
        closed_until = self._batch.closed_until
        self._open_windows = lru_cache(64)(
            lambda pane: [window for window in grid.windows(pane) if window[1] > closed_until]
        )
        return super().calls(merger)

    def _add(self, key: Any, timed: Timed) -> Calls:
        (self._merge_states if self._aggregate else self._store_values)(key, timed)
        return iter(())

    def _merge_states(self, key: Any, timed: Timed) -> None:
        assert self._aggregate
        state, fresh = self._state, defaultdict[Window, list[bytes]](list)
        for (_, pane), folded in timed:
            packed = kernel.pack_value(folded)  # Each window gets a copy, which it may change.
            for window in self._open_windows(pane):
                fresh[window].append(packed)
        for (start, end), states in fresh.items():
            timer = state.timer(end, key)
            earlier = (state.get(timer) or [])[3:]
            merged = self._aggregate.merge(chain(earlier, map(kernel.unpack_value, states)))
            state.set_timer(timer, end, key, start, merged)
            self._changed((start, end), key, merged)

    def _store_values(self, key: Any, timed: Timed) -> None:
        state, counts = self._state, dict[Window, int]()
        for (_, moment), value in timed:
            for window in self._open_windows(self._grid.pane_of(moment)):
                if (count := counts.get(window)) is None:
                    count = (state.get(state.timer(window[1], key)) or [0])[-1]
                state.put(kernel.encode_key((VALUES, window[1], key, moment, count)), value)
                counts[window] = count + 1
        for (start, end), count in counts.items():
            state.set_timer(state.timer(end, key), end, key, start, count)

    def _fire(self, time: float, key: Any, *content: Any) -> Calls:
        start, held = content
        return self._close((start, time), key, held, (VALUES, time, key))
