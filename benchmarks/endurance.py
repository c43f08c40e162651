"""Two continuous jobs run for many batches, and nothing that they keep may grow meanwhile."""

import argparse
import os
import sqlite3
import statistics
import time
from contextlib import closing

import psutil
from contenders import cluster, fresh_folder
from streams import Views

import asyncmr

REPORTS = 5


def metadata(folder):
    """The size of the pages that are in use, and the number of blocks."""
    [path] = folder.rglob("metadata.sqlite")
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as sql:
        names = "page_count", "freelist_count", "page_size"
        pages, free, size = (sql.execute(f"PRAGMA {name}").fetchone()[0] for name in names)
        return (pages - free) * size, sql.execute("SELECT count(*) FROM blocks").fetchone()[0]


def memory():
    return sum(each.memory_full_info().pss for each in psutil.Process().children(recursive=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=20_000, help="of each job")
    batches = parser.parse_args().batches
    with fresh_folder() as folder, cluster(folder) as client:
        topic = client.create_topic("clicks", partitions=2, retention=60)
        seconds = {"time": lambda click: click["time"], "window": 1, "idle": None}
        jobs = [
            client.submit(asyncmr.Continuous(Views, name=name, **more), "topic://clicks", output)
            for name, more, output in [
                ("totals", {}, "table://views"),
                ("seconds", seconds, "/out"),
            ]
        ]
        print("| Batches | Metadata | Parts | Blocks | Files on disk | Memory | A batch of each |")
        print("|---|---|---|---|---|---|---|")
        times = []
        for number in range(1, batches + 1):
            began = time.perf_counter()
            topic.append([{"time": number, "page": f"/p/{(number + n) % 100}"} for n in range(5)])
            while any(job.status().lag for job in jobs):
                time.sleep(0.004)
            times.append(time.perf_counter() - began)
            if number % (batches // REPORTS) == 0:
                size, blocks = metadata(folder)
                files = sum(len(names) for _, _, names in os.walk(folder))
                parts, median_ms = client.usage("/out").files, 1000 * statistics.median(times)
                print(
                    f"| {number:,} | {size / 1e3:.0f} kB | {parts} | {blocks} | {files} "
                    f"| {memory() / 1e6:.0f} MB | {median_ms:.0f} ms |",
                    flush=True,
                )
                times.clear()
        assert all(job.cancel().counters["job"]["batches"] >= batches for job in jobs)
        assert sum(row["value"] for _, row in client.table("views").scan()) == 5 * batches
        assert len(client.read("/out").splitlines()) == 5 * (batches - 2)


if __name__ == "__main__":
    main()
