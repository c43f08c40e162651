"""Inputs whose records have offsets in partitions: our own topics, and Kafka's."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from asyncmr.base import errors, paths
from asyncmr.continuous.checkpoints import Checkpoint
from asyncmr.continuous.messages import BOUNDS, Bounds
from asyncmr.continuous.pacing import Pace
from asyncmr.coordinator.continuous.driver import Driver
from asyncmr.coordinator.continuous.sources import Poller, Portion, Source
from asyncmr.topics.access import Cursor, TopicAccess
from asyncmr.wire.tasks import MapWork, OffsetRange

_FRESH_LAG_S = 0.5  # How long a status waits for the owners of partitions.


class _OffsetSource(Source):
    FIRST_SIZE = 1000

    def __init__(self, checkpoint: Checkpoint, driver: Driver) -> None:
        self.offsets = dict(checkpoint.offsets)
        self._input = paths.display(checkpoint.input)
        self._driver = driver
        self._ends: dict[int, int] = {}

    def _note(self, bounds: Bounds) -> None:
        for partition in self.offsets.keys() - bounds.keys():
            raise errors.BadInput(f"input is lost: {self._input} has no partition {partition} now")
        for partition, (start, end) in bounds.items():
            offset = self.offsets.setdefault(partition, 0)  # Kafka's topics can grow.
            where = f"input is lost: partition {partition} of {self._input}"
            if offset < start:
                raise errors.BadInput(
                    f"{where} starts at offset {start}, since its retention has passed the unread "
                    f"offset {offset}. To go on without those records, start afresh with reset"
                )
            if offset > end:
                raise errors.BadInput(f"{where} ends at offset {end}, but {offset} has been read")
        self._ends = {partition: end for partition, (_, end) in bounds.items()}

    def unread(self) -> int:
        return sum(end - self.offsets[partition] for partition, end in self._ends.items())

    async def take(self, pace: Pace) -> Portion:
        """Each partition gives the same share of what it has, so that their times move together."""
        ranges, total = [], max(1, self.unread())
        for partition, end in self._ends.items():
            start = self.offsets[partition]
            share = -(-(end - start) * min(pace.most_size, total) // total)
            self.offsets[partition] += share
            ranges += [OffsetRange(partition, start, start + share)] * (share > 0)
        size = sum(each.stop - each.start for each in ranges)
        is_light = pace.is_light(size)
        tasks = 1 if is_light else self._driver.scheduler.slots()
        works = [MapWork([], ranges=own) for own in _divided(ranges, -(-size // tasks))]
        unread = {p for p, end in self._ends.items() if self.offsets[p] < end}
        return Portion(dict(self.offsets), unread, works, size, is_light)


def _divided(ranges: list[OffsetRange], task_size: int) -> Iterator[list[OffsetRange]]:
    own, room = [], task_size
    for whole in ranges:
        start = whole.start
        while start < whole.stop:
            own.append(OffsetRange(whole.partition, start, stop := min(whole.stop, start + room)))
            start, room = stop, room - (stop - start)
            if not room:
                yield own
                own, room = [], task_size
    if own:
        yield own


class TopicSource(_OffsetSource):
    def __init__(self, checkpoint: Checkpoint, driver: Driver, access: TopicAccess) -> None:
        super().__init__(checkpoint, driver)
        self._topic_id = checkpoint.input_id
        self._access = access

    async def look(self, wait_s: float) -> None:
        try:
            if self._ends:
                cursor = Cursor(self._topic_id, self.offsets)
                if wait_s and not self.unread():
                    await self._access.wait(cursor, wait_s)
            else:
                cursor = await self._access.open(None, 0)
                cursor.topic = self._topic_id
            bounds = await self._access.bounds(cursor)
        except (errors.NotFound, errors.Conflict):
            raise errors.BadInput(
                f"input is lost: {self._input} was dropped or made anew"
            ) from None
        self._note({partition: (each.start, each.end) for partition, each in bounds.items()})

    async def unread_now(self) -> int:
        with suppress(errors.Error, TimeoutError):
            async with asyncio.timeout(_FRESH_LAG_S):
                bounds = await self._access.bounds(Cursor(self._topic_id, self.offsets))
            return sum(max(0, each.end - self.offsets[p]) for p, each in bounds.items())
        return self.unread()


class KafkaSource(_OffsetSource):
    def __init__(self, checkpoint: Checkpoint, driver: Driver) -> None:
        super().__init__(checkpoint, driver)
        self._poller = Poller(driver)

    async def look(self, wait_s: float) -> None:
        if report := await self._poller.poll(wait_s, self.unread() > 0):
            self._note(BOUNDS.decode(report))
