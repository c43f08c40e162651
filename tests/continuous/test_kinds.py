"""What each kind of continuous job writes."""

import numpy as np
import pytest

import asyncmr
from asyncmr import Continuous, Loop, Pipeline, StreamingJob
from support.continuous import (
    Amounts,
    Lists,
    Totals,
    caught_up,
    feed,
    pairs_in,
    time_of,
    values_in,
)
from support.waiting import until


def test_a_map_only_job_appends_the_pairs_of_each_record_in_order(follow, topic, new_topic):
    job = follow(Amounts, topic, out := new_topic())
    feed(job, topic, ["a", 0, 1], ["b", 0, 2])
    status = feed(job, topic, ["a", 0, 3])

    assert pairs_in(out) == [("a", 1), ("b", 2), ("a", 3)]
    assert (status.state, status.counters["job"]["map_input_records"]) == ("running", 3)
    assert status.records_per_second > 0 and status.watermark is status.rejects is None


def test_a_running_aggregate_writes_only_the_keys_that_changed(follow, topic, new_topic):
    job = follow(Totals, topic, out := new_topic(), reducers=1)
    feed(job, topic, ["a", 0, 1], ["b", 0, 2], ["a", 0, 4])
    feed(job, topic, ["b", 0, 8])

    assert pairs_in(out) == [("a", 5), ("b", 2), ("b", 10)]


def test_a_missing_table_is_made_and_its_other_cells_stay(client, follow, topic, name):
    job = follow(Totals, topic, f"table://{name}", cell="total")
    (table := client.table(name)).put("a", {"colour": "red"})
    feed(job, topic, ["a", 0, 1], ["a", 0, np.float32(0.5)])

    assert table.get("a") == {"colour": "red", "total": 1.5}


def test_none_deletes_a_row_and_later_pairs_win(follow, topic, new_table):
    table = new_table(splits=["b", "c"])
    job = follow(Amounts, topic, table)
    feed(job, topic, ["a", 0, 1], ["b", 0, 1], ["c", 0, 1], ["c", 0, None], ["c", 0, 3])
    feed(job, topic, ["b", 0, None])

    assert values_in(table) == {"a": 1, "c": 3}


def test_a_window_is_reduced_once_in_time_order_when_the_watermark_passes(follow, topic, new_topic):
    class Described(Amounts):
        def reduce(self, key, amounts):
            yield key, [list(self.context.window), list(amounts)]

    job = follow(Described, topic, out := new_topic(), time=time_of, window=60, lateness=10)
    feed(job, topic, ["a", 50, "second"], ["a", 69.5, "next"])
    assert feed(job, topic, ["a", 1.5, "first"], ["a", 50, "third"]).watermark == 59.5
    assert pairs_in(out) == []

    assert feed(job, topic, ["b", 70, "other"]).watermark == 60
    assert repr(pairs_in(out)) == repr([(("a", 0), [[0, 60], ["first", "second", "third"]])])


def test_sliding_windows_overlap_and_fractions_are_exact(follow, topic, table):
    job = follow(Totals, topic, table, time=time_of, window=0.3, slide=0.1)
    feed(job, topic, ["a", 0.3, 1], ["a", 0.45, 2], ["b", 9, 0])

    assert values_in(table) == {("a", 0.1): 1, ("a", 0.2): 3, ("a", 0.3): 3, ("a", 0.4): 2}


def test_partial_results_are_replaced_and_the_latest_window_keeps_the_bare_key(
    follow, topic, table
):
    job = follow(Totals, topic, table, time=time_of, window=10, partial=True, window_key=False)
    feed(job, topic, ["a", 1, 1])
    assert values_in(table) == {"a": 1}

    feed(job, topic, ["a", 2, 2], ["a", 11, 100])
    assert values_in(table) == {"a": 100}


