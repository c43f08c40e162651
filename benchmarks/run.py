"""Compare asyncmr with its peers in one run: run.py [--repeat N] [NAME...]

A time is reported only if the output equals the peer's.
"""

import argparse
import statistics
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jobs
import xxhash
from contenders import Cold, Peer, Warm


@dataclass
class Comparison:
    name: str
    ours: Any
    peer: Any
    target: float  # How many times the peer's speed.


COMPARISONS = [
    Comparison("wordcount", Warm(jobs.WordCount, "words"), Peer("Spark", "wordcount", "words"), 5),
    Comparison(
        "wordcount-combine",
        Warm(jobs.CombinedWordCount, "words"),
        Peer("Spark", "wordcount", "words"),
        3.5,
    ),
    Comparison("group", Warm(jobs.Group, "events"), Peer("Spark", "group", "events"), 4),
    Comparison("group", Warm(jobs.Group, "events"), Peer("Hadoop", "group", "events"), 2.5),
    Comparison("sort", Warm("sort", "records"), Peer("Hadoop", "sort", "records"), 3),
    Comparison("tiny", Warm(jobs.WordCount, "tiny"), Peer("Dask", "wordcount", "tiny"), 4),
    Comparison("tiny-cold", Cold("wordcount", "tiny"), Peer("Dask", "wordcount", "tiny", False), 4),
]


def fingerprint(folder):
    """Of the output's lines, in any order."""
    count = total = 0
    for path in folder.glob("[!._]*"):
        with path.open("rb") as file:
            for line in file:
                count += 1
                total += xxhash.xxh3_64_intdigest(line.rstrip(b"\n"))
    return count, total


@cache
def measure(contender, repeat):
    times, outputs = [], set()
    for _ in range(repeat):
        with tempfile.TemporaryDirectory(prefix="asyncmr-bench-") as folder:
            times.append(contender(Path(folder, "out")))
            outputs.add(fingerprint(Path(folder, "out")))
    [output] = outputs
    return statistics.median(times), output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each; the median counts")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {comparison.name for comparison in COMPARISONS}:
        parser.error(f"no comparison is named {min(unknown)}")
    print("| Job | asyncmr | Peer | Peer's time | Speed | Target |\n|---|---|---|---|---|---|")
    for each in COMPARISONS:
        if each.name in arguments.names or not arguments.names:
            ours_s, ours = measure(each.ours, arguments.repeat)
            peer_s, theirs = measure(each.peer, arguments.repeat)
            assert ours == theirs and ours[0], f"{each.name}: the outputs differ, or are empty"
            ratio = peer_s / ours_s
            target = f"{each.target:.3g}×" + " (missed)" * (ratio < each.target)
            times = f"{ours_s:.3g} s | {each.peer.name} | {peer_s:.3g} s"
            print(f"| {each.name} | {times} | {ratio:.2f}× | {target} |", flush=True)


if __name__ == "__main__":
    main()
