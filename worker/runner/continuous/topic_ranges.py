"""Reads a range of a topic's offsets. The runner's worker fetches them from their owner."""

from collections.abc import Iterator
from itertools import chain, islice
from operator import itemgetter, length_hint
from urllib.parse import urlencode

from msgspec.msgpack import Decoder

from asyncmr.formats.base import Pair
from asyncmr.topics.batches import Batch
from asyncmr.topics.messages import Page
from asyncmr.wire.tasks import OffsetRange
from asyncmr.worker.runner import worker_requests
from asyncmr.worker.runner.task import Task

_PAGE = Decoder(Page)


def records(task: Task, topic_id: str, wanted: OffsetRange) -> Iterator[Pair]:
    def pages() -> Iterator[Iterator[Pair]]:
        offset = wanted.start
        while offset < wanted.stop:
            page = _fetch(task, topic_id, wanted.partition, offset, wanted.stop - offset)
            pairs = chain.from_iterable(map(Batch.pairs, page.batches))
            yield islice(pairs, page.skipped, page.skipped + page.count)
            offset += page.count
            task.done_bytes += page.count
            task.count("input_bytes", sum(batch.size for batch in page.batches))

    offsets = iter(range(wanted.start, wanted.stop))
    task.record_position = lambda: (wanted.partition, wanted.stop - length_hint(offsets) - 1)
    return map(itemgetter(0), zip(chain.from_iterable(pages()), offsets, strict=True))


def _fetch(task: Task, topic_id: str, partition: int, offset: int, limit: int) -> Page:
    query = urlencode({"topic": topic_id, "partition": partition, "offset": offset, "limit": limit})
    url = worker_requests.own_route(task.assignment, f"records?{query}")
    with worker_requests.request(task.assignment, "GET", url, timeout_s=None) as response:
        return _PAGE.decode(response.read())
