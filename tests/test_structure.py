"""The rules that keep the package in shape."""

import ast
import sys
from pathlib import Path

import asyncmr
from asyncmr.options import OPTION_NAMES
from support import commands

ROOT = Path(__file__).parent.parent
# A module may import from its own layer and lower ones. The longest prefix decides.
LAYERS = {
    "asyncmr": 0,
    "asyncmr.worker.kernel": 0,
    "asyncmr.storage": 1,
    "asyncmr.scheduler": 1,
    "asyncmr.client": 2,
    "asyncmr.worker": 2,
    "asyncmr.coordinator": 2,
    "asyncmr.embedded": 3,
    "asyncmr.local_cluster": 3,
    "asyncmr.spark": 3,
    "asyncmr.trial": 3,
    "asyncmr.cli": 4,
    "asyncmr.__main__": 5,
}


def imports():
    for top in "asyncmr", "storage", "scheduler", "worker":
        for path in (ROOT / top).rglob("*.py"):
            parts = path.relative_to(ROOT).with_suffix("").parts
            module = ".".join(parts if top == "asyncmr" else ("asyncmr", *parts))
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    yield from ((module, alias.name) for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield from ((module, f"{node.module}.{alias.name}") for alias in node.names)


def part_of(module):
    return max((part for part in LAYERS if f"{module}.".startswith(f"{part}.")), key=len)


def test_imports_run_one_way():
    def is_allowed(user, used):
        return user == used or LAYERS[used] < LAYERS[user] or LAYERS[used] == 0

    own = [
        (m, used) for m, used in imports() if used.startswith("asyncmr") and m != "asyncmr.__init__"
    ]

    assert len(own) > 100
    assert [(m, used) for m, used in own if not is_allowed(part_of(m), part_of(used))] == []


def test_the_scheduler_placement_and_repair_do_no_io():
    pure = (
        "asyncmr.scheduler",
        *(f"asyncmr.storage.{m}" for m in ("placement", "repair", "replicas")),
    )
    used = {name.partition(".")[0] for module, name in imports() if module.startswith(pure)}

    assert "dataclasses" in used
    assert not used & {"asyncio", "aiohttp", "os", "pathlib", "socket", "sqlite3", "time"}


def test_a_task_does_not_load_aiohttp():
    code = "import sys, asyncmr, asyncmr.worker.runner.main; print('aiohttp' in sys.modules)"

    assert commands.run([sys.executable, "-P", "-c", code]).stdout == "False\n"


def test_every_public_name_is_there():
    errors = "AlreadyExists BadInput Conflict DataLost Error InvalidRequest JobFailed NoSpace"
    errors += " NotFound TooLarge Unauthorized Unavailable"
    others = "AsyncClient Client Job LocalCluster Loop Pipeline Result StreamingJob"
    others += " aggregate formats run"

    assert sorted(asyncmr.__all__) == sorted(f"{errors} {others}".split())
    assert all(getattr(asyncmr, name) for name in asyncmr.__all__)


def test_no_further_attribute_of_a_job_is_taken_for_an_option():
    taken = """name reducers input_format output_format encoding delimiter record_delimiter
        skip_rows max_bad_records compression escape_formulas memory split_size ordered
        secondary_sort params files overwrite replication max_attempts task_timeout task_memory
        task_cpus speculative queue"""

    assert sorted(OPTION_NAMES) == sorted(taken.split())
