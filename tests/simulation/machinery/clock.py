"""Virtual time: a queue of events, which jumps from each to the next."""

from heapq import heappop, heappush
from itertools import count


class Event:
    """A call that is planned. It also serves asyncio as a handle."""

    __slots__ = "_when", "arguments", "context", "function", "process"

    def __init__(self, function, arguments, when=0.0, process=None, context=None):
        self.function, self.arguments, self._when = function, arguments, when
        self.process, self.context = process, context

    def cancel(self):
        self.function = self.arguments = None

    def cancelled(self):
        return self.function is None

    def when(self):
        return self._when


class Clock:
    def __init__(self):
        self.now = 0.0
        self.failure = None
        self._events = []
        self._order = count()  # Events of the same moment run in the order they were planned.

    def plan(self, event):
        heappush(self._events, (event._when, next(self._order), event))
        return event

    def after(self, delay_s, function, *arguments):
        """Plan a call that belongs to no process, so that no fault can stop it."""
        return self.plan(Event(function, arguments, self.now + delay_s))

    def forget_plans(self):
        self._events.clear()

    def fail(self, error):
        """Make `run` raise. An exception alone could be caught by the code under test."""
        self.failure = self.failure or error

    def run(self, limit_s, until=lambda: False):
        """Run for `limit_s`, or until the condition holds. Returns whether it does."""
        events, end = self._events, self.now + limit_s
        while not until():
            if not events or events[0][0] > end:
                self.now = end
                return False
            when, _, event = heappop(events)
            if event.function is None:
                continue
            if when > self.now:
                self.now = when
            if event.process:
                event.process.take_turn(event)
            else:
                event.function(*event.arguments)
            if self.failure:
                raise self.failure
        return True
