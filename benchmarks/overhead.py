"""Rates of small things, beside an earlier release or a peer: overhead.py RELEASE_PYTHON [NAME...]

`puts` needs SeaweedFS's `weed` on the PATH.
"""

import argparse
import asyncio
import filecmp
import itertools
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import aiohttp
import uvloop
from contenders import TOKEN, cluster, timed

TASKS, FILES, CONNECTIONS, PUT_S = 3000, 10_000, 16, 15
EMPTY_TASKS = f"""
import sys, time, asyncmr
with asyncmr.Client(sys.argv[1]) as client:
    client.write("/empty", "\\n" * {TASKS})
    started = time.perf_counter()
    result = client.run("wordcount", "/empty", split_size=1, reducers=0)
    print(result.counters["job"]["maps"] / (time.perf_counter() - started))
"""


def program_of(python):
    return [python, "-P", "-m", "asyncmr"]


def empty_tasks(python, folder):
    with cluster(folder, program=program_of(python)) as client:
        command = [python, "-P", "-c", EMPTY_TASKS, client.url]
        return {"Empty tasks": float(timed(command, env={"ASYNCMR_TOKEN": TOKEN})[1])}


def small_files(python, folder):
    (folder / "in").mkdir()
    names = list(map(str, range(FILES)))
    for name in names:
        (folder / "in" / name).write_bytes(os.urandom(1000))
    os.sync()
    with cluster(folder / "cluster", program=program_of(python)) as client:
        fs = [*program_of(python), "fs"]
        environment = {"ASYNCMR_TOKEN": TOKEN, "ASYNCMR_URL": client.url}
        put_s, _ = timed([*fs, "put", folder / "in", "/in"], env=environment)
        get_s, _ = timed([*fs, "get", "/in", folder / "out"], env=environment)
        assert all(len(client.stat(f"/in/{n}").blocks[0].workers) == 2 for n in names[::100])
    assert filecmp.cmpfiles(folder / "in", folder / "out", names, shallow=False)[0] == names
    return {"`fs put` of files of 1 KB": FILES / put_s, "`fs get` of them": FILES / get_s}


async def _put_rate(url, headers):
    body, numbers = os.urandom(1000), itertools.count()

    async def keep_putting(session, deadline):
        while time.perf_counter() < deadline:
            async with session.put(f"{url}/{next(numbers)}", data=body) as response:
                await response.read()

    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
        async with asyncio.timeout(120):  # A server may listen long before it can store.
            while True:
                with suppress(aiohttp.ClientError):
                    for _ in range(100):  # SeaweedFS makes its volumes as they are needed.
                        (await session.put(f"{url}/{uuid.uuid4()}", data=body)).close()
                    break
                await asyncio.sleep(0.5)
        started = time.perf_counter()
        await asyncio.gather(*(keep_putting(session, started + PUT_S) for _ in range(CONNECTIONS)))
        count, seconds = next(numbers), time.perf_counter() - started
        async with session.get(f"{url}/{count - 1}") as response:
            assert await response.read() == body
    return {"Single PUTs of 1 KB": count / seconds}


def our_puts(folder):
    with cluster(folder) as client:
        headers = {"Authorization": f"Bearer {TOKEN}"}
        return uvloop.run(_put_rate(f"{client.url}/v1/files/bucket", headers))


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def seaweedfs(folder):
    """Its filer's URL. That is faster than its S3 port, which passes requests on to it."""
    names = (
        f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    )
    ports = {name: _free_port() for name in names}
    flags = (
        "-filer",
        "-volume.max=64",
        "-master.volumeSizeLimitMB=1024",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
    )
    command = ["weed", "server", f"-dir={folder}", *flags, *(f"-{n}={p}" for n, p in ports.items())]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            yield f"http://127.0.0.1:{ports['filer.port']}"
        finally:
            process.kill()


def seaweedfs_puts(folder):
    with seaweedfs(folder) as url:
        return uvloop.run(_put_rate(f"{url}/bucket", {}))


def median_rates(contenders, repeat):
    """For each contender, its rate in each kind of work. They take turns."""
    runs = [[] for _ in contenders]
    for _, (contender, own) in itertools.product(range(repeat), zip(contenders, runs, strict=True)):
        with tempfile.TemporaryDirectory(prefix="asyncmr-bench-") as folder:
            os.sync()
            own.append(contender(Path(folder)))
        print(own[-1], file=sys.stderr)
    return [{work: statistics.median(r[work] for r in own) for work in own[0]} for own in runs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="a Python that has the earlier release installed")
    parser.add_argument("names", nargs="*", metavar="NAME", help="tasks, files, puts")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each; the median counts")
    arguments = parser.parse_args()
    pythons = sys.executable, arguments.release
    comparisons = {
        "tasks": ("0.1.0", [partial(empty_tasks, python) for python in pythons]),
        "files": ("0.1.0", [partial(small_files, python) for python in pythons]),
        "puts": ("SeaweedFS", [our_puts, seaweedfs_puts]),
    }
    if unknown := set(arguments.names) - comparisons.keys():
        parser.error(f"no comparison is named {min(unknown)}")
    print("| Work | asyncmr, a second | Peer | Peer, a second | Speed |\n|---|---|---|---|---|")
    for peer, contenders in map(comparisons.get, arguments.names or comparisons):
        ours, theirs = median_rates(contenders, arguments.repeat)
        for work, rate in ours.items():
            ratio = rate / theirs[work]
            print(f"| {work} | {rate:,.0f} | {peer} | {theirs[work]:,.0f} | {ratio:.2f}× |")


if __name__ == "__main__":
    main()
