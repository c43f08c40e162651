"""What a job computes."""

import gzip
import random
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest

import asyncmr
from asyncmr import aggregate
from support.jobs import WordCount, counts_of, prose, read_counts, reference


class Positions(asyncmr.Job):
    """Its result shows the order of the values."""

    def map(self, offset, line):
        for index, word in enumerate(line.split()):
            yield (len(word), word), (offset, index)

    def reduce(self, key, places):
        yield key, list(places)


class LongestLine(asyncmr.Job):
    def map(self, offset, line):
        yield len(line) % 7 - 3.5, len(line)

    def reduce(self, key, sizes):
        yield key, max(sizes)

    combine = reduce


def messy_text(chosen):
    lines = prose(chosen.randrange(250), chosen.random()).splitlines()
    lines.insert(len(lines) // 2, b"long " * chosen.randrange(900))
    text = b"".join(line + chosen.choice([b"\n", b"\r\n", b"\r"]) for line in lines)
    return text.rstrip() if chosen.random() < 0.5 else text


@pytest.mark.parametrize(("seed", "reducers"), list(enumerate([1, 7] * 5 + [257] * 2)))
def test_any_job_equals_the_reference(client, home, seed, reducers):
    chosen = random.Random(seed)
    job = [Positions, Positions, LongestLine][seed % 3]
    texts = [messy_text(chosen) for _ in range(chosen.randint(1, 3))]
    for index, text in enumerate(texts):
        client.write(f"{home}/{index}", text, block_size=chosen.randint(1024, 4000))
    options = {
        "memory": chosen.choice([1024, 5000, 1 << 20]),
        "split_size": chosen.choice([700, None]),
    }

    result = client.run(job, input=home, reducers=reducers, **options)

    assert sorted(result) == reference(job(), texts)
    assert result.counters["job"]["reduces"] == reducers


@pytest.mark.parametrize(
    ("name", "expected"), [("sum", 10), ("min", 1), ("max", 4), ("count", 4), ("mean", 2.5)]
)
def test_a_declared_aggregate_spans_the_maps(client, home, name, expected):
    class Numbers(asyncmr.Job):
        reduce = getattr(aggregate, name)

        def map(self, offset, line):
            yield "all", int(line)

    client.write(f"{home}/f", "1\n2\n3\n4\n")

    assert list(client.run(Numbers, input=home, split_size=5)) == [("all", expected)]


def test_output_is_a_replicated_directory_of_sorted_parts(client, home):
    client.write(f"{home}/in", text := prose(500), block_size=4096)
    status = client.submit(WordCount, input=f"{home}/in", output=f"{home}/out", reducers=2).wait()

    assert [e.name for e in client.ls(f"{home}/out")] == ["_SUCCESS", "part-00000", "part-00001"]
    assert read_counts(client, f"{home}/out") == counts_of(text)
    words = list(read_counts(client, f"{home}/out/part-00001"))
    assert words == sorted(words)
    assert len(client.stat(f"{home}/out/part-00000").blocks[0].workers) == 3
    assert status.counters["words"]["seen"] == len(text.split())


def test_maps_run_where_their_blocks_are(client, home):
    client.write(f"{home}/in", prose(3000), block_size=4096, replication=2)
    counters = client.run("wordcount", input=home).counters["job"]

    assert counters["maps"] == len(client.stat(f"{home}/in").blocks)
    assert counters["data_local_maps"] >= 0.8 * counters["maps"]


def test_a_map_only_job_keeps_input_order(client, home):
    client.write(f"{home}/in", text := prose(1000), block_size=2048)
    client.run("grep", input=f"{home}/in", output=f"{home}/out", params={"pattern": r"w7\b"})

    wanted = [line for line in text.splitlines() if b"w7" in line.split()]
    assert client.read(f"{home}/out").splitlines() == wanted


def test_sort_orders_bytes_across_even_parts(client, home):
    chosen = random.Random(1)
    lines = [bytes(chosen.choices(b"ab\t \xff\0", k=chosen.randrange(30))) for _ in range(20_000)]
    client.write(f"{home}/in", b"x\n" + b"\n".join(lines) + b"\n", block_size=65536)
    client.run("sort", input=f"{home}/in", output=f"{home}/out", reducers=4, memory="64KiB")

    assert client.read(f"{home}/out") == b"\n".join(sorted([b"x", *lines])) + b"\n"
    sizes = [entry.size for entry in client.ls(f"{home}/out")[1:]]
    assert max(sizes) < 2 * min(sizes)


def test_inputs_are_files_directories_and_globs_plain_or_gzip(client, home):
    client.write(f"{home}/logs/a.txt", "\ufeffa\n")
    client.write(f"{home}/logs/deep/b.gz", gzip.compress(b"b\n"))
    client.write(f"{home}/logs/_skipped", "no\n")
    client.write(f"{home}/c1.txt", "c\n")
    client.write(f"{home}/c2.dat", "no\n")

    result = client.run("wordcount", input=[f"{home}/logs", f"{home}/c*.txt"])

    assert dict(result) == {"a": 1, "b": 1, "c": 1}


def test_an_empty_input_gives_an_empty_output(client, home):
    assert list(client.run("wordcount", input=home)) == []
    client.write(f"{home}/empty", "")
    assert list(client.run("sort", input=home, output=f"{home}/_out").counters) == ["job"]
    assert client.read(f"{home}/_out") == b""


@dataclass
class Point:
    x: int


def test_values_arrive_as_they_were_yielded(client, home):
    values = [(1, [2]), {1: (2,)}, 1 << 80, {3}, date(2020, 1, 2), Decimal("1.10"), Point(1), b"\0"]

    class Typed(asyncmr.Job):
        def map(self, offset, line):
            yield from ((key, value) for key in (1, 1.0, True) for value in values)

        def reduce(self, key, arrived):
            yield key, list(arrived)

    client.write(f"{home}/f", "x")
    result = client.run(Typed, input=home)

    assert repr(list(result)) == repr([(1, values * 3)])
    assert list(result) == [(1, values * 3)]


def test_text_output_leaves_out_none_and_spreads_tuples(client, home):
    class Shapes(asyncmr.Job):
        def map(self, offset, line):
            yield from [(None, "v"), ("k", None), (("a", 1), (2.5, "b")), (b"\xff", "é")]

    client.write(f"{home}/f", "x")
    client.run(Shapes, input=f"{home}/f", output=f"{home}/out")

    assert client.read(f"{home}/out") == b"v\nk\na\t1\t2.5\tb\n\xff\t\xc3\xa9\n"


def test_msgpack_output_feeds_the_next_job(client, home):
    client.write(f"{home}/f", "a b a")
    client.run(Positions, input=f"{home}/f", output=f"{home}/out", output_format="msgpack")

    result = client.run(asyncmr.Job, input=f"{home}/out", input_format="msgpack")

    assert list(result) == reference(Positions(), [b"a b a"])


def test_a_task_runs_setup_cleanup_and_its_own_partitioner(client, home):
    class Lifecycle(asyncmr.Job):
        params = {"base": 0}
        reducers = 3

        def setup(self):
            self.total = self.params["base"]

        def map(self, offset, line):
            self.total += int(line)

        def cleanup(self):
            if self.context.phase == "map":
                yield self.context.input_path, self.total

        def partition(self, key, reducers):
            return reducers - 1

    client.write(f"{home}/f", "1\n2\n")
    client.run(Lifecycle, input=f"{home}/f", output=f"{home}/out", params={"base": "10"})

    assert client.read(f"{home}/out/part-00002") == f"{home}/f\t13\n".encode()


def test_state_on_the_class_starts_afresh_in_each_task(client, home):
    class Mixin:
        inherited = []
        overridden = []

    class Totals(Mixin, asyncmr.Job):
        seen = []
        overridden = "text"

        def map(self, offset, line):
            self.seen.append(line)
            self.inherited.append(line)

        def cleanup(self):
            yield self.overridden, (len(self.seen), len(self.inherited))

    client.write(f"{home}/f", "x\n" * 20)

    assert list(client.run(Totals, input=home, split_size=4)) == [("text", (2, 2))] * 10


@pytest.mark.parametrize("codec", ["gzip", "bz2", "xz", "zstd", "deflate"])
def test_compressed_output_is_input_again(client, home, codec):
    client.write(f"{home}/in", "b\tx\na\n")
    client.run("sort", input=f"{home}/in", output=f"{home}/out", compression=codec)

    assert not client.read(f"{home}/out").startswith(b"a\n")
    assert list(client.run("sort", input=f"{home}/out")) == [("a", None), ("b\tx", None)]
