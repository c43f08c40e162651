"""Jobs and helpers for the tests of continuous jobs. An event is [key, time, amount]."""

import asyncmr
from asyncmr.topics.batches import hash_of
from support.waiting import until


def time_of(event):
    return event[1]


class Amounts(asyncmr.Job):
    def map(self, _, event):
        yield event[0], event[2]


class Totals(Amounts):
    reduce = asyncmr.aggregate.sum


class Lists(Amounts):
    def reduce(self, key, amounts):
        yield key, list(amounts)


def caught_up(job):
    """Wait until all that has arrived is committed, and return the status."""

    def status_without_lag():
        status = job.status()
        assert not status.has_ended, status.error
        return status.lag == 0 and status

    return until(status_without_lag, 60)


def feed(job, topic, *events, key=None):
    """Have these events committed as one batch."""
    topic.append(events, key=key)
    return caught_up(job)


def values_in(table):
    return {key: row["value"] for key, row in table.scan()}


def pairs_in(topic):
    return [(record.key, record.value) for record in topic.read()]


def key_of_partition(topic, partition):
    total = topic.info().partitions
    return next(key for key in range(1000) if hash_of(key) % total == partition)
