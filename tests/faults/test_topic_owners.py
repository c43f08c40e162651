"""A partition's owner fails, and its offsets go on without a gap or a repeat."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, takewhile

import pytest

from support.tables import disk_bytes
from support.waiting import until

WORKERS = "w1", "w2", "w3"


@contextmanager
def appending(topic):
    """Append from three threads and follow from another. All must agree on every offset."""
    stop, numbers, told = threading.Event(), count(), {}

    def append():
        while not stop.is_set():
            number = next(numbers)
            told[topic.append([number]).offset] = number

    def follow():
        records = takewhile(lambda record: record.value != "end", topic.read(follow=True))
        return [(record.offset, record.value) for record in records]

    def go_on():
        mark = len(told) + 20
        until(lambda: any(future.done() for future in futures) or len(told) > mark)

    with ThreadPoolExecutor(4) as pool:
        followed, *_ = futures = [pool.submit(work) for work in (follow, append, append, append)]
        try:
            go_on()
            yield go_on
            go_on()
        finally:
            stop.set()
            failures = [future.exception() for future in futures[1:]]
            topic.append(["end"])
    assert failures == [None] * 3 and sorted(told) == list(range(next(numbers)))
    assert followed.result() == follow() == sorted(told.items())


def test_the_owner_is_killed_and_its_disk_erased(own):
    topic = own.start().client.create_topic("t")
    with appending(topic) as go_on:
        for _ in range(2):
            own.kill(owner := topic.info().workers[0])
            shutil.rmtree(own.folder / owner)
            go_on()
            own.restart(owner)
            until(lambda: own.client.fsck().healthy)


def test_the_owner_is_frozen_and_wakes_and_the_next_is_drained(own):
    topic = own.start("--worker-timeout", 2, workers=4).client.create_topic("t")
    with appending(topic) as go_on:
        own.freeze(owner := topic.info().workers[0])
        until(lambda: topic.info().workers[0] not in (owner, None))
        own.thaw(owner)
        go_on()
        own.client.drain(owner := topic.info().workers[0])
        own.wait_for("drained", owner)


def test_every_process_is_killed(own):
    topic = own.start().client.create_topic("t")
    with appending(topic):
        own.restart("coordinator", *WORKERS)


def test_a_retry_is_recognized_by_the_next_owner_after_its_log_was_archived(own):
    topic = own.start().client.create_topic("t", retention_size="4KiB")
    request = "POST", "/v1/topics/t/records", b"1", {"Idempotency-Key": "once"}
    first = own.http(*request).json
    until(lambda: topic.append(["x" * 2000]) and topic.info().start_offsets[0])
    own.kill(topic.info().workers[0])

    assert own.http(*request).json == first


@pytest.mark.parametrize("way", ["expire", "drop"])
def test_space_comes_back(own, way):
    topic = own.start().client.create_topic("t", retention=3 if way == "expire" else None)
    topic.append([bytes(5_000_000)])
    assert disk_bytes(own) > 10_000_000
    if way == "drop":
        own.client.drop_topic("t")
        own.client.empty_trash()

    until(lambda: not disk_bytes(own))