@pytest.mark.parametrize("windows", [{"window": 10}, {"gap": 5}])
def test_an_earlier_window_does_not_replace_an_open_later_one(follow, topic, table, windows):
    keywords = {"time": time_of, "lateness": 10, "partial": True, "window_key": False}
    job = follow(Totals, topic, table, **keywords, **windows)
    feed(job, topic, ["a", 5, 1], ["a", 12, 100])

    for event in ["a", 6, 2], ["b", 21, 0], ["b", 99, 0]:
        feed(job, topic, event)
        assert table.get("a") == {"value": 100}


def test_a_record_between_two_sessions_joins_them(follow, topic, new_topic):
    job = follow(Lists, topic, out := new_topic(), time=time_of, gap=10, lateness=100)
    feed(job, topic, ["a", 0, 1], ["a", 15, 3], ["a", 25, 4])
    feed(job, topic, ["a", 8, 2], ["b", 130, 0])

    assert pairs_in(out) == [(("a", 0), [1, 2, 3])]
    feed(job, topic, ["b", 135, 0])
    assert pairs_in(out)[1:] == [(("a", 25), [4])]


def test_the_partial_result_of_a_session_is_withdrawn_when_its_start_moves(follow, topic, table):
    job = follow(Totals, topic, table, time=time_of, gap=10, lateness=100, partial=True)
    feed(job, topic, ["a", 5, 1], ["a", 20, 2])
    assert values_in(table) == {("a", 5): 1, ("a", 20): 2}

    feed(job, topic, ["a", 12, 4], ["a", 0, 8])
    assert values_in(table) == {("a", 0): 15}


class Numbering(Amounts):
    def reduce(self, key, amounts):
        state = self.context.state
        for amount in amounts:
            state["seen"] = state.get("seen", 0) + 1
            yield key, [state["seen"], amount]
            if amount == "forget":
                state.clear()


def test_state_lasts_for_a_key_until_it_is_cleared(follow, topic, new_topic):
    job = follow(Numbering, topic, out := new_topic(), stateful=True, reducers=1)
    for amount in "x", "forget", "y":
        feed(job, topic, ["a", 0, amount], ["b", 0, 0])

    assert [value[0] for _, value in pairs_in(out)] == [1, 1, 2, 2, 1, 3]


def test_state_expires_by_the_records_times_however_they_are_batched(follow, topic, new_topic):
    job = follow(Numbering, topic, out := new_topic(), stateful=True, state_ttl=10, time=time_of)
    feed(job, topic, ["a", 9, 0], ["a", 0, 0], ["a", 19, 0])
    feed(job, topic, ["a", 28, 0])
    feed(job, topic, ["a", 40, 0])

    assert [value[0] for _, value in pairs_in(out)] == [1, 2, 1, 2, 1]


def test_state_expires_by_the_clock_without_time(follow, topic, table):
    job = follow(Numbering, topic, table, stateful=True, state_ttl=0.001)
    feed(job, topic, ["a", 0, 0], ["a", 0, 0])
    assert values_in(table) == {"a": [2, 0]}

    feed(job, topic, ["a", 0, 0])
    assert values_in(table) == {"a": [1, 0]}


def test_a_resumed_job_has_its_own_state_ttl(follow, topic, table):
    for state_ttl, seen in (0.001, 1), (None, 2), (0.001, 1):
        topic.append([["a", 0, 0]])
        follow(Numbering, topic, table, stateful=True, state_ttl=state_ttl, follow=False).wait()
        assert values_in(table) == {"a": [seen, 0]}


class Parse(asyncmr.Job):
    def map(self, _, line):
        if not line.startswith("#"):
            key, time, amount = line.split()
            yield None, [key, float(time), int(amount)]


def test_a_pipelines_pairs_keep_the_time_of_their_record(follow, topic, table):
    def first_number(line):
        return float(line.split()[1])

    job = follow(Pipeline(Parse, Totals), topic, table, time=first_number, window=10)
    feed(job, topic, "a 1 1", "a 2 2", "a 11 4", "# 20 comment")

    assert values_in(table) == {("a", 0): 3, ("a", 10): 4}


