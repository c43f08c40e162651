"""Compare asyncmr with its peers in one run: run.py [--repeat N] [NAME...]

A time is reported only if the output equals the peer's.
"""

import argparse
import os
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import data
import jobs
import xxhash
from contenders import Cold, Curl, Peer, Shell, ThreeWorkers, Warm


@dataclass
class Comparison:
    name: str
    ours: Any
    peers: list
    is_sorted: bool = False  # Whether the output must be in order, across its parts.


def peers(job, source, *names, clock="job"):
    return [Peer(name, job, source, clock) for name in (*names, "Spark DataFrames", "DuckDB")]


RDDS = "Spark RDDs"
STREAMING = 'asyncmr streaming --local -input "$IN" -output "$OUT"'
AWK_JOB = "-files words.awk,sum.awk -mapper 'awk -f words.awk' -reducer 'awk -f sum.awk'"
SORT = "sort --parallel=2 --buffer-size=4G"
AWK_PIPELINE = f'awk -f words.awk "$IN" | {SORT} | awk -f sum.awk'
PIPELINE = Shell("a pipeline", f'mkdir "$OUT"; {AWK_PIPELINE} >"$OUT/part"', "words")
GNU_SORT = Shell("GNU sort", f'mkdir "$OUT"; {SORT} "$IN" >"$OUT/part"', "records")
DD = "dd bs=1M oflag=direct conv=fsync"
SYNCED_COPY = Shell("a synced copy", f'mkdir "$OUT"; {DD} if="$IN" of="$OUT/part"', "gigabyte")
UNDISTURBED = ThreeWorkers(jobs.Group, "events")
WORD_COUNTS = peers("wordcount", "words", RDDS)
COMPARISONS = [
    Comparison("wordcount", Warm(jobs.WordCount, "words"), WORD_COUNTS),
    Comparison("wordcount-combine", Warm(jobs.CombinedWordCount, "words"), WORD_COUNTS),
    Comparison("wordcount-built-in", Warm("wordcount", "words"), WORD_COUNTS),
    Comparison("group", Warm(jobs.Group, "events"), peers("group", "events", RDDS, "Hadoop")),
    Comparison("sort", Warm("sort", "records"), peers("sort", "records", "Hadoop"), is_sorted=True),
    Comparison("jsonl", Warm(jobs.Errors, "requests"), peers("jsonl", "requests", RDDS)),
    Comparison("join", Warm(jobs.Join, "users orders"), peers("join", "users orders", RDDS)),
    Comparison("pagerank", Warm(jobs.PAGERANK, "edges"), peers("pagerank", "edges", RDDS)),
    Comparison("tiny", Warm(jobs.WordCount, "tiny"), peers("wordcount", "tiny", "Dask")),
    Comparison(
        "tiny-cold", Cold("wordcount", "tiny"), peers("wordcount", "tiny", "Dask", clock="process")
    ),
    Comparison(
        "streaming-cat",
        Shell("asyncmr", f"{STREAMING} -mapper cat -reducer cat", "records"),
        [GNU_SORT, *peers("sort", "records", clock="process")],
        is_sorted=True,
    ),
    Comparison(
        "streaming-awk",
        Shell("asyncmr", f"{STREAMING} {AWK_JOB}", "words"),
        [PIPELINE, *peers("wordcount", "words", clock="process")],
    ),
    Comparison("upload", Curl("upload", "gigabyte"), [SYNCED_COPY]),
    Comparison("download", Curl("download", "gigabyte"), [SYNCED_COPY]),
    Comparison("kill", ThreeWorkers(jobs.Group, "events", UNDISTURBED), [UNDISTURBED]),
]


class Output(NamedTuple):
    rows: int
    digest: Any  # Of the rows, in any order.
    is_sorted: bool = False


def fingerprint(folder):
    count, total, previous, is_sorted = 0, 0, b"", True
    for path in sorted(folder.glob("[!._]*")):
        with path.open("rb") as file:
            for line in file:
                count += 1
                total += xxhash.xxh3_64_intdigest(line := line.rstrip(b"\n"))
                is_sorted, previous = is_sorted and previous <= line, line
    return Output(count, total, is_sorted)


def measure(comparisons, repeat, make_input, fingerprint):
    """Each contender's median seconds. They take turns, so that a slow spell hits both sides."""
    for each in comparisons:
        for name in each.ours.source.split():
            make_input(name)
    times = {side: [] for each in comparisons for side in (*each.peers, each.ours)}
    for _ in range(repeat):
        outputs = {}
        for contender in times:
            with tempfile.TemporaryDirectory(prefix="asyncmr-bench-") as folder:
                os.sync()  # Or it would pay for what the one before it wrote.
                times[contender].append(contender(Path(folder, "out")))
                outputs[contender] = fingerprint(Path(folder, "out"))
            print(f"{times[contender][-1]:7.3f} s  {contender}", file=sys.stderr)
        for each in comparisons:
            assert (ours := outputs[each.ours]).rows, f"{each.name}: the output is empty"
            for side in each.ours, *each.peers:
                assert outputs[side][:2] == ours[:2], f"{each.name}: {side} has another output"
                assert outputs[side].is_sorted or not each.is_sorted, f"{side} did not sort"
    return {contender: statistics.median(seconds) for contender, seconds in times.items()}


def main(comparisons, make_input, fingerprint, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each; the median counts")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {comparison.name for comparison in comparisons}:
        parser.error(f"no comparison is named {min(unknown)}")
    chosen = [each for each in comparisons if each.name in arguments.names] or comparisons
    seconds = measure(chosen, arguments.repeat, make_input, fingerprint)
    print("| Job | asyncmr | Peer | Peer's time | Speed |\n|---|---|---|---|---|")
    for each in chosen:
        for peer in each.peers:
            times = f"{seconds[each.ours]:.3g} s | {peer.label} | {seconds[peer]:.3g} s"
            print(f"| {each.name} | {times} | {seconds[peer] / seconds[each.ours]:.2f}× |")


if __name__ == "__main__":
    main(COMPARISONS, data.path_of, fingerprint, __doc__)
