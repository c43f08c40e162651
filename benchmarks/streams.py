"""Continuous jobs, beside Spark Structured Streaming, Flink and an ordinary job."""

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import threading
import time
from bisect import bisect_left
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import data
import psutil
from contenders import cluster, fresh_folder, timed

import asyncmr

PEERS = Path(__file__).with_name("stream_peers.py")
PYTHONS = {
    "duckdb": sys.executable,
    "spark": sys.executable,
    "flink": os.environ.get("FLINK_PYTHON", sys.executable),
}
RATE, WARMING_S, MEASURED_S = 1000, 20, 20
FILE_TICK_S, TOPIC_TICK_S = 0.05, 0.01
FIRST_PAGE = "/"  # Each arrival has one click on it, so its count tells which have taken effect.


class Views(asyncmr.Job):
    reduce = asyncmr.aggregate.count

    def map(self, _, click):
        yield click["page"], 1


class ViewsByMinute(Views):
    def map(self, _, click):
        yield (click["page"], int(click["time"] // 60 * 60)), 1


MINUTES = asyncmr.Continuous(
    Views, name="minutes", time=lambda click: click["time"], window=60, lateness=10, follow=False
)


def as_lines(clicks):
    return "".join(json.dumps(click) + "\n" for click in clicks)


def delays(deliver, tick_s, seen, counts):
    """`seen` gains (count of the first page, time). `counts` gives every page's, in the end."""
    chosen, arrivals, expected = random.Random(0), [], Counter()
    for tick in range(round((WARMING_S + MEASURED_S) / tick_s)):
        pages = [
            FIRST_PAGE,
            *(f"/p/{chosen.randrange(100)}" for _ in range(round(RATE * tick_s) - 1)),
        ]
        if tick == 1:  # It has started.
            while not seen:
                time.sleep(0.1)
            began = time.time()
        time.sleep(max(0, began + tick * tick_s - time.time()) if tick else 0)
        arrivals.append(time.time())
        deliver(tick, [{"time": arrivals[-1], "page": page} for page in pages])
        expected.update(pages)
    deadline = time.time() + 60
    while counts() != expected or seen[-1][0] < len(arrivals):
        assert time.time() < deadline, "the counts are wrong"
        time.sleep(0.2)
    found = [seen[bisect_left(seen, (tick + 1,))][1] - at for tick, at in enumerate(arrivals)]
    cuts = statistics.quantiles(found[round(WARMING_S / tick_s) :], n=100)
    return cuts[49], cuts[98]


@contextmanager
def beside(work):
    """Call `work` again and again in a thread."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            work()

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join(5)


def our_delays(uses_files):
    with fresh_folder() as folder, cluster(folder) as client:
        topic, table, seen = client.create_topic("clicks"), client.create_table("views"), []
        client.mkdir("/in")
        source, options = (
            ("/in", {"input_format": "jsonl"}) if uses_files else ("topic://clicks", {})
        )
        client.submit(asyncmr.Continuous(Views, name="views"), source, "table://views", **options)

        def look():
            if row := table.get(FIRST_PAGE):
                seen.append((row["value"], time.time()))
            time.sleep(0.003)

        def deliver(tick, clicks):
            client.write(f"/in/{tick}", as_lines(clicks)) if uses_files else topic.append(clicks)

        def counts():
            return {page: row["value"] for page, row in table.scan()}

        with beside(look):
            return delays(deliver, FILE_TICK_S if uses_files else TOPIC_TICK_S, seen, counts)


def peer_delays(peer):
    with fresh_folder() as folder:
        (folder / "in").mkdir()
        command, seen, counts = [PYTHONS[peer], PEERS, peer, "running", folder / "in"], [], {}
        process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=os.environ | {"TMPDIR": str(folder)},
            start_new_session=True,
        )

        def listen():
            if len(words := process.stdout.readline().split()) == 3:
                counts[words[1]] = int(words[2])
                seen.extend([(int(words[2]), float(words[0]))] * (words[1] == FIRST_PAGE))

        def deliver(tick, clicks):
            (folder / "draft").write_text(as_lines(clicks))
            (folder / "draft").rename(folder / f"in/{tick}.json")

        with process, beside(listen):
            try:
                return delays(deliver, FILE_TICK_S, seen, counts.copy)
            finally:
                os.killpg(process.pid, signal.SIGKILL)


def latency(repeat):
    contenders = {
        "Spark Structured Streaming, files": partial(peer_delays, "spark"),
        "Flink, files": partial(peer_delays, "flink"),
        "asyncmr, files in the cluster": partial(our_delays, uses_files=True),
        "asyncmr, a topic": partial(our_delays, uses_files=False),
    }
    yield "| From arrival to a running count | Median | p99 |\n|---|---|---|"
    for label, measure in contenders.items():
        p50, p99 = map(statistics.median, zip(*(measure() for _ in range(repeat)), strict=True))
        yield f"| {label} | {1000 * p50:.0f} ms | {1000 * p99:.0f} ms |"


def our_windows(job, uses_topic=False):
    with fresh_folder() as folder, cluster(folder) as client:
        client.upload(data.clicks(), "/in")
        source, options = "/in", {"input_format": "jsonl"}
        if uses_topic:
            topic, source, options = client.create_topic("clicks"), "topic://clicks", {}
            for path in sorted(data.clicks().iterdir()):
                topic.append(list(map(json.loads, path.read_text().splitlines())))
        os.sync()
        started = time.perf_counter()
        client.run(job, source, "/out", **options)
        return time.perf_counter() - started, client.read("/out").decode()


def peer_windows(peer, job):
    with fresh_folder() as folder:
        command = [PYTHONS[peer], PEERS, peer, job, data.clicks(), folder / "out"]
        printed = timed(command, env=os.environ | {"TMPDIR": str(folder)})[1]
        return float(printed.split()[-1]), "".join(map(Path.read_text, folder.glob("out/part-*")))


def backlog(repeat):
    contenders = {
        "asyncmr, continuous": partial(our_windows, MINUTES),
        "asyncmr, continuous, from a topic": partial(our_windows, MINUTES, uses_topic=True),
        "asyncmr, an ordinary job": partial(our_windows, ViewsByMinute),
        "Spark DataFrames": partial(peer_windows, "spark", "windows"),
        "PySpark with a Python function": partial(peer_windows, "spark", "python-windows"),
        "Flink SQL": partial(peer_windows, "flink", "windows"),
        "PyFlink with a Python function": partial(peer_windows, "flink", "python-windows"),
        "DuckDB, one query": partial(peer_windows, "duckdb", "windows"),
    }
    yield "| A windowed count of 10 million events | Time | Ratio to the first |\n|---|---|---|"
    ours = expected = None
    for label, measure in contenders.items():
        times, outputs = zip(*(measure() for _ in range(repeat)), strict=True)
        seconds = statistics.median(times)
        ours = ours or seconds
        for output in outputs:
            # An engine that reads to the input's end also closes the last click's window.
            rows = sorted(row for row in output.splitlines() if int(row.split()[1]) < 1.70005e9)
            assert rows == (expected := expected or rows), f"{label} has another output"
        yield f"| {label} | {seconds:.1f} s | {seconds / ours:.2f}× |"
    assert sum(int(row.split()[2]) for row in expected) == 10_000_000 - 1


def _recover_once():
    """The worker that is killed has the only reducer's state, of 100,000 keys, and a partition."""
    with fresh_folder() as folder, cluster(folder, workers=3) as client:
        topic, table = client.create_topic("clicks", partitions=3), client.create_table("views")
        topic.append([{"page": f"/p/{number}"} for number in range(100_000)])
        continuous = asyncmr.Continuous(Views, name="views", reducers=1)
        job, numbers = client.submit(continuous, "topic://clicks", "table://views"), count()
        with beside(lambda: topic.append([{"page": next(numbers)}] * 10) and time.sleep(0.01)):
            time.sleep(5)
            while not (found := [a for t in job.tasks() if t.kind == "reduce" for a in t.attempts]):
                pass
            descendants = psutil.Process().children(recursive=True)
            worker = next(each for each in descendants if found[0].worker in each.cmdline())
            started = time.perf_counter()
            worker.kill()
            topic.append([{"page": "after"}])
            while not table.get("after"):
                time.sleep(0.01)
            seconds = time.perf_counter() - started
        assert job.status().counters["job"]["state_loads"] > 1
        return seconds


def recovery(repeat):
    seconds = statistics.median(_recover_once() for _ in range(repeat))
    yield f"After a worker is killed, results flow again in {seconds:.1f} s."


def main():
    parts = {part.__name__: part for part in (latency, backlog, recovery)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(parts))
    parser.add_argument("--repeat", type=int, default=1, help="runs of each; the median counts")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(parts):
        parser.error(f"no comparison is named {min(unknown)}")
    for name in arguments.names or parts:
        for line in *parts[name](arguments.repeat), "":
            print(line, flush=True)


if __name__ == "__main__":
    main()
