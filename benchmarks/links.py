"""A job between two workers on a limited link, with and without a compressed shuffle: links.py

It needs root, `ip` and `tc`. The link is made of network namespaces, and reaches nothing else.
"""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import data
import jobs
import run
from contenders import ASYNCMR, TOKEN, fresh_folder, timed

import asyncmr

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.namespaces import Network

JOBS = {"group": (jobs.Group, "events"), "join": (jobs.Join, "users orders")}
RATES = "100mbit", "1gbit", "10gbit"
# A worker that never learns of a wait for the link never compresses.
UNCOMPRESSED = """import asyncmr.cli, asyncmr.worker.link_compressor as module
module.LinkCompressor.note_wait = lambda *_: None
asyncmr.cli.main()"""


def client_side(url, name, target):
    """Runs on the coordinator's host. The output has one copy, so only the shuffle is sent."""
    job, sources = JOBS[name]
    with asyncmr.Client(url, TOKEN) as client:
        while len(client.cluster().workers) < 2:
            time.sleep(0.1)
        for number, source in enumerate(sources.split()):
            client.upload(data.path_of(source), f"/in/{number}")
        print(flush=True)
        input()  # The link is limited now.
        started = time.perf_counter()
        client.run(job, "/in", "/out", replication=1)
        print(time.perf_counter() - started, flush=True)
        input()
        client.download("/out", target, merge=False)


def measure(name, rate, worker_program):
    with fresh_folder() as folder, Network("a", "b") as network, ExitStack() as stack:

        def start(host, *command, **options):
            environment = os.environ | {"ASYNCMR_TOKEN": TOKEN}
            process = subprocess.Popen([*network.on(host), *command], env=environment, **options)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        def shape(*words):
            for host in network.addresses:
                timed([*network.on(host), "tc", "qdisc", words[0], "dev", "eth0", *words[1:]])

        url, quiet = f"http://{network.addresses['a']}:8470", {"stdout": subprocess.DEVNULL}
        common = "--log-level", "error", "--data-dir"
        start("a", *ASYNCMR, "coordinator", "--listen", url[7:], *common, folder / "c", **quiet)
        for host, address in network.addresses.items():
            flags = "--coordinator", url, "--name", host, "--slots", "1", "--listen", f"{address}:0"
            start(host, *worker_program, "worker", *flags, *common, folder / host, **quiet)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        client = start("a", sys.executable, __file__, url, name, folder / "out", **pipes)
        client.stdout.readline()
        shape("add", "root", "tbf", "rate", rate, "burst", "1mb", "latency", "20ms")
        print(file=client.stdin, flush=True)
        seconds = float(client.stdout.readline())
        shape("delete", "root")
        client.communicate("\n")
        return seconds, run.fingerprint(folder / "out")


def main():
    print("| Job | Link | Uncompressed | As it is | Speed |\n|---|---|---|---|---|")
    for name in JOBS:
        for rate in RATES:
            plain_s, expected = measure(name, rate, [sys.executable, "-P", "-c", UNCOMPRESSED])
            seconds, output = measure(name, rate, ASYNCMR)
            assert output == expected and output.rows
            times = f"{plain_s:.3g} s | {seconds:.3g} s | {plain_s / seconds:.2f}×"
            print(f"| {name} | {rate} | {times} |", flush=True)


if __name__ == "__main__":
    client_side(*sys.argv[1:]) if sys.argv[1:] else main()
