"""Jobs that several tests run, and the reference that their results are held to."""

import random
from collections import Counter, defaultdict

import asyncmr


class WordCount(asyncmr.Job):
    def map(self, offset, line):
        for word in line.split():
            self.increment("words", "seen")
            yield word, 1

    def reduce(self, word, counts):
        yield word, sum(counts)

    combine = reduce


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
