"""Pipelines, loops, order, subdirectories, aggregates, skew, and the combiner's check."""

import math
import random

import pytest

import asyncmr
from asyncmr import Loop, Pipeline, aggregate
from support import commands
from support.gates import wait_at
from support.jobs import WordCount, counts_of, prose
from support.waiting import until


class Numbers(asyncmr.Job):
    def map(self, offset, line):
        yield int(line) % 3, int(line)


class ByCount(asyncmr.Job):
    params = {"least": 0}

    def map(self, word, count):
        if count >= self.params["least"]:
            yield (-count, word), self.context.totals["words"]["seen"]


def test_a_pipeline_passes_typed_pairs_and_counters_and_orders_its_output(client, home):
    client.write(f"{home}/in", text := prose(500), block_size=4096)
    result = client.run(
        Pipeline(WordCount, ByCount), home, ordered=True, reducers=3, params={"least": "9"}
    )

    ranked = sorted((-count, word) for word, count in counts_of(text).items() if count >= 9)
    assert list(result) == [(key, len(text.split())) for key in ranked]
    assert result.status.name == "WordCount > ByCount"
    with pytest.raises(asyncmr.JobFailed, match="no parameter 'most'; it has: least"):
        client.run(Pipeline(WordCount, ByCount), home, params={"most": "1"})


class Halve(asyncmr.Job):
    def map(self, key, value):
        self.increment("numbers", "left", int(value) // 2)
        yield self.context.round, int(value) // 2


@pytest.mark.parametrize(("rounds", "expected"), [(2, (1, 10)), (50, (5, 0))])
def test_a_loop_ends_at_its_condition_or_its_limit(client, home, rounds, expected):
    client.write(f"{home}/in", "40")
    loop = Loop(Halve, rounds=rounds, until=("numbers", "left", "==", 0))

    assert list(result := client.run(loop, home)) == [expected]
    assert ["limit of 2 rounds" in text for text in result.status.warnings] == [True] * (
        rounds == 2
    )


def test_a_condition_on_a_misspelt_counter_is_pointed_out(client, home):
    client.write(f"{home}/in", "40")
    result = client.run(Loop(Halve, rounds=9, until=("numbers", "lift", "==", 0)), home)

    assert "numbers/lift, which nothing counted" in result.status.warnings[0]


def test_matching_parts_need_their_keys_kept(client, home):
    class Renames(Numbers):
        def reduce(self, key, values):
            yield key + 1, 0

    client.write(f"{home}/in", "4")
    job = Pipeline(Renames, Loop(Renames, rounds=2, carry="matching"), max_attempts=1)

    with pytest.raises(asyncmr.JobFailed, match="must keep its key 1, but yielded 2"):
        client.run(job, home)


def test_a_loop_keeps_only_what_it_still_needs_and_leaves_nothing(own, gate):
    port = gate.port

    class Count(asyncmr.Job):
        reduce = aggregate.sum

        def map(self, key, number):
            if self.context.round == 9 and not number:
                wait_at(port, self)
            yield key, self.context.previous.get(key, 0) + 1

    own.start(workers=1)
    own.client.write("/in", "0\n1\n2\n")
    job = own.client.submit(
        Pipeline(Numbers, Loop(Count, asyncmr.Job, rounds=10, carry="all")), "/in", "/out"
    )
    arrival = gate.next()
    # The input, the code, the parsed input and the last round; and no map's output.
    until(lambda: len(own.replicas()) == 4 and not list(own.folder.glob("*/jobs/*/*.out")))
    arrival.release()
    job.wait()

    assert own.client.read("/out") == b"0\t10\n1\t10\n2\t10\n"
    until(lambda: len(own.leftovers()) == 2)


def test_matching_parts_need_a_shared_partitioning(client, home):
    with pytest.raises(asyncmr.JobFailed, match="must both reduce"):
        client.run(Pipeline(Numbers, Loop(WordCount, rounds=2, carry="matching")), home)


def test_secondary_sort_groups_by_one_part_and_orders_by_the_other(client, home):
    class Sorted(asyncmr.Job):
        secondary_sort = True

        def map(self, offset, line):
            yield (int(line) % 3, -int(line)), int(line)

        def reduce(self, group, numbers):
            yield group, list(numbers)

    client.write(f"{home}/in", "\n".join(map(str, random.Random(0).sample(range(900), 900))))
    result = client.run(Sorted, home, reducers=2, memory="2KiB", split_size=1000)

    assert dict(result) == {n: list(range(897 + n, -1, -3)) for n in range(3)}


def test_output_goes_to_the_subdirectories_that_the_job_names(client, home):
    class Filed(Numbers):
        params = {"top": "rest"}

        def subdirectory(self, key, value):
            return f"{self.params['top']}/{key}"

    client.write(f"{home}/in", "4\n3\n1\n")
    client.run(Filed, f"{home}/in", f"{home}/out")

    assert client.read(f"{home}/out/rest/1/part-00000") == b"1\t4\n1\t1\n"
    assert [entry.name for entry in client.ls(f"{home}/out/rest")] == ["0", "1"]
    for top in "..", "", "_hidden":
        with pytest.raises(asyncmr.JobFailed, match="must return a relative path"):
            client.run(Filed, f"{home}/in", params={"top": top}, max_attempts=1)


class Product(aggregate.Aggregate):
    def fold(self, values):
        return math.prod(values)

    merge = fold


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        (aggregate.top(2), [9, 6]),
        (aggregate.top(1, key=lambda n: -n), [3]),
        (aggregate.distinct, [3, 6, 9]),
        (aggregate.count_distinct, 3),
        (Product(), 486),
    ],
)
def test_more_aggregates(client, home, declared, expected):
    client.write(f"{home}/in", "6\n3\n9\n3\n")
    job = type("Declared", (Numbers,), {"reduce": declared, "__module__": __name__})

    assert list(client.run(job, home, split_size=4)) == [(0, expected)]


