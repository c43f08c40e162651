"""Checkpoints: going on where a job stopped, starting afresh, and input that is lost."""

import os

import pytest

import asyncmr
from asyncmr import Continuous
from support.continuous import Amounts, Totals, caught_up, feed, pairs_in, time_of, values_in
from support.waiting import until


def test_the_next_job_of_a_name_goes_on_with_new_code(client, follow, topic, table, name):
    class Doubled(Totals):
        def map(self, _, event):
            yield event[0], 2 * event[2]

    job = follow(Totals, topic, table)
    feed(job, topic, ["a", 0, 1])
    with pytest.raises(asyncmr.Conflict, match=f"is running as job {job.id}"):
        follow(Totals, topic, table)
    assert job.cancel().state == "cancelled"
    topic.append([["a", 0, 10]])

    status = caught_up(again := follow(Doubled, topic, table))
    assert values_in(table) == {"a": 21} and status.counters["job"]["map_input_records"] == 1
    found = client.checkpoint(name)
    assert (found.job, found.is_running, found.offsets, found.batches) == (
        again.id,
        True,
        {0: 2},
        2,
    )
    assert name in [each.name for each in client.checkpoints()]


def test_a_changed_job_conflicts_until_it_is_reset(follow, new_topic, new_table):
    class Counts(Amounts):
        reduce = asyncmr.aggregate.count

    topic, table, minutes = new_topic(), new_table(), {"time": time_of, "window": 60}
    topic.append([["a", 0, 5], ["a", 60, 5]])
    follow(Totals, topic, table, **minutes, follow=False).wait()

    for arguments, keywords, what in [
        ((Totals, new_topic(), table), minutes, "input"),
        ((Totals, topic, new_table()), minutes, "output"),
        ((Counts, topic, table), minutes, "aggregate sum, and this job has count"),
        ((Totals, topic, table), minutes | {"window": 30}, "window 60"),
        ((Totals, topic, table), {}, "kind windows"),
        ((Totals, topic, table), minutes | {"reducers": 9}, "reducers"),
    ]:
        with pytest.raises(asyncmr.Conflict, match=f"has the {what}"):
            follow(*arguments, **keywords)
    follow(Counts, topic, table, reset=True, overwrite=True, follow=False).wait()
    assert values_in(table) == {"a": 2}


def test_a_checkpoint_is_deleted_only_once_its_job_has_ended(
    client, follow, topic, new_topic, name
):
    job = follow(Amounts, topic, out := new_topic())
    feed(job, topic, ["a", 0, 1])
    with pytest.raises(asyncmr.Conflict, match="cancel that first"):
        client.delete_checkpoint(name)

    job.cancel()
    client.delete_checkpoint(name)
    with pytest.raises(asyncmr.NotFound):
        client.checkpoint(name)
    follow(Amounts, topic, out, follow=False).wait()
    assert pairs_in(out) == [("a", 1), ("a", 1)]


@pytest.mark.parametrize(("start", "total"), [("earliest", 7), ("latest", 4), ({0: 1}, 6)])
def test_start_is_settled_when_the_job_is_submitted(follow, topic, table, start, total):
    topic.append([["a", 0, 1], ["a", 0, 2]])
    follow(Totals, topic, table, start=start).cancel()
    topic.append([["a", 0, 4]])

    follow(Totals, topic, table, start="latest", follow=False).wait()
    assert values_in(table) == {"a": total}


def test_a_start_that_the_topic_does_not_have_is_refused_before_any_harm(follow, topic, table):
    table.put("a", {"value": 1})
    with pytest.raises(asyncmr.JobFailed, match="offsets from 0 up to 0, and not 5"):
        follow(Totals, topic, table, start={0: 5}, overwrite=True).wait(30)
    with pytest.raises(asyncmr.JobFailed, match="would be read again"):
        follow(Totals, topic, topic, overwrite=True).wait(30)

    assert values_in(table) == {"a": 1}


