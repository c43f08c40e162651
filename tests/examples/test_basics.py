import ast
import gzip
import re
import sys
from pathlib import Path

import pytest

from support import commands

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_demo_is_right_after_it_kills_a_worker():
    done = commands.run([sys.executable, EXAMPLES / "demo.py"])

    assert re.search(r"worker-\d, which serves the index, is killed", done.stdout)
    assert re.findall(r"right: (\w+)", done.stdout) == ["views", "bytes", "hits"]


@pytest.mark.slow
def test_profiles_are_built_by_a_job_and_then_served():
    shown = commands.run([sys.executable, EXAMPLES / "profiles.py"]).stdout

    built, updated, users = (ast.literal_eval(s.partition(": ")[2]) for s in shown.splitlines())
    assert built["visits"] == 10_000 // 500
    assert updated == {"visits": 21, "favourite": "/help"}
    assert (users["/help"], sum(users.values())) == (1, 500)


def test_temperatures_leave_out_missing_and_doubtful_readings(client, home):
    readings = [(1950, 22, 1), (1950, -11, 5), (1950, 9999, 9), (1950, 500, 2), (1949, -78, 1)]
    lines = [f"{'':015}{year}{'':068}{tenths:+05}{quality}\n" for year, tenths, quality in readings]
    client.write(f"{home}/weather.gz", gzip.compress("".join(lines).encode()))

    def run(name):
        return dict(client.run(f"{EXAMPLES}/temperature.py:{name}", input=home))

    assert run("Maximum") == {"1949": -78, "1950": 22}
    assert run("Mean") == {"1949": -78, "1950": 5.5}
