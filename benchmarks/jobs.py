"""The compared jobs, on asyncmr."""

from logic import event, keyed, link, rank_of, span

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


class Errors(asyncmr.Job):
    input_format = "jsonl"
    reduce = asyncmr.aggregate.sum

    def map(self, offset, request):
        if request["status"] >= 500:
            yield request["page"], 1


class Join(asyncmr.Job):
    """Values arrive in input order, so a user's own line comes before the orders."""

    def map(self, offset, line):
        yield keyed(line)

    def reduce(self, user, records):
        about = next(records)
        for order in records:
            yield user, (about, order)


class Links(asyncmr.Job):
    def map(self, offset, line):
        yield link(line)

    def reduce(self, page, targets):
        yield page, list(targets)


class Spread(asyncmr.Job):
    reduce = asyncmr.aggregate.sum

    def map(self, page, targets):
        share = (rank_of(self.context.previous[page]) if self.context.round else 1) / len(targets)
        for target in targets:
            yield target, share


class Ranks(asyncmr.Job):
    def map(self, page, shares):
        yield page, f"{rank_of(shares):.4f}"


PAGERANK = asyncmr.Pipeline(Links, asyncmr.Loop(Spread, rounds=10, carry="matching"), Ranks)