def test_a_flush_closes_open_windows_for_good(client, topic, name):
    job = Continuous(Totals, name=name, time=time_of, window=10, lateness=100, follow=False)
    topic.append([["a", 1, 1], ["a", 12, 2]])

    assert [list(client.run(job, f"topic://{topic.name}")) for _ in range(2)] == [[], []]
    flushed = client.run(job, f"topic://{topic.name}", flush=True)
    assert (dict(flushed), flushed.status.watermark) == ({("a", 0): 1, ("a", 10): 2}, 20)

    topic.append([["a", 13, 4], ["a", 20, 8]])
    last = client.run(job, f"topic://{topic.name}", flush=True)
    assert dict(last) == {("a", 20): 8} and [r["record"] for r in last.rejects] == ["['a', 13, 4]"]


def test_retention_that_passes_an_unread_offset_is_an_error(follow, new_topic, table):
    topic = new_topic(retention_size="4KiB")
    follow(Totals, topic, table).cancel()
    until(lambda: topic.append([["a" * 2000, 0, 1]]) and topic.info().start_offsets != [0])

    with pytest.raises(asyncmr.JobFailed, match=r"input is lost.*retention has passed"):
        follow(Totals, topic, table).wait(30)
    assert values_in(table) == {}


def test_a_topic_that_is_made_anew_is_an_error(client, follow, topic, table):
    job = follow(Totals, topic, table)
    feed(job, topic, ["a", 0, 1])
    client.drop_topic(topic.name)
    client.create_topic(topic.name).append([["a", 0, 1]] * 3)

    with pytest.raises(asyncmr.JobFailed, match="input is lost"):
        job.wait(30)
    with pytest.raises(asyncmr.Conflict, match="made anew"):
        follow(Totals, topic, table)
    assert values_in(table) == {"a": 1}


def test_its_output_cannot_be_overwritten_and_must_not_be_dropped(
    client, follow, topic, table, home
):
    job = follow(Totals, topic, table)
    client.write(f"{home}/words", "w")
    with pytest.raises(asyncmr.Conflict, match="while the continuous job"):
        client.run("wordcount", home, f"table://{table.name}", overwrite=True)

    client.run("wordcount", home, f"table://{table.name}")
    feed(job, topic, ["a", 0, 1])
    assert values_in(table) == {"a": 1, "w": 1}

    client.drop_table(table.name)
    topic.append([["a", 0, 1]])
    with pytest.raises(asyncmr.JobFailed, match="removed or replaced"):
        job.wait(30)
    client.restore_table(table.name)
    follow(Totals, topic, table, follow=False).wait()
    assert values_in(table) == {"a": 2, "w": 1}


def test_a_batch_whose_code_fails_leaves_nothing_and_is_run_again(follow, topic, new_topic):
    class Fragile(Amounts):
        max_attempts = 2

        def reduce(self, key, amounts):
            state = self.context.state
            state["total"] = state.get("total", 0) + sum(amounts)
            yield key, state["total"]
            assert key != "z" or self.params["is_mended"]

        params = {"is_mended": False}

    job = follow(Fragile, topic, out := new_topic(), stateful=True, reducers=1)
    feed(job, topic, ["a", 0, 1])
    topic.append([["a", 0, 2], ["z", 0, 4]])
    with pytest.raises(asyncmr.JobFailed, match="in reduce, at key 'z'"):
        job.wait(30)

    caught_up(follow(Fragile, topic, out, stateful=True, params={"is_mended": True}))
    assert pairs_in(out) == [("a", 1), ("a", 3), ("z", 4)]


@pytest.mark.slow
def test_large_state_is_stored_in_snapshots_that_share_their_files(
    client, follow, topic, table, name
):
    class Hoard(Amounts):
        def reduce(self, key, amounts):
            state = self.context.state
            state["noise"] = state.get("noise") or os.urandom(20_000)
            state["total"] = state.get("total", 0) + sum(amounts)
            yield key, state["total"]

    sizes = []
    for first in 0, 1000, 2000:
        topic.append([[key, 0, 1] for key in [0, *range(first + 1, first + 1000)]])
        status = follow(Hoard, topic, table, stateful=True, reducers=1, follow=False).wait()
        sizes.append(status.counters["job"]["state_bytes"])

    assert client.checkpoint(name).state_size > 59e6 and max(sizes) < 21e6
    assert values_in(table) == dict.fromkeys({*range(3000)} - {1000, 2000}, 1) | {0: 3}
