"""The rules that keep the package in shape."""

import ast
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import asyncmr
from asyncmr import old_names
from asyncmr.wire import option_types
from asyncmr.wire.options import KEYWORD_OPTIONS, OPTION_NAMES
from asyncmr.worker.runner.code import environments
from support import commands

ROOT = Path(__file__).parent.parent
# From the bottom up, as in docs/architecture.md. A folder imports only from the lines above it.
LAYERS = [
    "base old_names",
    "wire kernel",
    "formats aggregate storage scheduler",
    "columnar jobs shards",
    "tables topics continuous search",
    "hadoop client",
    "worker coordinator gateways",
    "engines",
    "cli testing",
    "__main__",
]


def source_files():
    for top in "asyncmr", "storage", "scheduler", "worker":
        for path in (ROOT / top).rglob("*.py"):
            parts = path.relative_to(ROOT).with_suffix("").parts
            name = ".".join(parts if top == "asyncmr" else ("asyncmr", *parts))
            yield name.removesuffix(".__init__"), path


def imports():
    for module, path in source_files():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((module, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from ((module, f"{node.module}.{alias.name}") for alias in node.names)


def own_imports():
    """Pairs of modules, less the package itself, which only gathers the public names."""
    modules = dict(source_files()).keys() | {"asyncmr"}
    pairs = {
        (user, used if used in modules else used.rpartition(".")[0])
        for user, used in imports()
        if used.startswith("asyncmr")
    }
    assert len(pairs) > 100
    return [pair for pair in sorted(pairs) if "asyncmr" not in pair]


def test_imports_run_down_the_layers():
    height = {folder: level for level, line in enumerate(LAYERS) for folder in line.split()}

    def is_allowed(user, used):
        user, used = user.split(".")[1], used.split(".")[1]
        return user == used or height[used] < height[user]

    assert [pair for pair in own_imports() if not is_allowed(*pair)] == []


def test_there_is_no_import_circle():
    graph = TopologicalSorter()
    for user, used in own_imports():
        graph.add(user, used)

    order = list(graph.static_order())  # Raises CycleError, which names the circle.

    assert order.index("asyncmr.base.errors") < order.index("asyncmr.wire.api")


def test_the_scheduler_placement_repair_and_assignment_do_no_io():
    pure = "asyncmr.scheduler", "asyncmr.storage.replication", "asyncmr.shards.assignment"
    used = {name.partition(".")[0] for module, name in imports() if module.startswith(pure)}

    assert "dataclasses" in used
    assert not used & {"apsw", "asyncio", "aiohttp", "os", "pathlib", "socket", "time"}


def test_a_module_is_the_same_under_its_old_name():
    moved = old_names.MOVED | {"asyncmr.worker.kernel.plain.keys": "asyncmr.kernel.plain.keys"}

    assert [old for old in moved if import_module(old) is not import_module(moved[old])] == []
    assert asyncmr.errors.JobFailed is asyncmr.JobFailed


def test_a_task_does_not_load_aiohttp():
    code = "import sys, asyncmr, asyncmr.worker.runner.main; print('aiohttp' in sys.modules)"

    assert commands.run([sys.executable, "-P", "-c", code]).stdout == "False\n"


def test_a_runner_starts_with_no_package_that_would_hide_a_jobs_own_in_silence():
    code = "import sys; before = {*sys.modules}; import asyncmr.worker.runner.main\n"
    code += "print(*{name.partition('.')[0] for name in sys.modules.keys() - before})"
    loaded = set(commands.run([sys.executable, "-P", "-c", code]).stdout.split())

    packages = {name for name in loaded - sys.stdlib_module_names if not name.startswith("_")}
    harmless = {"asyncmr", "cython_runtime", "backports", "typing_extensions"}
    assert packages - harmless == {*environments._ALREADY_IMPORTED}


def test_urllib3_is_loaded_before_runners_fork_and_not_by_the_command_line():
    def loads_it(module):
        code = f"import sys, {module}; print('urllib3' in sys.modules)"
        return commands.run([sys.executable, "-P", "-c", code]).stdout

    assert loads_it("asyncmr.worker.runner.main") == "True\n"
    assert loads_it("asyncmr.cli.run, asyncmr.cli.check, asyncmr.worker.daemon") == "False\n"


def test_every_public_name_is_there():
    errors = "AlreadyExists BadInput Conflict DataLost Error InvalidRequest JobFailed NoSpace"
    errors += " Forbidden NotFound TooLarge Unauthorized Unavailable"
    others = "AsyncClient BatchJob Client Continuous Job LocalCluster Loop Pipeline Result"
    others += " StreamingJob aggregate formats run"

    assert sorted(asyncmr.__all__) == sorted(f"{errors} {others}".split())
    assert all(getattr(asyncmr, name) for name in asyncmr.__all__)


def test_no_further_attribute_of_a_job_is_taken_for_an_option():
    taken = """name reducers input_format output_format encoding delimiter record_delimiter
        skip_rows max_bad_records compression escape_formulas memory split_size ordered
        secondary_sort params files overwrite replication max_attempts task_timeout task_memory
        task_cpus speculative queue"""

    assert sorted({*OPTION_NAMES} - {*KEYWORD_OPTIONS}) == sorted(taken.split())


def test_every_option_has_a_type():
    assert sorted(option_types.JobOptions.__annotations__) == sorted(OPTION_NAMES)
    assert sorted(option_types.ClassKeywords.__annotations__) == sorted(KEYWORD_OPTIONS)
