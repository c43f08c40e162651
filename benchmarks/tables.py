"""Tables beside MongoDB, whose `mongod` must be on the PATH: tables.py [NAME...]"""

import argparse
import multiprocessing
import os
import random
import signal
import statistics
import sys
import time
from contextlib import closing
from itertools import count

import psutil
from contenders import cluster, fresh_folder
from table_stores import Asyncmr, MongoDB, key_of, row_of

import asyncmr

ROWS, CLIENTS, BATCH_ROWS, RUN_S = 200_000, 16, 5000, 6
LOADED_ROWS, FAILOVER_ROWS = 5_000_000, 230_000
# Its three members share one machine, and take 9 GB of memory for these.
MONGODB_LOADED_ROWS = 1_000_000


def in_processes(function, arguments):
    with multiprocessing.get_context("spawn").Pool(len(arguments)) as pool:
        return pool.starmap(function, arguments, chunksize=1)


def _keep_calling(kind, url, operation, rows, first, barrier):
    """Return how long each call took."""
    store, generator, latencies = kind(url), random.Random(first), []
    store.get(key_of(0))
    barrier.wait()
    deadline = time.perf_counter() + RUN_S
    for new in count(first):
        number = generator.randrange(rows) if operation == "get" else new
        key, row = key_of(number), row_of(number)
        if (started := time.perf_counter()) > deadline:
            break
        found = store.get(key) if operation == "get" else store.put(key, row) or row
        latencies.append(time.perf_counter() - started)
        assert found == row
    store.client.close()
    return latencies


def calls(kind, url, operation, clients, rows=ROWS):
    """Return the calls in a second, and their median and 99th percentile in milliseconds."""
    with multiprocessing.get_context("spawn").Manager() as manager:
        barrier = manager.Barrier(clients)
        firsts = [(clients * 100 + client) * 10**7 for client in range(clients)]
        each = in_processes(
            _keep_calling, [(kind, url, operation, rows, f, barrier) for f in firsts]
        )
    latencies = [latency * 1000 for own in each for latency in own]
    cuts = statistics.quantiles(latencies, n=100)
    return len(latencies) / RUN_S, cuts[49], cuts[98]


def _put_range(kind, url, start, stop):
    store = kind(url)
    with closing(store.client):
        for first in range(start, stop, BATCH_ROWS):
            numbers = range(first, min(stop, first + BATCH_ROWS))
            store.put_many([(key_of(number), row_of(number)) for number in numbers])


def _serve_once(kind):
    with fresh_folder() as folder, kind.running(folder) as url:
        store, pairs = kind(url), [(key_of(number), row_of(number)) for number in range(ROWS)]
        started = time.perf_counter()
        for first in range(0, ROWS, BATCH_ROWS):
            store.put_many(pairs[first : first + BATCH_ROWS])
        yield "Batched puts", (ROWS / (time.perf_counter() - started),)
        time.sleep(RUN_S)  # Both go on working for a while after a load.
        started = time.perf_counter()
        scanned = sum(1 for _ in store.scan())
        yield "Scanned rows", (scanned / (time.perf_counter() - started),)
        assert list(store.scan()) == sorted(pairs)
        store.client.close()
        for operation, label in ("get", "Gets"), ("put", "Durable puts"):
            yield f"{label}, one client", calls(kind, url, operation, 1)
            yield f"{label}, {CLIENTS} clients", calls(kind, url, operation, CLIENTS)


def serving(repeat):
    runs = {}
    for _ in range(repeat):
        for kind in MongoDB, Asyncmr:
            for label, figures in _serve_once(kind):
                print(kind.name, label, figures, file=sys.stderr)
                runs.setdefault(label, {}).setdefault(kind, []).append(figures)
    for label, by_kind in runs.items():
        ours, theirs = (statistics.median_low(by_kind[kind]) for kind in (Asyncmr, MongoDB))
        yield f"| {label} | {_shown(*ours)} | {_shown(*theirs)} | {ours[0] / theirs[0]:.2f}× |"


