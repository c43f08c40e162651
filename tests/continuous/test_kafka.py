"""A Kafka topic as the input, on librdkafka's mock broker."""

import json

import confluent_kafka
import pytest

import asyncmr
from support.continuous import Totals, pairs_in, time_of, values_in
from support.waiting import until


class Broker:
    def __init__(self, topic):
        self._producer = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
        [server] = self._producer.list_topics(topic, 10).brokers.values()
        self._topic, self.url = topic, f"kafka://{server.host}:{server.port}/{topic}"

    def send(self, *values, **where):
        for value in values:
            data = json.dumps(value) if isinstance(value, list) else value
            self._producer.produce(self._topic, data, **{"partition": 0} | where)
        assert self._producer.flush(10) == 0


@pytest.fixture
def broker():
    return Broker("events")


def test_offsets_are_kept_in_the_checkpoint(client, follow, broker, table, name):
    broker.send(["a", 1, 1], ["a", 12, 1])
    keywords = {"input_format": "jsonl", "time": time_of, "window": 10, "idle": 0.3}
    job = follow(Totals, broker.url, table, **keywords)
    until(lambda: values_in(table) == {("a", 0): 1})
    broker.send(["a", 13, 2], partition=2)
    until(lambda: client.checkpoint(name).offsets == {0: 2, 1: 0, 2: 1, 3: 0})
    job.cancel()

    broker.send(*(["a", 14, 1] for _ in range(5000)), partition=1)
    follow(Totals, broker.url, table, **keywords, follow=False, flush=True).wait()
    assert values_in(table) == {("a", 0): 1, ("a", 10): 5003}


def test_keys_and_values_are_text_unless_the_format_is_binary(follow, broker, new_topic, name):
    broker.send("é", None, b"\xff", key="k")
    text, binary = new_topic(), new_topic()

    with pytest.raises(asyncmr.JobFailed, match="at offset 2 of partition 0"):
        follow(asyncmr.Job, broker.url, text, follow=False).wait()
    follow(asyncmr.Job, broker.url, text, follow=False, max_bad_records=1).wait()
    follow(asyncmr.Job, broker.url, binary, follow=False, input_format="binary", reset=True).wait()

    assert pairs_in(text) == [("k", "é"), ("k", None)]
    assert pairs_in(binary) == [(b"k", "é".encode()), (b"k", None), (b"k", b"\xff")]


def test_retention_that_passes_an_unread_offset_is_an_error(follow, broker, topic):
    follow(asyncmr.Job, broker.url, topic, follow=False).wait()
    for _ in range(12):  # The mock keeps 5 MB.
        broker.send("x" * 500_000)

    with pytest.raises(asyncmr.JobFailed, match="input is lost"):
        follow(asyncmr.Job, broker.url, topic).wait(30)


def test_a_bad_address_or_format_is_refused(follow, broker):
    with pytest.raises(asyncmr.JobFailed, match="write kafka://HOST:PORT/TOPIC"):
        follow(Totals, "kafka://127.0.0.1/events").wait(30)
    with pytest.raises(asyncmr.JobFailed, match="text, jsonl or binary"):
        follow(Totals, broker.url, input_format="csv").wait(30)
