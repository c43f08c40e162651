"""Topics that an earlier version stored open whole, in each of their stored forms."""

import pytest
from stored.make_fixture import start_from
from stored.make_table_fixture import VALUES
from stored.make_topic_fixture import KEYS


@pytest.mark.parametrize("version", [1])
def test_stored_topics_open(own, version):
    client = start_from(own, f"topics-{version}.tar.gz")
    topic, keyed = client.topic("records"), client.topic("keyed")

    expected = [(None, value) for value in VALUES]
    expected += [("a", 2), ("bb", 1), ("k", "sealed"), (None, "open")]
    assert repr([(record.key, record.value) for record in topic.read()]) == repr(expected)
    assert topic.append([0]).offset == len(expected)
    homes = {record.key: record.value for record in keyed.read()}
    assert {key: keyed.append([0], key=key).partition for key in KEYS} == homes
    assert [record.value for record in client.restore_topic("dropped").read()] == [1]
    assert client.fsck().healthy
