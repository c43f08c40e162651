"""Finds the processes and files behind a table in a cluster of real processes."""

import random
from contextlib import closing

import apsw
import psutil

from asyncmr.shards import records
from asyncmr.storage.metadata import database
from support.waiting import until


def shard_host(cluster, worker):
    children = psutil.Process(cluster.processes[worker].pid).children()
    return next((child for child in children if "shard_host" in " ".join(child.cmdline())), None)


def owners(table):
    """The worker of each region, once all are served."""
    return until(lambda: all(found := [r.worker for r in table.info().regions]) and found)


def stored_shards(cluster):
    path = str(cluster.folder / "coordinator" / database.FILE_NAME)
    with closing(apsw.Connection(path, apsw.SQLITE_OPEN_READONLY)) as sql:
        sql.set_busy_timeout(10_000)
        return [records.DECODER.decode(row[0]) for row in sql.execute("SELECT record FROM shards")]


def random_rows(count, size=200):
    generator = random.Random(count)
    return [(key, {"data": generator.randbytes(size)}) for key in range(count)]


def disk_bytes(cluster):
    """The size of the workers' replicas, open segments and local copies of rows."""
    total = 0
    for pattern in "*/blocks/*/*", "*/segments/*", "*/shards/**/*.sst", "*/shards/*/cache/*":
        try:
            total += sum(path.stat().st_size for path in cluster.folder.glob(pattern))
        except FileNotFoundError:
            return disk_bytes(cluster)
    return total
