"""Writes the data directories of a release: PYTHONPATH=tests python THIS release-X.Y.Z.tar.gz

Never replace one that has been released.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from support.cluster import Cluster
from support.waiting import until

FOR_EVER = "--trash-time", 10**10, "--history-time", 10**10, "--audit-time", "99999d"
COUNT = """import asyncmr, os, time

class Count(asyncmr.Job):
    reduce = asyncmr.aggregate.sum

    def map(self, offset, line):
        for word in line.split():
            yield (word, len(word)), 0.5

class Held(asyncmr.Job):
    def reduce(self, key, values):
        while "HOLD" in os.environ:
            time.sleep(1)
        yield key, *values

job = asyncmr.Pipeline(Count, Held)
"""


def fill(cluster):
    cluster.start(*FOR_EVER, workers=0)
    cluster.add_worker("w1", prefix=["env", "HOLD=600"])
    client = cluster.client
    client.write("/text/é", "a bb a\n" * 400, block_size=1024)
    client.write("/deleted", "in the trash")
    client.delete("/deleted")
    client.mkdir("/empty")
    client.run("wordcount", "/text", "/ended", output_format="msgpack", name="ended")
    (cluster.folder / "held.py").write_text(COUNT)
    job = client.submit(cluster.folder / "held.py", "/text", "/running", name="running")
    until(lambda: [(s.name, s.running) for s in job.status().stages[-1:]] == [("Held reduce", 1)])
    commands = (
        "-mapper",
        "sh -c 'sleep ${HOLD:-0}; cut -c3-4'",
        "-reducer",
        "uniq",
        "-Dmapred.job.name=queued",
    )
    cluster.cli("streaming", "-input", "/text", "-output", "/queued", *commands, "-background")
    cluster.kill("coordinator")
    cluster.kill("w1")


def anonymous(member):
    is_stored = not member.name.endswith(("lock", "-shm", "/shards"))
    return member.replace(uname="", gname="", deep=False) if is_stored else None


def pack(cluster, names, file_name):
    with tarfile.open(Path(__file__).with_name(file_name), "x:gz") as tar:
        for name in names:
            tar.add(cluster.folder / name, name, filter=anonymous)


def unpack(cluster, file_name):
    with tarfile.open(Path(__file__).with_name(file_name)) as tar:
        tar.extractall(cluster.folder, filter="data")


def archive(fill, file_name):
    """Store what `fill` leaves in a new cluster."""
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        fill(cluster)
        pack(cluster, ["coordinator", "w1"], file_name)


def start_from(cluster, file_name):
    """Start a cluster on what `archive` stored, and return its client."""
    unpack(cluster, file_name)
    return cluster.start(*FOR_EVER, workers=1).client


if __name__ == "__main__":
    archive(fill, sys.argv[1])
