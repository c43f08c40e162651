"""Uploads, jobs, tables, topics, an index and a continuous job go on while parts fail."""

import asyncio
import os
import random
import threading
import time
import zlib
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import psutil
import pytest

import asyncmr
from support.cluster import TOKEN, Cluster
from support.continuous import caught_up
from support.document_clients import FIELDS, DocumentHistories
from support.etcd import Etcd
from support.jobs import WordCount, assert_counted, prose
from support.record_clients import RecordHistories
from support.row_clients import RowHistories
from support.standbys import StandbyCluster
from support.waiting import until

FAULTS = int(os.environ.get("FAULTS") or 200)
HAS_STANDBYS = bool(os.environ.get("STANDBYS"))
WORKERS = "w1", "w2", "w3", "w4"
TABLE_CLIENTS = 4


class Scatter(asyncmr.Job):
    """A map that runs again sends its lines to other reducers."""

    def map(self, offset, line):
        yield os.urandom(2), offset

    def reduce(self, key, offsets):
        yield from ((None, offset) for offset in offsets)


class Numbering(asyncmr.Job):
    """A record that took effect twice, or never, would shift the numbers after it."""

    max_attempts = 100

    def map(self, key, value):
        yield zlib.crc32(repr(value).encode()) % 10, 1

    def reduce(self, key, ones):
        for _ in ones:
            self.context.state["seen"] = seen = self.context.state.get("seen", 0) + 1
            yield key, seen


def assert_numbered(client, job):
    status = caught_up(job)
    expected, found = defaultdict(list), defaultdict(list)
    for record in client.topic("records").read():
        [(key, _)] = Numbering().map(record.key, record.value)
        expected[key].append(len(expected[key]) + 1)
    for record in client.topic("numbered").read():
        found[record.key].append(record.value)
    assert found == expected
    return status.counters["job"]["batches"]


class Load:
    def __init__(self, client):
        self.client = client
        self.is_over = threading.Event()
        self.acknowledged = {}  # Each file's seed and size.
        self.tally = Counter()
        self.rows = RowHistories("abcdefghijkl", random.Random(0), time.monotonic, text_size=2000)
        self.records = RecordHistories(random.Random(0), text_size=2000)
        self.documents = DocumentHistories(random.Random(0), text_size=20_000)

    def check_file(self, path):
        seed, size = self.acknowledged[path]
        assert self.client.read(path) == random.Random(seed).randbytes(size), path

    def upload(self):
        for seed in count():
            if self.is_over.wait(0.2):
                return
            chosen = random.Random(seed)
            path, size = f"/files/{seed}", chosen.randrange(3 << 19)
            try:
                self.client.write(path, random.Random(seed).randbytes(size), block_size="512KiB")
            except asyncmr.Unavailable:
                self.tally["refused uploads"] += 1
                continue
            self.acknowledged[path] = seed, size
            self.tally.update({"files": 1, "bytes": size})
            self.check_file(chosen.choice(list(self.acknowledged)))

    def compute(self, text):
        offsets = [0, *(at + 1 for at, byte in enumerate(text[:-1]) if byte == 10)]
        for number in count():
            if self.is_over.is_set():
                return
            output, options = f"/out/{number}", {"reducers": 3, "max_attempts": 100}
            if number % 2:
                job = self.client.submit(WordCount, "/text", output, **options)
                assert_counted(self.client, job, text, output)
            else:
                self.client.run(Scatter, "/text", output, **options)
                assert sorted(map(int, self.client.read(output).split())) == offsets
            self.tally["jobs"] += 1

    async def repeat(self, what, operation):
        async with asyncmr.AsyncClient(self.client.url, TOKEN) as client:
            while not self.is_over.is_set():
                try:
                    await operation(client)
                    self.tally[what] += 1
                except asyncmr.Unavailable:
                    self.tally[f"failed {what}"] += 1
                    await asyncio.sleep(0.5)
                await asyncio.sleep(0.02)

    async def use_shards(self):
        rows = "row operations", lambda client: self.rows.choose()(client.table("rows"))
        appends = "appends", lambda client: self.records.append(client.topic("records"))
        index = "index operations", lambda client: self.documents.choose()(client.index("texts"))
        clients = [rows] * TABLE_CLIENTS + [appends, index]
        await asyncio.gather(*(self.repeat(*work) for work in clients))

    async def check_shards(self):
        async with asyncmr.AsyncClient(self.client.url, TOKEN) as client:
            await self.rows.read_range(client.table("rows"))
            await self.records.check(client.topic("records"))
            await self.documents.search(client.index("texts"))
        self.rows.check("the table")


