"""The simulated machines must be as unforgiving as real ones."""

import asyncio
import gc
from random import Random

import pytest
from simulation.machinery import seams
from simulation.machinery.clock import Clock
from simulation.machinery.machine import Machine
from simulation.machinery.network import Network
from simulation.machinery.process import Process

from asyncmr.base import durable


@pytest.fixture
def machine(tmp_path):
    network = Network(Clock(), Random(0))
    with seams.installed(network):
        yield Machine("m", network, tmp_path.resolve())


def run_on(machine, work):
    """Run a blocking function in a process of the machine."""
    Process(machine, "p").call_soon(work)
    machine.clock.run(1)


def crash(machine, loses_power):
    machine.crash(loses_power)
    machine.clock.run(1)


def test_a_power_cut_keeps_what_was_synced_and_may_lose_or_tear_the_rest(machine):
    top, content, outcomes = machine.disk.path, b"x" * 2000, set()

    def write():
        durable.write(top / "synced", content)
        (top / "unsynced").write_bytes(content)

    for _ in range(60):
        run_on(machine, write)
        crash(machine, loses_power=True)

        assert (top / "synced").read_bytes() == content
        if (path := top / "unsynced").exists():
            outcomes.add({content: "whole", b"": "empty"}.get(path.read_bytes(), "torn"))
            machine.disk.erase()
        else:
            outcomes.add("gone")

    assert outcomes == {"gone", "empty", "torn", "whole"}


def test_a_kill_loses_nothing_but_syncs_nothing_either(machine):
    path, survivals = machine.disk.path / "file", []

    for _ in range(10):
        machine.disk.erase()
        path.write_bytes(b"data")
        crash(machine, loses_power=False)
        assert path.read_bytes() == b"data"
        crash(machine, loses_power=True)
        survivals.append(path.exists())

    assert not all(survivals)


def test_a_killed_process_runs_no_cleanup(machine):
    steps = []

    async def work():
        try:
            steps.append("began")
            await asyncio.sleep(2)
        finally:
            steps.append("cleaned up")

    Process(machine, "p").start(work())
    machine.clock.run(1)
    crash(machine, loses_power=False)
    machine.clock.run(10)
    gc.collect(0)

    assert steps == ["began"]
    machine.processes[0].unwind()
    machine.clock.run(1)
    assert steps == ["began", "cleaned up"]
