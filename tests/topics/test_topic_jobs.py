"""Jobs that read and write topics."""

import pytest

import asyncmr
from support.gates import wait_at


class Copy(asyncmr.Job):
    def map(self, key, value):
        yield key, value


class Total(Copy):
    reduce = asyncmr.aggregate.sum


def pairs(topic):
    return [(record.key, record.value) for record in topic.read()]


def test_a_job_reads_a_topic_and_appends_to_it_between_other_appends(client, new_topic):
    topic = new_topic(partitions=3)
    homes = {key: topic.append(range(100), key=key).partition for key in "abcde"}
    url = f"topic://{topic.name}"
    result = client.run(Total, url, url)
    topic.append([-1], key="a")

    assert result.counters["job"]["records_appended"] == 5
    assert all(record.partition == homes[record.key] for record in topic.read())
    assert [value for key, value in pairs(topic) if key == "a"] == [*range(100), 4950, -1]
    assert dict(client.run(Total, url)) == dict.fromkeys("bcde", 9900) | {"a": 9899}


def test_a_topics_name_does_not_choose_a_codec(client, name):
    client.create_topic(f"{name}.gz").append([1, 2], key="k")

    assert dict(client.run(Total, f"topic://{name}.gz")) == {"k": 3}


def test_a_missing_topic_is_made_and_overwrite_replaces_it(client, home, name):
    client.write(f"{home}/in", "a b a")
    for overwrite, times in (False, 1), (False, 2), (True, 1):
        client.run("wordcount", home, f"topic://{name}", overwrite=overwrite)
        assert sorted(pairs(client.topic(name))) == sorted([("a", 2), ("b", 1)] * times)
    assert len(pairs(client.restore_topic(name))) == 4


def test_a_value_that_is_changed_after_its_yield_is_stored_as_it_was(client, home, topic):
    class Growing(asyncmr.Job):
        def map(self, offset, line):
            seen = []
            for word in line.split():
                seen.append(word)
                yield None, seen

    client.write(f"{home}/in", "a b")
    client.run(Growing, home, f"topic://{topic.name}")

    assert pairs(topic) == [(None, ["a"]), (None, ["a", "b"])]


def test_a_job_that_fails_appends_nothing(client, home, topic):
    class Unstorable(asyncmr.Job):
        def map(self, offset, line):
            yield line, object() if line == "b" else 1

    client.write(f"{home}/in", "a\nb\n")
    with pytest.raises(asyncmr.JobFailed, match="object"):
        client.run(Unstorable, home, f"topic://{topic.name}", split_size=2, max_attempts=1)
    assert pairs(topic) == []


def test_a_job_reads_what_was_there_at_its_submission(client, home, topic, gate):
    port = gate.port

    class Held(Total):
        def setup(self):
            wait_at(port, self)

    topic.append([1, 2], key="k")
    job = client.submit(Held, f"topic://{topic.name}", f"{home}/out")
    topic.append([4], key="k")
    client.drop_topic(topic.name)
    gate.open()
    job.wait()

    assert client.read(f"{home}/out/part-00000") == b"k\t3\n"


def test_a_job_fails_if_its_output_gets_other_partitions_meanwhile(client, home, topic, gate):
    port = gate.port

    class Held(Copy):
        def setup(self):
            wait_at(port, self)

    client.write(f"{home}/in", "a")
    job = client.submit(Held, home, f"topic://{topic.name}")
    client.drop_topic(topic.name)
    client.create_topic(topic.name, partitions=2)
    gate.open()

    with pytest.raises(asyncmr.JobFailed, match="has 2 partitions"):
        job.wait()


def test_an_empty_topic_gives_no_pairs_and_a_missing_one_an_error(client, topic, name):
    assert list(client.run(Total, f"topic://{topic.name}")) == []
    with pytest.raises(asyncmr.NotFound, match=name):
        client.run(Total, f"topic://{name}")


def test_a_command_appends_its_lines(client, home, topic):
    client.write(f"{home}/in", "a\tb\n")
    client.run(asyncmr.StreamingJob(mapper="cat", reducer="cat"), home, f"topic://{topic.name}")

    assert pairs(topic) == [("a", "b")]