class Faults:
    def __init__(self, cluster, chosen):
        self.cluster, self.chosen = cluster, chosen
        self._damaged = set()

    def kill_worker(self):
        self.cluster.restart(self.chosen.choice(WORKERS))
        return True

    def kill_coordinator(self):
        self.cluster.restart("coordinator")
        return True

    def freeze_worker(self):
        self.cluster.freeze(name := self.chosen.choice(WORKERS))
        time.sleep(self.chosen.uniform(0.2, 3))  # On either side of the timeout.
        self.cluster.thaw(name)
        return True

    def kill_runner(self):
        with suppress(psutil.Error, IndexError):
            worker = psutil.Process(self.cluster.processes[self.chosen.choice(WORKERS)].pid)
            self.chosen.choice(worker.children()[0].children()).kill()
            return True

    def _shard_host(self):
        workers = [psutil.Process(self.cluster.processes[name].pid) for name in WORKERS]
        children = [child for worker in workers for child in worker.children()]
        return self.chosen.choice([c for c in children if "shard_host" in " ".join(c.cmdline())])

    def kill_shard_host(self):
        with suppress(psutil.Error, IndexError):
            self._shard_host().kill()
            return True

    def freeze_shard_host(self):
        with suppress(psutil.Error, IndexError):
            (host := self._shard_host()).suspend()
            try:
                time.sleep(self.chosen.uniform(0.2, 3))  # On either side of its lease's end.
            finally:
                host.resume()
            return True

    def damage_replica(self):
        """Each block at most once, since the promise needs a good replica to remain."""
        replicas = self.cluster.replicas()
        copies = Counter(path.name for path in replicas)
        path = self.chosen.choice(replicas)
        if copies[path.name] < 3 or path.name in self._damaged:
            return False
        self._damaged.add(path.name)
        with suppress(FileNotFoundError), path.open("r+b") as file:
            first = file.read(1)[0]
            os.pwrite(file.fileno(), bytes([first ^ 1]), 0)
            return True


class StandbyFaults(Faults):
    def _active(self):
        """Each fault waits for the last to be mended, since only one disk may be lost at a time."""
        return self.cluster.until_level(*self.cluster.urls, most_lag=1000)

    def kill_coordinator(self):
        self.cluster.restart(self.chosen.choice([self._active(), *self.cluster.urls]))
        return True

    def erase_coordinator(self):
        self.cluster.erase(name := self._active())
        self.cluster.restart(name)
        return True

    def freeze_coordinator(self):
        self.cluster.freeze(name := self._active())
        time.sleep(self.chosen.uniform(3, 9))  # On either side of etcd's patience.
        self.cluster.thaw(name)
        return True

    def hand_over(self):
        self._active()
        with suppress(asyncmr.Conflict):  # The standbys may just have lost touch with etcd.
            return self.cluster.client.failover()

    def kill_etcd_member(self):
        self.cluster.etcd.kill(member := self.chosen.randrange(3))
        self.cluster.etcd.start(member).call("kv/range", member, key="AA==")
        return True


@pytest.fixture
def own(tmp_path):
    if not HAS_STANDBYS:
        with Cluster(tmp_path / "cluster") as cluster:
            yield cluster
        return
    with Etcd(tmp_path / "etcd", 3) as etcd, StandbyCluster(tmp_path / "cluster", etcd) as cluster:
        yield cluster


@pytest.mark.timeout(600 + 10 * FAULTS)
def test_nothing_is_lost(own):
    own.start("--worker-timeout", 2, "--repair-delay", 1, workers=len(WORKERS))
    own.client.write("/text", text := prose(60_000), block_size="200KiB")
    own.client.create_table("rows", region_size="8KiB")
    own.client.create_topic("records", partitions=2)
    own.client.create_index("texts", fields=FIELDS, shards=2)
    continuous = asyncmr.Continuous(Numbering, name="numbering", stateful=True)
    numbering = own.client.submit(continuous, "topic://records", "topic://numbered")
    load, chosen, done = Load(own.client), random.Random(0), Counter()
    kind_of_faults = StandbyFaults if HAS_STANDBYS else Faults
    faults = kind_of_faults(own, chosen)
    kinds = [name for name in dir(kind_of_faults) if not name.startswith("_")]

    with ThreadPoolExecutor() as pool:
        running = [
            pool.submit(load.upload),
            pool.submit(load.compute, text),
            pool.submit(asyncio.run, load.use_shards()),
        ]
        try:
            while done.total() < FAULTS and not any(work.done() for work in running):
                time.sleep(chosen.uniform(0, 0.8))
                kind = chosen.choice(kinds)
                done[kind] += bool(getattr(faults, kind)())
        finally:
            load.is_over.set()
        for work in running:
            work.result()

    until(lambda: own.client.fsck().healthy, 120)
    for path in load.acknowledged:
        load.check_file(path)
    asyncio.run(load.check_shards())
    load.tally["batches"] = assert_numbered(own.client, numbering)
    load.tally["regions"] = own.client.table("rows").info().region_count
    print(f"faults: {dict(done)}\nverified: {dict(load.tally)}")
    assert all(load.tally[what] for what in ("files", "jobs", "row operations", "batches"))
    assert load.tally["index operations"]
    assert load.tally["regions"] > 1
