"""The watermark, and records that are late or have a bad time."""

import json
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import asyncmr
from support.continuous import Lists, Totals, feed, key_of_partition, pairs_in, time_of, values_in
from support.waiting import until

TENS = {"time": time_of, "window": 10}


def rejects_of(client, status):
    return list(map(json.loads, client.read(status.rejects).splitlines()))


def test_the_slowest_partition_holds_the_watermark_and_is_named(follow, new_topic, table):
    topic = new_topic(partitions=2)
    first, second = (key_of_partition(topic, partition) for partition in (0, 1))
    job = follow(Totals, topic, table, **TENS)

    status = feed(job, topic, ["a", 1, 1], ["a", 100, 1], key=first)
    assert status.watermark is None and values_in(table) == {}
    assert status.watermark_held_by.startswith("partition 1, which has had no record")

    assert feed(job, topic, ["a", 2, 2], ["a", 15, 1], key=second).watermark == 15
    assert values_in(table) == {("a", 0): 3}
    status = feed(job, topic, ["a", 12, 1], key=second)
    assert (status.watermark, status.counters["job"]["late_records"]) == (15, 0)


def test_the_worked_example_in_the_docs(follow, new_topic, new_table):
    page = (Path(__file__).parents[2] / "docs/windows.md").read_text()
    batches = re.findall(r"^\| \d \| (\d) \| (\d+) \| .+? \| (\w+) \|", page, re.MULTILINE)
    topic, table = new_topic(partitions=2), new_table()
    job = follow(Lists, topic, table, time=time_of, window=60, lateness=10)

    for partition, at, watermark in batches:
        event, key = ["a", int(at), int(at)], key_of_partition(topic, int(partition))
        status = feed(job, topic, event, key=key)
        assert status.watermark == (None if watermark == "none" else int(watermark))
    assert values_in(table) == {("a", 0): [20, 50, 58]}
    assert status.counters["job"]["late_records"] == 1


def test_a_silent_partition_stops_holding_it_without_any_new_record(follow, new_topic, table):
    topic = new_topic(partitions=2)
    job = follow(Totals, topic, table, **TENS, idle=0.5)
    feed(job, topic, ["a", 1, 1], ["a", 25, 1])

    until(lambda: job.status().watermark == 25)
    assert values_in(table) == {("a", 0): 1}


def test_a_late_record_is_counted_and_kept_and_changes_nothing(client, follow, topic, table):
    job = follow(Totals, topic, table, **TENS)
    feed(job, topic, ["a", 1, 1], ["a", 12, 1])
    status = feed(job, topic, ["a", 9.9, 100], ["a", 10, 2], ["b", 20, 0])

    assert values_in(table) == {("a", 0): 1, ("a", 10): 3}
    assert status.counters["job"]["late_records"] == 1
    [kept] = rejects_of(client, status)
    assert kept["record"] == "['a', 9.9, 100]" and kept["error"].startswith("late")
    assert (kept["partition"], kept["offset"]) == (0, 2)


def test_a_record_that_is_late_for_one_sliding_window_counts_in_the_others(follow, topic, table):
    job = follow(Totals, topic, table, **TENS, slide=5)
    feed(job, topic, ["a", 6, 1], ["b", 10, 0])
    status = feed(job, topic, ["a", 7, 2], ["b", 15, 0])

    assert status.counters["job"]["late_records"] == 1
    assert {at: total for (key, at), total in values_in(table).items() if key == "a"} == {
        0: 1,
        5: 3,
    }


def test_a_record_is_late_only_for_a_session_that_has_closed(follow, topic, new_topic):
    job = follow(Lists, topic, out := new_topic(), time=time_of, gap=10, reducers=1)
    feed(job, topic, ["a", 0, "closed"], ["a", 20, "open"], ["a", 29, "open too"])
    late = ["a", 5, "in the closed one"], ["b", 3, "alone and over"]
    status = feed(job, topic, *late, ["a", 12, "extends the open one"], ["c", 39, 0])

    assert status.counters["job"]["late_records"] == 2
    assert pairs_in(out) == [
        (("a", 0), ["closed"]),
        (("a", 12), ["extends the open one", "open", "open too"]),
    ]


def test_times_may_come_from_numpy_pandas_or_datetime(follow, topic, table):
    def converted(event):
        kinds = np.int64, np.float32, lambda at: pd.Timestamp(at, unit="s", tz="Asia/Tokyo")
        return [*kinds, lambda at: datetime.fromtimestamp(at, UTC)][event[1] % 4](event[1])

    job = follow(Totals, topic, table, time=converted, window=np.timedelta64(10, "s"))
    feed(job, topic, *(["a", at, 1] for at in range(11)))

    assert repr(values_in(table)) == "{('a', 0): 10}"


BAD_TIMES = ["noon", None, True, float("nan"), time.time() * 1000, datetime(2020, 1, 1)]


def test_bad_times_are_set_aside_and_do_not_move_the_watermark(client, follow, topic, table):
    job = follow(Totals, topic, table, **TENS, max_bad_records=7)
    status = feed(job, topic, ["a", 5, 1], *(["a", bad, 1] for bad in BAD_TIMES), ["no amount", 99])

    assert (status.watermark, status.counters["job"]["bad_records"]) == (5, 7)
    assert sorted(kept["offset"] for kept in rejects_of(client, status)) == list(range(1, 8))

    topic.append([["a", 6, 1], ["a", "one too many", 1]])
    with pytest.raises(asyncmr.JobFailed, match="more than 7 records were bad within an hour"):
        job.wait(30)
    assert client.checkpoint(status.checkpoint).offsets == {0: 8}


def test_a_machines_error_does_not_make_a_time_bad(follow, topic, table, tmp_path):
    (outage := tmp_path / "outage").touch()

    def time_after_outage(event):
        if outage.exists():
            outage.unlink()
            raise asyncmr.NoSpace("as a write to a table might")
        return event[1]

    job = follow(Totals, topic, table, time=time_after_outage, window=10, max_bad_records=1)
    feed(job, topic, ["a", 5, 1], ["a", 15, 1])

    assert (values_in(table), outage.exists()) == ({("a", 0): 1}, False)


def test_a_bad_time_fails_the_job_by_default_and_names_the_record(follow, topic, table):
    topic.append([["a", time.time() + 4000, 1]])

    with pytest.raises(asyncmr.JobFailed, match=r"(?s)max_ahead.*record \['a', "):
        follow(Totals, topic, table, **TENS).wait(30)


def test_a_pair_from_cleanup_has_no_time(follow, topic, table):
    class Hoarding(Totals):
        def cleanup(self):
            yield "a", 1

    topic.append([["a", 1, 1]])
    with pytest.raises(asyncmr.JobFailed, match="`cleanup` has no time"):
        follow(Hoarding, topic, table, **TENS).wait(30)


def test_a_partition_that_becomes_idle_during_a_batch_is_noticed_after_it(follow, new_topic, table):
    class OutlastsIdle(Totals):
        def map(self, key, value):
            time.sleep(1)
            yield from super().map(key, value)

    (topic := new_topic(partitions=2)).append([["a", 1, 1], ["a", 12, 1]], key="k")
    follow(OutlastsIdle, topic, table, time=time_of, window=10, idle=1.5)

    until(lambda: values_in(table) == {("a", 0): 1}, 15)
