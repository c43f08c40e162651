"""The compared jobs, on asyncmr."""

from logic import event, span

import asyncmr


class WordCount(asyncmr.Job):
    def map(self, offset, line):
        for word in line.split():
            yield word, 1

    reduce = asyncmr.aggregate.sum


class CombinedWordCount(WordCount):
    def reduce(self, word, counts):
        yield word, sum(counts)

    combine = reduce


class Group(asyncmr.Job):
    def map(self, offset, line):
        yield event(line)

    def reduce(self, user, events):
        yield user, span(events)