def test_a_command_maps_lines_of_a_topic_and_of_files(client, follow, topic, home, name, table):
    job = follow(StreamingJob("grep -v skip || true"), topic, f"{home}/out")
    feed(job, topic, "skip")
    feed(job, topic, "one", "skip this", {"n": 2})
    assert client.read(f"{home}/out") == b'one\n{"n":2}\n'

    class Counts(asyncmr.Job):
        reduce = asyncmr.aggregate.count

    client.write(f"{home}/in/a", "x y\nx\n")
    words = Pipeline(StreamingJob("tr ' ' '\\n'"), Counts)
    caught_up(follow(words, f"{home}/in", table, name=f"{name}-files"))
    assert values_in(table) == {"x": 2, "y": 1}


def test_what_tasks_print_and_count_is_kept_from_batch_to_batch(follow, topic, table):
    class Chatty(Totals):
        def map(self, key, event):
            print("saw", event[0])
            self.increment("own", "events")
            return super().map(key, event)

    job = follow(Chatty, topic, table)
    for key in "abc":
        feed(job, topic, [key, 0, 1])

    assert until(lambda: job.logs().count("saw ") == 3)
    assert job.cancel().counters["own"] == {"events": 3}


class Ordered(Totals):
    ordered = True


class Partitioned(Totals):
    def partition(self, key, count):
        return 0


@pytest.mark.parametrize(
    ("job", "keywords", "complaint"),
    [
        (Lists, {}, "Lists has a plain reduce"),
        (Pipeline(Totals, Amounts), {}, "Totals cannot run continuously, since it reduces"),
        (Loop(Amounts, rounds=2), {}, "is in a Loop"),
        (StreamingJob("cat", "uniq -c"), {}, "has a command as its reducer"),
        (StreamingJob("cat"), {"time": time_of}, "is a command"),
        (Ordered, {}, "`ordered`"),
        (Partitioned, {}, "`partition`"),
        (Amounts, {"time": time_of, "window": 1}, "Amounts has no reduce"),
        (Lists, {"time": time_of, "window": 1, "partial": True}, "needs a declared aggregate"),
        (Totals, {"stateful": True}, "needs a plain reduce"),
        (Totals, {"flush": True}, "needs follow=False"),
        (Continuous(Totals, name="inner"), {}, "around a whole job"),
    ],
)
def test_what_cannot_run_continuously_is_refused_by_name(follow, topic, job, keywords, complaint):
    with pytest.raises(asyncmr.JobFailed, match=complaint) as failed:
        follow(job, topic, **keywords).wait(30)

    assert failed.value.status.error.code == "invalid"


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"name": "a b"}, "cannot name"),
        ({"window": 60}, "need `time`"),
        ({"time": "t"}, "is a function"),
        ({"time": time_of, "window": 0}, "window"),
        ({"time": time_of, "window": "60"}, "window"),
        ({"time": time_of, "window": 1, "gap": 1}, "not both"),
        ({"time": time_of, "window": 1, "slide": 2}, "would skip"),
        ({"time": time_of, "window": 86400, "slide": 1}, "at most 10,000"),
        ({"state_ttl": 5}, "needs stateful"),
        ({"start": "soon"}, "start"),
        ({"windwo": 5}, "unknown option"),
    ],
)
def test_bad_arguments_are_refused_at_once(keywords, complaint):
    with pytest.raises(asyncmr.InvalidRequest, match=complaint):
        Continuous(Totals, **{"name": "n"} | keywords)


def test_other_engines_and_ordinary_jobs_refuse_what_is_continuous(client, home):
    with pytest.raises(asyncmr.Error, match="runs only on a cluster"):
        asyncmr.testing.run(Continuous(Totals, name="n"), [["a", 0, 1]])
    with pytest.raises(asyncmr.JobFailed, match=r"follow needs an asyncmr\.Continuous"):
        client.run(Totals, home, follow=False)
    with pytest.raises(asyncmr.JobFailed, match=r"only by an asyncmr\.Continuous"):
        client.run(Totals, "kafka://127.0.0.1:1/t")
