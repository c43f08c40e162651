import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import asyncmr

class Right(asyncmr.Job, output_mode="append", requirements=["a"]): ...
class Wrong(asyncmr.BatchJob, output_mod="append"): ...  # wrong

client = asyncmr.Client()
client.run(Right, "/in", reducers=2, memory="1GiB", files=["a"], params={"n": 1})
client.run(Right, "/in", reducer=2)  # wrong
client.submit(Right, "/in", output_mode="apend")  # wrong
client.records("/in", input_fromat="csv")  # wrong
asyncmr.run(Right, "in", overwrit=True)  # wrong
asyncmr.testing.run(Right, [], reducers="two")  # wrong
asyncmr.Pipeline(Right, qeue="a")  # wrong
asyncmr.Continuous(Right, name="a", folow=False)  # wrong
"""


@pytest.mark.slow
def test_mypy_catches_a_misspelt_option(tmp_path):
    root = Path(__file__).parents[2]
    (package := tmp_path / "asyncmr").mkdir()  # As it is laid out once it is installed.
    for path in [
        *(root / "asyncmr").iterdir(),
        *(root / n for n in ("storage", "scheduler", "worker")),
    ]:
        (package / path.name).symlink_to(path)
    (tmp_path / "program.py").write_text(PROGRAM)

    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "program.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    flagged = {int(line.split(":")[1]) for line in said.splitlines() if ": error:" in line}
    assert flagged == {n for n, line in enumerate(PROGRAM.splitlines(), 1) if "# wrong" in line}, (
        said
    )
