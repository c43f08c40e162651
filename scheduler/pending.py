"""A stage's waiting tasks, indexed so that finding one near a worker takes constant time."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from itertools import islice
from typing import Generic, Protocol, TypeVar


class _HasHosts(Protocol):
    hosts: dict[str, str]  # The workers that hold its input, with their racks.


Task = TypeVar("Task", bound=_HasHosts)
Place = tuple[str, str]
ANYWHERE: Place = ("any", "")
NOWHERE: Place = ("none", "")  # Tasks that have no data to be near.
_LOOK_AHEAD = 32


def on_host(name: str) -> Place:
    return "host", name


def on_rack(name: str) -> Place:
    return "rack", name


def _places(task: _HasHosts) -> list[Place]:
    return [ANYWHERE, NOWHERE, *map(on_host, task.hosts), *map(on_rack, task.hosts.values())]


class PendingTasks(Generic[Task]):
    """An ordered set of waiting tasks, with a queue for each host and rack that has their data."""

    def __init__(self) -> None:
        self._queues: dict[Place, OrderedDict[Task, None]] = defaultdict(OrderedDict)

    def __len__(self) -> int:
        return len(self._queues[ANYWHERE])

    def __contains__(self, task: Task) -> bool:
        return task in self._queues[ANYWHERE]

    def add(self, task: Task, urgent: bool = False) -> None:
        """An urgent task goes first, and does not wait for a worker near its data."""
        for place in _places(task):
            if place != NOWHERE or urgent or not task.hosts:
                queue = self._queues[place]
                queue[task] = None
                queue.move_to_end(task, last=not urgent)

    def discard(self, task: Task) -> None:
        if task in self._queues[ANYWHERE]:
            for place in _places(task):
                self._queues[place].pop(task, None)

    def first(self, place: Place, allowed: Callable[[Task], bool]) -> Task | None:
        return next(filter(allowed, islice(self._queues.get(place, ()), _LOOK_AHEAD)), None)
