"""What standby coordinators cost, and how long a takeover takes. Needs `etcd` on the PATH."""

import argparse
import asyncio
import itertools
import os
import shutil
import statistics
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp
import large
import uvloop
from contenders import fresh_folder

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.cluster import TOKEN, Cluster
from support.etcd import Etcd
from support.standbys import StandbyCluster
from support.waiting import until

LOAD_S = 10
WORKERS = "w1", "w2", "w3"


@contextmanager
def started(folder, has_standbys):
    """Yields a cluster with no workers yet, and the URL of its active coordinator."""
    with ExitStack() as stack:
        if has_standbys:
            etcd = stack.enter_context(Etcd(folder / "etcd", 3))
            cluster = stack.enter_context(StandbyCluster(folder, etcd))
        else:
            cluster = stack.enter_context(Cluster(folder))
        cluster.start_coordinator()
        yield cluster, cluster.urls[cluster.until_level()] if has_standbys else cluster.url


async def _make_directory(send, name):
    await send("POST", f"mkdir/{name}")


async def _put_file(send, name):
    await send("PUT", f"files/{name}", data=os.urandom(1000))


async def _life_of_a_file(send, name):
    await send("PUT", f"files/{name}")
    await send("GET", f"stat/{name}")
    await send("POST", f"rename/{name}", json={"to": f"/{name}.moved"})
    await send("GET", f"stat/{name}.moved")
    await send("DELETE", f"files/{name}.moved")


WORK = {
    "Create, stat, rename, stat and delete; 64 clients": (_life_of_a_file, 64),
    "`mkdir`; 64 clients": (_make_directory, 64),
    "`mkdir`; 16 clients": (_make_directory, 16),
    "`mkdir`; 1 client": (_make_directory, 1),
    "Files of 1 KB; 16 clients": (_put_file, 16),
}


async def _rate(url, folder, work, clients):
    numbers, requests = itertools.count(), itertools.count()

    async def send(method, route, **body):
        async with session.request(method, f"{url}/v1/{route}", **body) as response:
            await response.read()
            next(requests)

    async def keep_busy():
        while time.perf_counter() < began + LOAD_S:
            await work(send, f"{folder}/{next(numbers)}")

    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
        began = time.perf_counter()
        await asyncio.gather(*(keep_busy() for _ in range(clients)))
        return next(requests) / (time.perf_counter() - began)


def rates(has_standbys):
    with fresh_folder() as folder, started(folder, has_standbys) as (cluster, url):
        for name in WORKERS[:2]:
            cluster.add_worker(name)
        return [uvloop.run(_rate(url, n, *work)) for n, work in enumerate(WORK.values())]


def throughput(repeat):
    runs = [(rates(False), rates(True)) for _ in range(repeat)]
    print("| Requests a second | Alone | With standbys | Ratio |\n|---|---|---|---|")
    for index, name in enumerate(WORK):
        alone, shared = (statistics.median(run[side][index] for run in runs) for side in (0, 1))
        print(f"| {name} | {alone:,.0f} | {shared:,.0f} | {shared / alone:.2f}× |")


def _pause_s(cluster, harm):
    """From the fault until a client has read a stored file and written another."""
    client, active = cluster.client, cluster.until_level("c1", "c2", "c3")
    until(lambda: all(worker.state == "live" for worker in client.cluster().workers), 120)
    until(lambda: client.fsck().healthy, 120)
    began = time.perf_counter()
    getattr(cluster, harm)(active)
    assert client.read(f"/all/{large.file_name(0)}") == large.CONTENT
    client.write(f"/after/{began}", "x")
    pause_s = time.perf_counter() - began
    cluster.restart(active)
    return pause_s


def takeover(repeat):
    print("\n| Files | After a kill | After a freeze |\n|---|---|---|")
    for count in 1000, 1_000_000:
        with fresh_folder() as folder:
            blocks = asyncio.run(large.fill_namespace(folder / "c1", count))
            large.store_replicas(blocks, [folder / name for name in WORKERS])
            for name in "c2", "c3":
                shutil.copytree(folder / "c1", folder / name)
            os.sync()
            with started(folder, True) as (cluster, _):
                for name in WORKERS:
                    cluster.spawn_worker(name, "--scan-rate", 1)
                until(lambda: all("joined" in cluster.log(name) for name in WORKERS), 600)
                pauses = ([_pause_s(cluster, h) for _ in range(repeat)] for h in ("kill", "freeze"))
                cells = [f"{statistics.median(p):.1f} s, at most {max(p):.1f}" for p in pauses]
            print(f"| {count:,} | {' | '.join(cells)} |", flush=True)


def main():
    measurements = {"throughput": throughput, "takeover": takeover}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(measurements))
    parser.add_argument("--repeat", type=int, default=3, help="runs of each; the median counts")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - measurements.keys():
        parser.error(f"no measurement is named {min(unknown)}")
    for name in arguments.names or measurements:
        measurements[name](arguments.repeat)


if __name__ == "__main__":
    main()
