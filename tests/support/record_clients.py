"""Clients that append to a topic and follow it, and a check of what they were told."""

from collections import defaultdict
from itertools import count

import asyncmr
from asyncmr.wire.api import JobFailed


class RecordHistories:
    def __init__(self, random, text_size):
        self._random, self._text_size = random, text_size
        self._numbers = count()
        self._sent = {}  # Each append's key and values, by its number.
        self._places = {}  # The record at each partition and offset, as some client was told.
        self._loaded = set()  # The numbers of the appends that jobs have committed.
        self._ends = {}  # By partition. No later answer may be lower.

    def _learn(self, partition, offset, key, value):
        told = self._places.setdefault((partition, offset), (key, value))
        assert told == (key, value), f"offset {offset} has two records: {told} and {(key, value)}"
        self._ends[partition] = max(self._ends.get(partition, 0), offset + 1)

    def _new_append(self):
        number, key = next(self._numbers), self._random.choice([None, "a", "b", "c"])
        text = self._random.randbytes(self._text_size // 2).hex()
        values = [[number, index, text] for index in range(self._random.randint(1, 4))]
        self._sent[number] = key, values
        return number, key, values

    async def append(self, topic):
        (_, key, values), ends = self._new_append(), dict(self._ends)
        done = await topic.append(values, key=key)
        assert done.offset >= ends.get(done.partition, 0), f"offset {done.offset} is given again"
        for offset, value in enumerate(values, done.offset):
            self._learn(done.partition, offset, key, value)

    async def load(self, run_job):
        """`run_job(pairs)` has a job append them."""
        appends = [self._new_append() for _ in range(self._random.randint(1, 4))]
        try:
            await run_job([(key, value) for _, key, values in appends for value in values])
        except JobFailed:
            for number, key, _ in appends:
                self._sent[number] = key, []  # So that none of its records may be found.
            raise
        self._loaded.update(number for number, _, _ in appends)

    async def export(self, run_job):
        """`run_job()` returns the records that a job has read."""
        acknowledged = self._loaded | {value[0] for _, value in self._places.values()}
        found = defaultdict(list)
        for _, value in await run_job():
            found[value[0]].append(value)
        for number in sorted(acknowledged | set(found)):
            assert found[number] == self._sent[number][1], f"a job misread append {number}"

    async def describe(self, topic):
        known, ends = dict(self._ends), (await topic.info()).end_offsets
        assert all(ends[at] >= end for at, end in known.items()), "a partition has lost its end"

    async def follow(self, topic, partition):
        """Read from near the end, until a record has arrived that no client had been told of."""
        end, start = self._ends.get(partition, 0), max(0, self._ends.get(partition, 0) - 20)
        try:
            async for record in topic.read(partition=partition, offset=start, follow=True):
                assert record.offset == start, f"a reader got {record.offset} in place of {start}"
                self._learn(partition, record.offset, record.key, record.value)
                if (start := start + 1) > end:
                    return
        except asyncmr.NotFound as error:
            assert "past its retention" in str(error)

    async def check(self, topic):
        """Call this when no append is under way."""
        records = [record async for record in topic.read()]
        info, places, homes = await topic.info(), {}, {}
        for partition, end in enumerate(info.end_offsets):
            offsets = [record.offset for record in records if record.partition == partition]
            start = end - len(offsets) if info.retention_size else 0
            assert offsets == list(range(start, end)), f"partition {partition} has gaps"
            assert start <= info.start_offsets[partition]
            assert end >= self._ends.get(partition, 0), "a partition has lost its end"
        for record in records:
            self._learn(record.partition, record.offset, record.key, record.value)
        for (partition, offset), (key, (number, index, _)) in self._places.items():
            place = places.setdefault(number, (partition, offset - index))
            assert place == (partition, offset - index), f"append {number} was made twice"
            assert key is None or homes.setdefault(key, partition) == partition
        assert self._loaded <= places.keys(), "a job's records are lost"
        for record in records:
            key, values = self._sent[number := record.value[0]]
            last = record.partition, places[number][1] + len(values) - 1
            assert record.key == key and record.value in values, f"{record} was never appended"
            assert self._places.get(last) == (key, values[-1]), f"append {number} is not whole"