def _shown(rate, p50=None, p99=None):
    return f"{rate:,.0f}/s" + (f"; p50 {p50:.2f} ms, p99 {p99:.2f} ms" if p50 else "")


class Generate(asyncmr.Job):
    """Each line of the input is the number of a row."""

    def map(self, offset, line):
        yield key_of(int(line)), row_of(int(line))


def load_by_job(client, rows):
    """Return the seconds from submission until every region answers."""
    client.write("/numbers", "".join(f"{number}\n" for number in range(rows)), overwrite=True)
    started = time.perf_counter()
    client.run(Generate, "/numbers", "table://rows")
    table = client.table("rows")
    while not all(region.worker for region in table.info().regions):
        time.sleep(0.05)
    seconds, sample = time.perf_counter() - started, range(0, rows, 997)
    assert table.get_many(map(key_of, sample)) == list(map(row_of, sample))
    return seconds


def loading(repeat):
    with fresh_folder() as folder, MongoDB.running(folder) as url:
        loaders = 2 * os.cpu_count()
        edges = [MONGODB_LOADED_ROWS * share // loaders for share in range(loaders + 1)]
        started = time.perf_counter()
        in_processes(_put_range, [(MongoDB, url, *edges[n : n + 2]) for n in range(loaders)])
        theirs = MONGODB_LOADED_ROWS / (time.perf_counter() - started)
    with fresh_folder() as folder, cluster(folder, workers=3) as client:
        ours = LOADED_ROWS / load_by_job(client, LOADED_ROWS)
    yield f"| Loaded rows | {_shown(ours)} | {_shown(theirs)} | {ours / theirs:.2f}× |"


def _shard_hosts():
    descendants = psutil.Process().children(recursive=True)
    return [process for process in descendants if "asyncmr.worker.shard_host" in process.cmdline()]


def tenfold(repeat):
    for rows in LOADED_ROWS // 10, LOADED_ROWS:
        with fresh_folder() as folder, cluster(folder, workers=3) as client:
            load_by_job(client, rows)
            os.sync()
            runs = [calls(Asyncmr, client.url, "get", 1, rows) for _ in range(repeat)]
            calls(Asyncmr, client.url, "get", CLIENTS, rows)
            largest = max(process.memory_info().rss for process in _shard_hosts())
        shown = _shown(*statistics.median_low(runs))
        yield f"| Gets among {rows:,} rows | {shown}; {largest / 1e6:.0f} MB a host | | |"


def _fail_once(number):
    with fresh_folder() as folder, cluster(folder, workers=3) as client:
        table = client.create_table("rows", region_size="1GB")
        _put_range(Asyncmr, client.url, 0, FAILOVER_ROWS)
        time.sleep(RUN_S)
        [region], [host] = table.info().regions, _shard_hosts()
        assert region.size > 256e6 and table.get(key_of(0))
        owner = [host.parent(), host]
        started = time.perf_counter()
        for process in owner:
            process.send_signal(number)
        try:
            assert table.get(key_of(FAILOVER_ROWS - 1)) == row_of(FAILOVER_ROWS - 1)
            table.put("new", {"n": 1})
            return time.perf_counter() - started
        finally:
            for process in owner if number == signal.SIGSTOP else []:
                process.resume()


def failover(repeat):
    for label, number in ("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP):
        seconds = statistics.median(_fail_once(number) for _ in range(repeat))
        yield f"| A {label} owner's rows are read and written again | {seconds:.1f} s | | |"


def main():
    parts = {part.__name__: part for part in (serving, loading, tenfold, failover)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(parts))
    parser.add_argument("--repeat", type=int, default=3, help="runs of each; the median counts")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(parts):
        parser.error(f"no comparison is named {min(unknown)}")
    print("| Work | asyncmr | MongoDB | Speed |\n|---|---|---|---|")
    for name in arguments.names or parts:
        for line in parts[name](arguments.repeat):
            print(line, flush=True)


if __name__ == "__main__":
    main()
