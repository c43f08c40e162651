"""Jobs that several tests run, and the reference that their results are held to."""

import random
from collections import Counter, defaultdict

import asyncmr
from support.gates import wait_at


class WordCount(asyncmr.Job):
    def map(self, offset, line):
        for word in line.split():
            self.increment("words", "seen")
            yield word, 1

    def reduce(self, word, counts):
        yield word, sum(counts)

    combine = reduce


def gated(gate, phases=("map", "reduce")):
    """A word count whose tasks wait at the gate before they end, and obey its word."""
    port = gate.port

    class Gated(WordCount):
        speculative = False

        def cleanup(self):
            word = wait_at(port, self) if self.context.phase in phases else ""
            if word == "fail":
                raise RuntimeError("told to fail")
            if word:
                self.increment("words", "seen")
                yield word, 1

    return Gated


def assert_counted(client, job, text, output="/out"):
    """The job's records and its own counter are those of a run without faults."""
    status = job.wait(timeout=60)
    assert read_counts(client, output) == counts_of(text)
    assert status.counters["words"] == {"seen": len(text.split())}


def reference(job, texts):
    """MapReduce in ten lines."""
    groups = defaultdict(list)
    for text in texts:
        offset = 0
        for line in text.splitlines(keepends=True):
            for key, value in job.map(offset, line.rstrip(b"\r\n").decode()):
                groups[key].append(value)
            offset += len(line)
    return [pair for key in sorted(groups) for pair in job.reduce(key, iter(groups[key]))]


def prose(lines, seed=0):
    chosen = random.Random(seed)
    words = [f"w{number}" for number in range(300)] + ["é", "日本語"]
    rows = (" ".join(chosen.choices(words, k=chosen.randrange(12))) for _ in range(lines))
    return "".join(row + "\n" for row in rows).encode()


def counts_of(text):
    return dict(Counter(text.decode().split()))


def read_counts(client, path):
    rows = [line.split("\t") for line in client.read(path).decode().splitlines()]
    assert len(rows) == len(dict(rows)), "a key was written twice"
    return {word: int(count) for word, count in rows}
