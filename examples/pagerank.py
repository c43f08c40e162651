"""Computes PageRank. Each line of the input is a link, written as `source target`.

asyncmr run examples/pagerank.py -i edges.txt
"""

import asyncmr

DAMPING = 0.85
UNIT = 10**15  # Counters are integers, so a rank is multiplied by this before it is counted.


class Links(asyncmr.Job):
    """Lists the pages that each page links to."""

    def map(self, offset, line):
        source, target = line.split()
        yield source, target
        yield target, None

    def reduce(self, page, targets):
        self.increment("graph", "pages")
        yield page, list(dict.fromkeys(filter(None, targets)))


class Spread(asyncmr.Job):
    """One round: divides each page's rank among the pages that it links to."""

    def setup(self):
        self.pages = self.context.totals.get("graph", {}).get("pages", 1)
        self.ranks = self.context.previous

    def map(self, page, targets):
        rank = self.ranks.get(page, 1 / self.pages)
        yield page, 0.0
        if not targets:
            self.increment("ranks", "stranded", round(rank * UNIT))
        for target in targets:
            yield target, rank / len(targets)

    def reduce(self, page, shares):
        stranded = self.context.totals.get("ranks", {}).get("stranded", 0) / UNIT
        rank = DAMPING * sum(shares) + (1 - DAMPING + DAMPING * stranded) / self.pages
        change = abs(rank - self.ranks.get(page, 1 / self.pages))
        self.increment("ranks", "change", round(change * UNIT))
        yield page, rank


settled = "ranks", "change", "<", 1e-6 * UNIT
pagerank = asyncmr.Pipeline(
    Links, asyncmr.Loop(Spread, carry="matching", rounds=100, until=settled)
)
