"""The simulator must notice bugs, or its silence says nothing."""

import re

import pytest
from simulation import planted
from simulation.seeds import IS_SWEEP
from simulation.world import World

NAMES = [name for name, bug in planted.ALL.items() if IS_SWEEP or not bug.is_slow]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_a_planted_bug_is_found(monkeypatch, name):
    bug, others = planted.ALL[name], []
    bug.plant(monkeypatch)

    for seed in range(1000 if bug.is_slow else 40):
        try:
            World(seed, **bug.scenario).run()
        except Exception as error:
            if re.search(bug.complaint, str(error)):
                return
            others.append(error)  # One bug can show in several ways.

    pytest.fail(f"no seed complained of {bug.complaint!r}; other complaints: {others}")
