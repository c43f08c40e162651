"""Appending and reading with the SDK."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import msgpack
import numpy as np
import pandas as pd
import pytest
from stored.make_table_fixture import VALUES

import asyncmr
from asyncmr.base import limits
from support.cluster import TOKEN
from support.waiting import until


def values(topic, **where):
    return [record.value for record in topic.read(**where)]


def test_records_come_back_as_they_were_with_consecutive_offsets(topic):
    first, second = topic.append(VALUES, key=(1, "a")), topic.append(range(2500))
    found = list(topic.read())

    assert (first.offset, second.offset, second.count) == (0, len(VALUES), 2500)
    assert repr([record.value for record in found]) == repr([*VALUES, *range(2500)])
    assert [record.offset for record in found] == list(range(len(found)))
    assert [record.key for record in found] == [(1, "a")] * len(VALUES) + [None] * 2500
    assert values(topic, offset=len(VALUES) + 1500) == list(range(1500, 2500))
    assert values(topic, offset=len(found)) == values(topic, offset="latest") == []


def test_a_key_keeps_its_partition_and_other_appends_take_turns(new_topic):
    topic = new_topic(partitions=4)

    assert sorted(topic.append([0]).partition for _ in range(4)) == [0, 1, 2, 3]
    assert len({topic.append([0], key=key).partition for key in (1, 1.0, np.int8(1))}) == 1
    assert len({topic.append([0], key=key).partition for key in range(40)}) == 4
    assert topic.info().end_offsets == [len(values(topic, partition=n)) for n in range(4)]


def test_numpy_and_pandas_values_are_stored_as_what_they_stand_for(topic):
    topic.append(np.arange(2))
    topic.append(pd.Series([1.5]))
    topic.append(pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}))

    assert repr(values(topic)) == repr([0, 1, 1.5, {"a": 1, "b": "x"}, {"a": 2, "b": "y"}])


@pytest.mark.parametrize(
    ("given", "key", "complaint"),
    [
        ("line", None, "a list of values"),
        ({"a": 1}, None, "a list of values"),
        ([1] * 2000 + [object()], None, "object"),
        ([1], {"a": 1}, "dict"),
        ([1], "k" * (limits.RECORD_KEY_BYTES + 1), "past the limit"),
        (iter(lambda: bytes(10_000), None), None, "past the limit"),
        ([msgpack.ExtType(42, b"")], None, "ExtType cannot be stored"),
        ([{"at": (msgpack.Timestamp(1),)}], None, "Timestamp cannot be stored"),
    ],
    ids=range(8),
)
def test_a_bad_append_stores_nothing(topic, given, key, complaint):
    with pytest.raises(asyncmr.InvalidRequest, match=complaint):
        topic.append(given, key=key)
    assert topic.info().end_offsets == [0]


@pytest.mark.parametrize(
    ("where", "complaint"),
    [
        ({"offset": 2}, "ends at offset 1"),
        ({"offset": 2, "follow": True}, "ends at offset 1"),
        ({"offset": -1}, "offset is a number"),
        ({"offset": "last"}, "offset is a number"),
        ({"partition": 1}, "partitions 0 to 0"),
    ],
)
def test_a_place_that_does_not_exist_is_an_error(topic, where, complaint):
    topic.append([1])
    with pytest.raises(asyncmr.InvalidRequest, match=complaint):
        values(topic, **where)


@pytest.mark.parametrize("settings", [{"partitions": 0}, {"retention": 0}, {"retention_size": 1}])
def test_bad_settings_are_refused(new_topic, settings):
    with pytest.raises(asyncmr.InvalidRequest, match=next(iter(settings))):
        new_topic(**settings)


def test_a_follower_gets_concurrent_appends_whole_and_once(new_topic):
    topic = new_topic(partitions=3)
    with ThreadPoolExecutor(5) as pool:
        following = pool.submit(lambda: list(islice(topic.read(follow=True), 300)))
        done = list(pool.map(lambda n: topic.append([(n, 0), (n, 1), (n, 2)]), range(100)))

    assert {(r.partition, r.offset): r.value for r in following.result()} == {
        (at.partition, at.offset + index): (n, index)
        for n, at in enumerate(done)
        for index in range(3)
    }


def test_a_reading_ends_where_the_topic_ended_when_it_began(new_topic):
    topic = new_topic(partitions=2)
    topic.append([1]), topic.append([2])

    assert sorted(topic.append([9]) and record.value for record in topic.read()) == [1, 2]


def test_a_reading_begins_at_its_call(topic):
    topic.append(["before"])
    following, present = topic.read(offset="latest", follow=True), topic.read()
    topic.append(["after"])

    assert [record.value for record in present] == ["before"]
    assert next(following).value == "after"


def test_records_that_expire_before_their_partitions_turn_are_not_skipped(new_topic):
    topic = new_topic(partitions=4, retention_size="4KiB")
    last = next(key for key in range(99) if topic.append([1], key=key).partition == 3)
    reading = topic.read()
    until(lambda: topic.append(["x" * 2000], key=last) and topic.info().start_offsets[3])

    with pytest.raises(asyncmr.NotFound, match=r"offset 0 of partition 3 .* past its retention"):
        list(reading)


def test_large_records_are_read_back_from_the_history(topic):
    large = [bytes([n]) * 3_000_000 for n in range(8)]
    for value in large:
        topic.append([value])

    assert values(topic) == large


def test_old_records_expire_and_a_reader_of_them_is_told(new_topic):
    topic = new_topic(retention=0.2)
    topic.append([1, 2])
    until(lambda: topic.info().start_offsets == [2])

    with pytest.raises(asyncmr.NotFound, match="now starts at 2"):
        values(topic, offset=1)
    assert values(topic) == []
    assert topic.append([3]).offset == 2


def test_a_partition_keeps_about_its_retention_size(new_topic):
    topic = new_topic(retention_size="100kB")
    for number in range(100):
        topic.append([[number, "x" * 5000]])
    until(lambda: 70 <= topic.info().start_offsets[0] <= 81)

    assert [number for number, _ in values(topic, offset=81)] == list(range(81, 100))


def test_a_topic_is_dropped_and_restored_and_a_follower_notices(client, topic):
    topic.append([1])
    following = topic.read(follow=True)
    assert next(following).value == 1
    with pytest.raises(asyncmr.AlreadyExists):
        client.create_topic(topic.name)
    client.drop_topic(topic.name)

    assert topic.name not in [found.name for found in client.topics()]
    client.create_topic(topic.name).append([7, 8])
    with pytest.raises((asyncmr.NotFound, asyncmr.Conflict)):
        next(following)
    assert values(client.restore_topic(topic.name)) == [1]


def test_a_topic_and_a_table_may_share_a_name(client, name):
    client.create_table(name).put("k", {"n": 1})
    with pytest.raises(asyncmr.NotFound, match="topic"):
        client.topic(name).append([1])
    client.create_topic(name)
    client.drop_topic(name)

    assert client.table(name).get("k") == {"n": 1}


def test_the_asynchronous_client_appends_and_follows(cluster, topic):
    async def use():
        async with asyncmr.AsyncClient(cluster.url, TOKEN) as client:
            handle = client.topic(topic.name)
            waiting = asyncio.ensure_future(anext(handle.read(follow=True)))
            await handle.append(["late"])
            return (await waiting).value

    assert asyncio.run(use()) == "late"
