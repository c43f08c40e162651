"""State that is kept by key alone: running aggregates, and the job's own `context.state`."""

import math
import time
from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from asyncmr import kernel
from asyncmr.worker.runner.continuous.reducing import Calls, Reducing
from asyncmr.worker.runner.continuous.state import KEYS


class RunningAggregates(Reducing):
    def calls(self, merger: kernel.Merger) -> Calls:
        assert self._aggregate
        state, merge = self._state, self._aggregate.merge
        for key, fresh in kernel.Groups(merger):
            place = kernel.encode_key((KEYS, key))
            merged = merge(chain(state.get(place) or (), fresh))
            state.put(place, [merged])
            yield key, merged


class KeyedState(Reducing):
    """`state_ttl` is measured by the records' times if the job has `time`, else by the clock."""

    _last: float  # The time of the current key's last record.

    def calls(self, merger: kernel.Merger) -> Calls:
        state, context, ttl = self._state, self._task.context, self._rules.state_ttl
        has_time, now = self._rules.has_time, time.time()
        for _, key in state.fired(until := self._batch.closed_until if has_time else now):
            own, last, _ = state.get(place := kernel.encode_key((KEYS, key)))
            # The timer may be from an earlier job, which had a shorter `state_ttl`.
            self._keep(place, key, {} if ttl and last + ttl <= until else own, last)
        for key, values in kernel.Groups(merger, secondary=has_time, keyed=has_time):
            place = kernel.encode_key((KEYS, key))
            context.state, self._last, expiry = state.get(place) or ({}, -math.inf, None)
            if expiry is not None:
                state.delete(state.timer(expiry, key))
            if has_time:
                yield from self._calls_between_expiries(key, values)
            else:
                context.state = {} if ttl and self._last + ttl <= now else context.state
                self._last = now
                yield key, values
            if not isinstance(context.state, dict):
                raise TypeError(f"context.state must stay a dict, not {context.state!r:.80}")
            self._keep(place, key, context.state, self._last)
        context.state = None

    def _keep(self, place: bytes, key: Any, own: dict[Any, Any], last: float) -> None:
        state, ttl = self._state, self._rules.state_ttl
        if not own:
            state.delete(place)
            return
        state.put(place, [own, last, expiry := ttl and last + ttl])
        if expiry is not None:
            state.set_timer(state.timer(expiry, key), expiry, key)

    def _calls_between_expiries(self, key: Any, timed: Iterator[Any]) -> Calls:
        """A state that expires within a batch does so too, so batching makes no difference."""
        ttl, expiries = self._rules.state_ttl or math.inf, 0

        def expiries_before(item: tuple[tuple[Any, float], Any]) -> int:
            nonlocal expiries
            expiries += (moment := item[0][1]) >= self._last + ttl
            self._last = max(self._last, moment)
            return expiries

        for count, items in groupby(timed, expiries_before):
            if count:
                self._task.context.state = {}
            yield key, map(itemgetter(1), items)
