"""Reads a Kafka topic. The offsets are kept in the job's checkpoint, so no group is joined."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from asyncmr.base import errors, paths
from asyncmr.continuous.messages import Bounds
from asyncmr.formats import Binary, Format, JsonLines
from asyncmr.formats.base import Pair
from asyncmr.wire.tasks import OffsetRange
from asyncmr.worker.runner.steps.rejects import Rejects
from asyncmr.worker.runner.task import Task

_URL = re.compile(r"kafka://([^/@]+:\d+)/([A-Za-z0-9._-]{1,249})")
_PATIENCE_S = 10
_MESSAGES_AT_ONCE = 1000


def _library() -> Any:
    try:
        import confluent_kafka
    except ImportError:
        raise errors.InvalidRequest(
            "a kafka:// input needs `pip install asyncmr[kafka]` on every worker"
        ) from None
    return confluent_kafka


def _own_settings() -> dict[str, str]:
    """Credentials stay on the workers, in a file of librdkafka's `name=value` properties."""
    path = os.environ.get("ASYNCMR_KAFKA_PROPERTIES")
    lines = map(str.strip, Path(path).read_text().splitlines() if path else [])
    pairs = (line.partition("=") for line in lines if line and not line.startswith("#"))
    return {name.strip(): value.strip() for name, _, value in pairs}


@cache
def _connected(url: str) -> tuple[Any, str]:
    """Return a consumer that lasts as long as the runner, and the topic's name."""
    if not (found := _URL.fullmatch(url)):
        raise errors.InvalidRequest(f"write kafka://HOST:PORT/TOPIC, not {url}")
    defaults = {"group.id": "asyncmr", "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
    required = {
        "bootstrap.servers": found[1],
        "enable.auto.commit": False,
        "enable.metrics.push": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
    }
    try:
        return _library().Consumer(defaults | _own_settings() | required), found[2]
    except _library().KafkaException as error:
        raise errors.InvalidRequest(f"cannot use {url}: {error.args[0].str()}") from None


@contextmanager
def _explained(url: str) -> Iterator[None]:
    library = _library()
    try:
        yield
    except library.KafkaException as error:
        failure, codes = error.args[0], library.KafkaError
        if failure.code() in (codes.UNKNOWN_TOPIC_OR_PART, codes._UNKNOWN_TOPIC):
            raise errors.NotFound(f"there is no topic {url}") from None
        if failure.code() in (codes._AUTO_OFFSET_RESET, codes.OFFSET_OUT_OF_RANGE):
            raise errors.BadInput(f"input is lost: {url}: {failure.str()}") from None
        raise errors.Unavailable(f"{url}: {failure.str()}") from None


def bounds_of(url: str) -> Bounds:
    consumer, name = _connected(url)
    library = _library()
    with _explained(url):
        topic = consumer.list_topics(name, _PATIENCE_S).topics[name]
        if topic.error:
            raise library.KafkaException(topic.error)
        bounds = {}
        for number in sorted(topic.partitions):
            partition = library.TopicPartition(name, number)
            if not (found := consumer.get_watermark_offsets(partition, _PATIENCE_S)):
                raise errors.Unavailable(f"{url}: partition {number} does not answer")
            bounds[number] = found
    return bounds


def records(
    task: Task, url: str, wanted: OffsetRange, format_: Format, rejects: Rejects | None
) -> Iterator[Pair]:
    """Keys are text, and values are what the format makes of them. Binary leaves both as bytes."""
    encoding = task.settings.encoding
    as_key: Callable[[bytes], Any] = (
        bytes if type(format_) is Binary else lambda b: b.decode(encoding)
    )
    as_value = msgspec.json.Decoder().decode if type(format_) is JsonLines else as_key
    message: Any = None
    task.record_position = lambda: (wanted.partition, message.offset())
    for message in _messages(task, url, wanted):
        key, value = message.key(), message.value()
        try:
            pair = None if key is None else as_key(key), None if value is None else as_value(value)
        except ValueError as error:
            place = f"{message.offset()} of partition {wanted.partition}"
            if not rejects:
                why = f"{paths.display(url)}: {error}\nat offset {place}, record {value!r:.400}"
                raise errors.BadInput(why) from None
            rejects.add(paths.display(url), message.offset(), str(error), value)
            continue
        yield pair


def _messages(task: Task, url: str, wanted: OffsetRange) -> Iterator[Any]:
    """Offsets may have gaps, where a transaction ended or a record was compacted away."""
    consumer, name = _connected(url)
    library, offset = _library(), wanted.start
    with _explained(url):
        consumer.assign([library.TopicPartition(name, wanted.partition, offset)])
        try:
            while offset < wanted.stop:
                if (first := consumer.poll(_PATIENCE_S)) is None:
                    raise errors.Unavailable(f"{url} sent nothing for {_PATIENCE_S} s")
                for message in first, *consumer.consume(_MESSAGES_AT_ONCE, 0):
                    error = message.error()
                    if error and error.code() != library.KafkaError._PARTITION_EOF:
                        raise library.KafkaException(error)
                    if message.offset() >= wanted.stop:
                        return
                    if error:
                        raise errors.Unavailable(f"{url} now ends before offset {wanted.stop}")
                    task.done_bytes += message.offset() + 1 - offset
                    offset = message.offset() + 1
                    yield message
        finally:
            consumer.unassign()
