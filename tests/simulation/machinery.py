"""Simulated time, processes and connections. All chance comes from one seeded generator."""

import heapq
from itertools import count


class Clock:
    def __init__(self):
        self.now = 0.0
        self._events = []
        self._order = count()

    def at(self, moment, action):
        heapq.heappush(self._events, (moment, next(self._order), action))

    def step(self):
        self.now, _, action = heapq.heappop(self._events)
        action()


class Process:
    """What it has planned dies with it."""

    def __init__(self, world, name):
        self.world, self.name = world, name
        self.random, self.clock = world.random, world.clock
        self.is_alive = True

    def at(self, moment, action, *arguments):
        self.clock.at(moment, lambda: self.is_alive and action(*arguments))

    def within(self, most_s, action, *arguments):
        self.at(self.clock.now + self.random.uniform(0, most_s), action, *arguments)

    def every(self, interval_s, action):
        action()
        self.at(self.clock.now + interval_s, self.every, interval_s, action)


class Link:
    """Keeps order, as TCP does, but delays and repeats messages, and loses them when it breaks."""

    def __init__(self, worker, coordinator):
        self.worker, self.coordinator = worker, coordinator
        self.is_open = True
        self._world = worker.world
        self._due = {worker: 0.0, coordinator: 0.0}

    def hold(self, receiver, until):
        self._due[receiver] = max(self._due[receiver], until)

    def send(self, receiver, kind, *content):
        def deliver():
            if self.is_open:
                self._world.note(receiver.name, "gets", kind, *content)
                receiver.receive(self, kind, *content)

        random = self._world.random
        delay_s = random.uniform(0, 2 if random.random() < 0.03 else 0.02)
        self.hold(receiver, self._world.clock.now + delay_s)
        is_repeated = kind not in ("hello", "launch") and random.random() < 0.1
        for _ in range(1 + is_repeated):
            receiver.at(self._due[receiver], deliver)

    def cut(self, unnoticed_s):
        """Each end finds out in its own time."""
        self.is_open = False
        for end in self.worker, self.coordinator:
            end.within(unnoticed_s, end.lose, self)
