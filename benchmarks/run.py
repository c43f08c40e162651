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
from typing import Any

import data
import jobs
import xxhash
from contenders import Cold, Curl, Peer, Shell, ThreeWorkers, Warm


@dataclass
class Comparison:
    name: str
    ours: Any
    peer: Any
    target: float  # How many times the peer's speed.


STREAMING = 'asyncmr streaming --local -input "$IN" -output "$OUT"'
AWK_JOB = "-files words.awk,sum.awk -mapper 'awk -f words.awk' -reducer 'awk -f sum.awk'"
AWK_PIPELINE = 'awk -f words.awk "$IN" | sort | awk -f sum.awk'
PIPELINE = Shell("a pipeline", f'mkdir "$OUT"; {AWK_PIPELINE} >"$OUT/part"', "words")
SYNCED_COPY = Shell(
    "a synced copy", 'mkdir "$OUT"; dd if="$IN" of="$OUT/part" bs=1M conv=fsync', "gigabyte"
)
UNDISTURBED = ThreeWorkers(jobs.Group, "events")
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
    Comparison("tiny", Warm(jobs.WordCount, "tiny"), Peer("Dask", "wordcount", "tiny"), 1.25),
    Comparison(
        "tiny-cold", Cold("wordcount", "tiny"), Peer("Dask", "wordcount", "tiny", "process"), 4
    ),
    Comparison("jsonl", Warm(jobs.Errors, "requests"), Peer("Spark", "jsonl", "requests"), 3),
    Comparison("join", Warm(jobs.Join, "users orders"), Peer("Spark", "join", "users orders"), 3),
    Comparison("pagerank", Warm(jobs.PAGERANK, "edges"), Peer("Spark", "pagerank", "edges"), 2),
    Comparison(
        "streaming-cat",
        Shell("asyncmr", f"{STREAMING} -mapper cat -reducer cat", "records"),
        Shell("GNU sort", 'mkdir "$OUT"; sort --parallel=2 "$IN" >"$OUT/part"', "records"),
        1 / 1.5,
    ),
    Comparison("streaming-awk", Shell("asyncmr", f"{STREAMING} {AWK_JOB}", "words"), PIPELINE, 2),
    Comparison(
        "streaming-awk-2-reducers",
        Shell("asyncmr", f"{STREAMING} {AWK_JOB} -numReduceTasks 2", "words"),
        PIPELINE,
        2,
    ),
    Comparison("upload", Curl("upload", "gigabyte"), SYNCED_COPY, 1 / 2),
    Comparison("download", Curl("download", "gigabyte"), SYNCED_COPY, 1 / 2),
    Comparison("kill", ThreeWorkers(jobs.Group, "events", UNDISTURBED), UNDISTURBED, 1 / 1.6),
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


def measure(comparisons, repeat, make_input, fingerprint):
    """Each contender's median seconds. They take turns, so that a slow spell hits both sides."""
    for each in comparisons:
        for name in each.ours.source.split():
            make_input(name)
    times = {side: [] for each in comparisons for side in (each.peer, each.ours)}
    for _ in range(repeat):
        outputs = {}
        for contender in times:
            with tempfile.TemporaryDirectory(prefix="asyncmr-bench-") as folder:
                os.sync()  # Or it would pay for what the one before it wrote.
                times[contender].append(contender(Path(folder, "out")))
                outputs[contender] = fingerprint(Path(folder, "out"))
            print(f"{times[contender][-1]:7.3f} s  {contender}", file=sys.stderr)
        for each in comparisons:
            assert outputs[each.ours][0], f"{each.name}: the output is empty"
            assert outputs[each.ours] == outputs[each.peer], f"{each.name}: the outputs differ"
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
    print("| Job | asyncmr | Peer | Peer's time | Speed | Target |\n|---|---|---|---|---|---|")
    for each in chosen:
        ratio = seconds[each.peer] / seconds[each.ours]
        target = f"{each.target:.3g}×" + " (missed)" * (ratio < each.target)
        target = target if each.target else "none"
        times = f"{seconds[each.ours]:.3g} s | {each.peer.label} | {seconds[each.peer]:.3g} s"
        print(f"| {each.name} | {times} | {ratio:.2f}× | {target} |")


if __name__ == "__main__":
    main(COMPARISONS, data.path_of, fingerprint, __doc__)
