import sys
from pathlib import Path

import pytest
from simulation.seeds import SEEDS
from simulation.world import World

from support import commands

BATCH = 25


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_nothing_is_lost_and_every_answer_is_right(first):
    achieved = 0
    for seed in range(first, min(first + BATCH, SEEDS.stop)):
        world = World(seed)
        try:
            world.run()
        except Exception as error:
            print(world.story())
            error.add_note(f"replay it with: make simulate SEEDS={seed}")
            raise
        achieved += world.done.total()

    assert achieved or seed == first


def test_a_seed_always_gives_the_same_history():
    code = """
from simulation import faults, workloads
from simulation.world import World
world = World(3, workloads=workloads.ALL[::2], faults=faults.ALL, strikes=5, storm_s=3, workers=3)
world.run()
"""
    environment = {"PYTHONPATH": str(Path(__file__).parent.parent), "PYTHONHASHSEED": "random"}
    command = [sys.executable, "-P", "-c", code + "print(world.story(), end='')"]
    exec(code, here := {})

    elsewhere = commands.run(command, env=environment).stdout

    assert "FAULT" in elsewhere
    assert here["world"].story() == elsewhere
