import sys
from pathlib import Path

import pytest
from simulation.seeds import IS_SWEEP, SEEDS
from simulation.workloads import RESOURCE_JOBS
from simulation.workloads.jobs import ShortJobs
from simulation.world import World

from asyncmr.scheduler.task_states import TaskStates
from support import commands

BATCH = 25


def run_seed(seed, **fixed):
    """Returns how much the workloads achieved."""
    world = World(seed, **fixed)
    try:
        world.run()
    except Exception as error:
        print(world.story())
        error.add_note(f"replay it with: make simulate SEEDS={seed}")
        raise
    return world.done.total()


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_nothing_is_lost_and_every_answer_is_right(first):
    seeds = range(first, min(first + BATCH, SEEDS.stop))

    achieved = sum(map(run_seed, seeds))
    for slow_work in ShortJobs, RESOURCE_JOBS[first % len(RESOURCE_JOBS)]:
        run_seed(first, workloads=[slow_work])

    assert achieved or len(seeds) == 1


def test_short_tasks_are_sent_in_advance_in_the_simulator_too(monkeypatch):
    enqueue, queued = TaskStates.enqueue, []
    monkeypatch.setattr(TaskStates, "enqueue", lambda *given: queued.append(enqueue(*given)))
    for seed in range(4):
        run_seed(seed, workloads=[ShortJobs], faults=[], storm_s=1, standbys=0)

    assert queued


@pytest.mark.parametrize("workload", RESOURCE_JOBS)
def test_jobs_on_resources_succeed_in_the_simulator(workload):
    world = World(0, workloads=[workload], faults=[], storm_s=3, standbys=0)
    world.run()

    assert world.done["jobs on resources"]


REPLAY = """
import sys
from simulation import faults, workloads
from simulation.world import World

stories = {}
for seed in map(int, sys.argv[1:]):
    work = workloads.RESOURCE_JOBS if seed % 5 == 4 else workloads.ALL
    world = World(seed, workloads=work, faults=faults.ALL, storm_s=2, workers=3)
    world.run()
    stories[seed] = world.story()
print(*sorted(stories.values()), sep="\\n")
"""


@pytest.mark.slow
def test_a_seed_gives_the_same_history_in_any_process():
    seeds, tests = range(30 if IS_SWEEP else 1), str(Path(__file__).parent.parent)

    first, second = (
        commands.run(
            [sys.executable, "-P", "-c", REPLAY, *order],
            env={"PYTHONPATH": tests, "PYTHONHASHSEED": salt},
            timeout=600,
        ).stdout.splitlines()
        for salt, order in [("1", seeds), ("2", seeds[::-1])]
    )

    assert any("FAULT" in line for line in first)
    assert first == second
