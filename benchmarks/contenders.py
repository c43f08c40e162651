"""Ways to run a job. Each is called with a new output directory, and returns its seconds."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import data

import asyncmr

ASYNCMR = [sys.executable, "-P", "-m", "asyncmr"]
AWK = Path(__file__).parents[1] / "examples/streaming"
TOKEN = os.environ.setdefault("BENCHMARK_TOKEN", os.urandom(16).hex())  # Child processes share it.


def timed(command, **options):
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return time.perf_counter() - started, done.stdout


@contextmanager
def fresh_folder():
    with tempfile.TemporaryDirectory(prefix="asyncmr-bench-") as folder:
        os.sync()  # Or it would pay for what the one before it wrote.
        yield Path(folder)


@contextmanager
def cluster(folder, workers=2, program=ASYNCMR):
    """`asyncmr cluster` with one slot a worker, as a client of it."""
    flags = "--workers", str(workers), "--slots", "1", "--listen", "127.0.0.1:0"
    command = [*program, "cluster", *flags, "--data-dir", folder, "--log-level", "error"]
    environment = os.environ | {"ASYNCMR_TOKEN": TOKEN}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            with asyncmr.Client(process.stdout.readline().split()[-1], TOKEN) as client:
                yield client
        finally:
            process.terminate()


@dataclass(frozen=True)
class Warm:
    """From submission until the output is committed on both workers, which hold the input."""

    job: Any
    source: str
    options: dict = field(default_factory=dict, hash=False)

    def __call__(self, target):
        with cluster(target.with_name("cluster")) as client:
            for number, name in enumerate(self.source.split()):
                client.upload(data.path_of(name), f"/in/{number}")
            client.write("/warm-up", "a b")
            client.run("wordcount", "/warm-up", "/warmed")
            started = time.perf_counter()
            client.run(self.job, input="/in", output="/out", **self.options)
            seconds = time.perf_counter() - started
            parts = [client.stat(path) for path in client.glob("/out/part-*")]
            assert all(len(block.workers) == 2 for part in parts for block in part.blocks)
            client.download("/out", target, merge=False)
        return seconds


class ThreeWorkers:
    """A warm job. With `undisturbed`, one worker is killed when half of that one's time is up."""

    def __init__(self, job, source, undisturbed=None):
        self.job, self.source, self.undisturbed = job, source, undisturbed
        self.label = "asyncmr, one killed" if undisturbed else "asyncmr, undisturbed"

    def __repr__(self):
        return self.label

    def __call__(self, target):
        with cluster(target.with_name("cluster"), workers=3) as client:
            client.upload(data.path_of(self.source), "/in")
            victim = int(target.with_name("cluster").joinpath("worker-1/lock").read_text())
            started = time.perf_counter()
            job = client.submit(self.job, input="/in", output="/out")
            if self.undisturbed:
                time.sleep(self.undisturbed.seconds / 2 - (time.perf_counter() - started))
                assert not job.status().has_ended
                os.kill(victim, signal.SIGKILL)
            job.wait()
            self.seconds = time.perf_counter() - started
            client.download("/out", target, merge=False)
        return self.seconds


@dataclass(frozen=True)
class Cold:
    """The whole of `asyncmr run`."""

    job: str
    source: str

    def __call__(self, target):
        paths = "-i", data.path_of(self.source), "-o", target
        return timed([*ASYNCMR, "run", "--local", self.job, *paths])[0]


@dataclass(frozen=True)
class Shell:
    """A whole script, with $IN, $OUT, and the awk examples in its directory."""

    label: str
    script: str
    source: str

    def __call__(self, target):
        environment = os.environ | {"IN": data.path_of(self.source), "OUT": target, "LC_ALL": "C"}
        script = f'asyncmr() {{ {shlex.join(ASYNCMR)} "$@"; }}; {self.script}'
        return timed(["sh", "-ec", script], env=environment, cwd=AWK)[0]


@dataclass(frozen=True)
class Curl:
    """One way of a file's trip to a cluster and back, with replication 1."""

    way: Literal["upload", "download"]
    source: str

    def __call__(self, target):
        target.mkdir()
        with cluster(target.with_name("cluster")) as client:
            curl = "curl", "-fsS", "--noproxy", "*", "-H", f"Authorization: Bearer {TOKEN}"
            url = f"{client.url}/v1/files/f"
            upload_s, _ = timed([*curl, "-T", data.path_of(self.source), f"{url}?replication=1"])
            download_s, _ = timed([*curl, "-o", target / "part", url])
        return upload_s if self.way == "upload" else download_s


@dataclass(frozen=True)
class Peer:
    name: str
    job: str
    source: str
    clock: Literal["job", "process"] = "job"

    @property
    def label(self):
        return self.name if self.clock == "job" else f"{self.name}, {self.clock}"

    def __call__(self, target):
        script = Path(__file__).with_name("peers.py")
        command = [sys.executable, script, self.name, self.clock, self.job, target]
        whole_s, said = timed([*command, *map(data.path_of, self.source.split())])
        return whole_s if self.clock == "process" else float(said.split()[-1])
