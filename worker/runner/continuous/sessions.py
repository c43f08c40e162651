"""Sessions: a key's records belong together as long as each is less than `gap` after the last."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import Any

from asyncmr import kernel
from asyncmr.worker.runner.continuous.reducing import Calls
from asyncmr.worker.runner.continuous.state import KEYS, VALUES
from asyncmr.worker.runner.continuous.windows import Timed, Windowing
from asyncmr.worker.runner.steps.rejects import Rejects

_FOLDED_AT_ONCE = 4096
_START = attrgetter("start")


@dataclass(slots=True)
class _Session:
    start: float
    end: float
    count: int = 0
    states: list[Any] = field(default_factory=list)  # Of an aggregate. One, once it is stored.
    written_at: list[float] = field(default_factory=list)  # The starts of its partial results.
    is_changed: bool = False
    unfolded: list[Any] = field(default_factory=list)

    def as_stored(self) -> list[Any]:
        return [self.start, self.end, self.count, self.states, self.written_at]


@dataclass(slots=True)
class _Key:
    floor: float  # An earlier record would join a session that has closed.
    values: int = 0  # Numbers them, so that those of one time keep their order.
    timer: float | None = None
    sessions: list[_Session] = field(default_factory=list)


class Sessions(Windowing):
    """A key has one timer: at the end of its first session, or for when it can be forgotten."""

    def calls(self, merger: kernel.Merger) -> Calls:
        assert self._rules.gap
        self._gap, self._late = self._rules.gap, Rejects(self._task)
        yield from super().calls(merger)
        self._late.save()

    def _load(self, key: Any) -> _Key:
        if not (stored := self._state.get(kernel.encode_key((KEYS, key)))):
            return _Key(self._batch.closed_until - self._gap)
        floor, values, timer, sessions = stored
        self._state.delete(self._state.timer(timer, key))
        return _Key(floor, values, timer, [_Session(*fields) for fields in sessions])

    def _store(self, key: Any, found: _Key) -> None:
        state, place = self._state, kernel.encode_key((KEYS, key))
        timer = found.sessions[0].end if found.sessions else found.floor + self._gap
        if not found.sessions and timer <= self._batch.watermark:
            state.delete(place)  # Whatever is below its floor is late for a new key too.
            return
        state.put(
            place, [found.floor, found.values, timer, [s.as_stored() for s in found.sessions]]
        )
        state.set_timer(state.timer(timer, key), timer, key)

    def _add(self, key: Any, timed: Timed) -> Calls:
        found = self._load(key)
        for (_, moment), value in timed:
            if not (session := self._session_for(found, moment)):
                self._late.add_late(None, key, moment, value)
            elif self._aggregate:
                session.unfolded.append(value)
                if len(session.unfolded) >= _FOLDED_AT_ONCE:
                    self._fold(session)
            else:
                self._state.put(kernel.encode_key((VALUES, key, moment, found.values)), value)
                found.values += 1
        for session in found.sessions if self._aggregate else ():
            if session.is_changed:
                yield from self._settle(key, session)
        self._store(key, found)

    def _session_for(self, found: _Key, moment: float) -> _Session | None:
        """Make, extend or join sessions to hold a time. Return None if it is late."""
        sessions, end = found.sessions, _whole(moment + self._gap)
        low = high = bisect_right(sessions, moment, key=_START)
        low -= low > 0 and moment < sessions[low - 1].end
        high += high < len(sessions) and sessions[high].start < end
        if moment < found.floor or (low == high and end <= self._batch.closed_until):
            return None
        if low == high:
            sessions.insert(low, _Session(_whole(moment), end))
        session = sessions[low]
        if high - low == 2:
            joined = sessions.pop(low + 1)
            self._fold(session)
            session.end, session.count = joined.end, session.count + joined.count
            session.states += joined.states
            session.unfolded = joined.unfolded
            session.written_at += joined.written_at
        session.start, session.end = min(session.start, _whole(moment)), max(session.end, end)
        session.count += 1
        session.is_changed = True
        return session

    def _fold(self, session: _Session) -> None:
        if self._aggregate and session.unfolded:
            folded = self._aggregate.fold(iter(session.unfolded))
            session.states = [self._aggregate.merge(chain(session.states, [folded]))]
            session.unfolded = []

    def _settle(self, key: Any, session: _Session) -> Calls:
        """Give a session one state, and withdraw the results that were written for other starts."""
        self._fold(session)
        for start in session.written_at if self._rules.window_key else ():
            if start != session.start:
                yield from self._withdraw((start, session.end), key)
        is_written = self._changed((session.start, session.end), key, session.states[0])
        session.written_at = [session.start] * is_written

    def _fire(self, time: float, key: Any, *content: Any) -> Calls:
        found = self._load(key)
        closing = bisect_right(found.sessions, self._closing_until, key=attrgetter("end"))
        for session in found.sessions[:closing]:
            held = session.states[0] if self._aggregate else session.count
            window = session.start, session.end
            yield from self._close(window, key, held, (VALUES, key, session.start))
            found.floor = session.end
        del found.sessions[:closing]
        self._store(key, found)


def _whole(time: float) -> float:
    return int(time) if time == math.floor(time) else time
