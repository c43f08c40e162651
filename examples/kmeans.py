"""Clusters points by k-means. Each line is a point, and `centres.txt` has the initial centres.

asyncmr run examples/kmeans.py -i points.txt --file centres.txt
"""

import math
from pathlib import Path

import asyncmr


def parse(line):
    return tuple(map(float, line.replace(",", " ").split()))


def add_up(parts):
    counts, totals = zip(*parts, strict=True)
    return sum(counts), tuple(map(math.fsum, zip(*totals, strict=True)))


class Points(asyncmr.Job):
    """Parses the points once, before the loop."""

    def map(self, offset, line):
        yield None, parse(line)


class Move(asyncmr.Job):
    """One round: moves each centre to the mean of the points that are nearest to it."""

    def setup(self):
        first = map(parse, Path("centres.txt").read_text().splitlines())
        self.centres = self.context.previous or dict(enumerate(first))

    def map(self, _, point):
        yield min(self.centres, key=lambda n: math.dist(self.centres[n], point)), (1, point)

    def combine(self, centre, parts):
        yield centre, add_up(parts)

    def reduce(self, centre, parts):
        count, totals = add_up(parts)
        mean = tuple(total / count for total in totals)
        self.increment("centres", "moved", math.dist(mean, self.centres[centre]) > 1e-9)
        yield centre, mean


settled = "centres", "moved", "==", 0
kmeans = asyncmr.Pipeline(Points, asyncmr.Loop(Move, carry="all", rounds=100, until=settled))