def test_an_aggregate_that_depends_on_the_split_is_reported(client, home):
    class Adds(Product):
        def merge(self, states):
            return sum(states)

    class Wrong(Numbers):
        reduce = Adds()

    client.write(f"{home}/in", "3\n6\n")

    assert "gives 18 for the key 0, but 9" in client.run(Wrong, home).status.warnings[0]


def test_the_status_names_the_heaviest_keys_and_partitions(client, home):
    client.write(f"{home}/in", "1\n" * 500 + "2\n" * 5 + "3\n")
    status = client.run(Numbers, home, reducers=7).status

    assert [(key.key, key.records) for key in status.heaviest_keys] == [
        ("1", 500),
        ("2", 5),
        ("0", 1),
    ]
    assert status.heaviest_partitions[0].records >= 500


MEAN = """import asyncmr

class Mean(asyncmr.Job):
    def map(self, offset, line):
        yield "all", int(line)

    def reduce(self, key, values):
        values = list(values)
        self.increment("calls", "reduce")
        yield key, sum(values) / len(values)

    combine = reduce
"""


@pytest.mark.slow
def test_a_combiner_that_changes_the_answer_is_reported(tmp_path):
    (tmp_path / "mean.py").write_text(MEAN)
    (tmp_path / "in").write_text("0\n6\n6\n")
    fault = "changes the answer for the key 'all': reduce gives 4.0 without it, and 3.0 with it"
    checked = commands.asyncmr("check", "mean.py", "-i", "in", cwd=tmp_path, status=1)
    ran = commands.asyncmr("run", "mean.py", "-i", "in", cwd=tmp_path)

    assert fault in checked.stdout
    assert f"warning: the combiner {fault}" in ran.stderr
    assert "reduce=2\n" in ran.stderr


def test_check_shows_each_phase_and_stops_at_a_breakpoint(cluster, client, home, tmp_path):
    source = MEAN.replace(" / len(values)", "").replace('yield "all"', 'breakpoint(); yield "all"')
    (tmp_path / "total.py").write_text(source)
    client.write(f"{home}/in", "7\n8\nnot reached")
    arguments = "check", tmp_path / "total.py", "-i", home, "--records", 2
    shown = cluster.cli(*arguments, input="p line\nc\nc\n").stdout

    assert "(Pdb) '7'" in shown
    assert "map output: 2\n  'all'\t7\n" in shown
    assert "reduce output: 1\n  'all'\t15\n" in shown
