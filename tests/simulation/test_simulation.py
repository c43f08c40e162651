"""SEEDS=17 replays one history and prints it; SEEDS=1000-9999 tries many."""

import inspect
import os
import sys
import textwrap
from pathlib import Path

import pytest
from simulation.world import World

from asyncmr.scheduler.core import Scheduler
from asyncmr.scheduler.task_states import TaskStates
from asyncmr.storage.metadata import block_references
from asyncmr.storage.replication.repair import Repair
from support import commands

ENDS = [int(end) for end in (os.environ.get("SEEDS") or "0-299").split("-")]
SEEDS = range(ENDS[0], ENDS[-1] + 1)
BATCH = 50


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_nothing_is_lost_and_every_job_ends_right(first):
    jobs = 0
    for seed in range(first, min(first + BATCH, SEEDS.stop)):
        world = World(seed)
        try:
            world.run()
        except Exception as error:
            error.add_note(f"replay it with: make simulate SEEDS={seed}")
            raise
        finally:
            if len(SEEDS) == 1:
                print(world.story())
        jobs += world.jobs_ended

    assert jobs or len(SEEDS) == 1


def test_a_seed_always_gives_the_same_history():
    code = (
        "from simulation.world import World; w = World(3); w.run(); "
        "print([entry[:4] for entry in w.history])"
    )
    tests = str(Path(__file__).parent.parent)
    first, second = (
        commands.run(
            [sys.executable, "-P", "-c", code], env={"PYTHONPATH": tests, "PYTHONHASHSEED": salt}
        ).stdout
        for salt in "12"
    )

    assert "FAULT" in first
    assert first == second


PLANTED = {
    "reducers outlive a map that changed": (
        Scheduler._succeeded,
        "task.commit.result.digest != result.digest",
        "False",
        "read a replaced map output",
    ),
    "a stale reducer is adopted": (
        Scheduler.worker_joined,
        "basis == task.stage.basis",
        "True",
        "read a replaced map output",
    ),
    "a dead worker's maps are not run again": (
        Scheduler.worker_left,
        "self._lose_outputs(job, name)",
        "pass",
        "failed",
    ),
    "a map that ran twice counts twice": (
        TaskStates.set_commit,
        "add_counters(job.counters, counted.result.counters, sign)",
        "add_counters(job.counters, counted.result.counters, max(sign, 0))",
        "the counters are not those of the output",
    ),
    "surplus goes before the kept copies are read": (
        Repair._start_work,
        "started.append(self._begin(work))",
        "started += self._remove(work.spare, [block]) if type(work) is Verify "
        "else [self._begin(work)]",
        "the last good copy",
    ),
    "racks are ignored": (Repair._needs_copy, "wanted > 1 and", "False and", "on one rack"),
    "a job's input is deleted under it": (
        block_references.hold,
        "for b in blocks",
        "for b in blocks if type(blocks) is list",
        "the last good copy",
    ),
}


TELLING_SEEDS = 1, 2, 7, 24, 138, 162, 428  # Tried first, only to save time.


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_caught(monkeypatch, fault):
    function, right, wrong, complaint = PLANTED[fault]
    source, compiled = textwrap.dedent(inspect.getsource(function)), {}
    assert source.count(right) == 1
    exec(source.replace(right, wrong), function.__globals__, compiled)
    monkeypatch.setattr(function, "__code__", compiled[function.__name__].__code__)

    with pytest.raises(AssertionError, match=complaint):
        for seed in dict.fromkeys([*TELLING_SEEDS, *range(2000)]):
            World(seed).run()
