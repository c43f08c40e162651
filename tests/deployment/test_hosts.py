"""A coordinator, three workers and a client, each on a host of its own."""

import json
import os
import random
import shutil

import pytest

from support import commands
from support.cluster import Cluster
from support.jobs import counts_of, prose
from support.namespaces import Network
from support.waiting import until

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("ip"), reason="network namespaces need root and iproute2"
)
WORKERS = "w1", "w2", "w3"
DATA = random.Random(0).randbytes(20 << 20)
# The gate is a named pipe, which reaches across namespaces.
HELD = """import asyncmr, os

class Held(asyncmr.Job):
    params = {"gate": ""}
    reduce, speculative = asyncmr.aggregate.sum, False

    def map(self, offset, line):
        if offset == 0 and os.path.exists(gate := self.params["gate"]):
            print(self.context.worker, file=open(gate + ".who", "w"), flush=True)
            open(gate).read()
        yield from ((word, 1) for word in line.split())
"""


class Hosts:
    def __init__(self, cluster, network):
        self.cluster, self.network = cluster, network
        flags = "--listen", "0.0.0.0:8470", "--worker-timeout", 3, "--data-dir", "coordinator"
        cluster.spawn("coordinator", "coordinator", *flags, prefix=network.on("head"))
        cluster.url = cluster.wait_for_log("coordinator", r"is up at (\S+)/")[1]
        for name in WORKERS:
            cluster.spawn_worker(name, "--slots", 1, prefix=network.on(name))
        until(lambda: self.states() == dict.fromkeys(WORKERS, "live"))

    def cli(self, *words, **options):
        command = [*self.network.on("client"), *commands.ASYNCMR, *words]
        return commands.run(command, env=self.cluster.env, **options).stdout

    def states(self):
        workers = json.loads(self.cli("admin", "workers", "--json"))["workers"]
        return {worker["name"]: worker["state"] for worker in workers}


@pytest.fixture
def hosts(tmp_path):
    with Network("head", "client", *WORKERS) as network, Cluster(tmp_path / "cluster") as cluster:
        yield Hosts(cluster, network)


@pytest.mark.parametrize("reaches_workers", [True, False])
def test_blocks_pass_through_the_coordinator_only_if_they_must(hosts, tmp_path, reaches_workers):
    if not reaches_workers:
        hosts.network.cut("client", *WORKERS)
    (tmp_path / "data").write_bytes(DATA)
    hosts.cli("fs", "put", tmp_path / "data", "/data", "--block-size", "6MiB")

    assert hosts.cli("fs", "cat", "/data", text=False) == DATA
    assert round(hosts.network.received_bytes("head") / len(DATA)) == (0 if reaches_workers else 2)


@pytest.mark.parametrize("reaches_workers", [True, False])
def test_rows_pass_through_the_coordinator_only_if_they_must(hosts, reaches_workers):
    if not reaches_workers:
        hosts.network.cut("client", *WORKERS)
    rows = [{"key": f"{n:03}", "cells": {"text": DATA[n :: 1 << 10].hex()}} for n in range(250)]
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    hosts.cli("table", "create", "rows", "--split", "080", "--split", "160")
    hosts.cli("table", "put", "rows", "-", input=lines)

    assert hosts.cli("table", "scan", "rows") == lines
    assert round(hosts.network.received_bytes("head") / len(lines)) == (0 if reaches_workers else 2)


def test_a_region_leaves_a_worker_that_is_cut_off(hosts):
    def owner():
        return json.loads(hosts.cli("table", "info", "rows", "--json"))["regions"][0]["worker"]

    hosts.cli("table", "create", "rows")
    hosts.cli("table", "increment", "rows", "k", "n")
    victim = owner()
    hosts.network.cut(victim, "head", "client", *(name for name in WORKERS if name != victim))

    assert hosts.cli("table", "increment", "rows", "k", "n") == "2\n"
    assert owner() not in (victim, None)


@pytest.mark.parametrize("broken", ["partition", "one link"])
def test_the_network_breaks_as_the_shuffle_begins(hosts, tmp_path, broken):
    (tmp_path / "held.py").write_text(HELD)
    os.mkfifo(gate := tmp_path / "gate")
    hosts.cli(
        "fs", "put", "-", "/in", "--block-size", 8192, input=(text := prose(3000)), text=False
    )
    flags = "-i", "/in", "-o", "/out", "-r", 3, "-p", f"gate={gate}", "--detach"
    job = hosts.cli("run", tmp_path / "held.py", *flags).strip()

    def one_map_is_left():
        stage = json.loads(hosts.cli("job", "status", job, "--json"))["stages"][-1]
        return stage["done"] == stage["tasks"] - 1

    with gate.open("w"):
        until(one_map_is_left)
        holding = (tmp_path / "gate.who").read_text().strip()
        victim, other = (name for name in WORKERS if name != holding)
        hosts.network.cut(victim, *([other, holding, "head"] if broken == "partition" else [other]))
        gate.unlink()
    hosts.cli("job", "wait", job)

    rows = map(str.split, hosts.cli("fs", "cat", "/out").splitlines())
    assert sorted((word, int(count)) for word, count in rows) == sorted(counts_of(text).items())
    assert hosts.states()[victim] == ("dead" if broken == "partition" else "live")
    assert "failed on" in (log := hosts.cluster.log("coordinator")) or "is dead" in log
    hosts.network.heal()
    until(lambda: hosts.states()[victim] == "live")


def test_a_worker_that_cannot_be_reached_is_told_so(hosts):
    hosts.cluster.spawn_worker("lost", "--advertise", "10.99.0.77:1", prefix=hosts.network.on("w1"))

    assert "cannot reach worker lost at http://10.99.0.77:1" in hosts.cluster.refusal("lost")
