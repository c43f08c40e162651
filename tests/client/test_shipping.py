"""Code reaches workers that run elsewhere and never had it."""

import os
import random
import sys
from pathlib import Path

import numpy
import pytest

import asyncmr
from asyncmr.base import limits
from asyncmr.client import shipping
from asyncmr.jobs import bundle
from support import commands

JOB = """import asyncmr
from text.cleaning import clean

class Filter(asyncmr.Job):
    {files}
    def setup(self):
        self.stop = open("stop.txt").read().split()

    def map(self, offset, line):
        import worker
        yield from ((worker.mark(w), 1) for w in clean(line).split() if w not in self.stop)

    reduce = asyncmr.aggregate.sum
"""


@pytest.fixture
def project(client, home, tmp_path):
    client.write(f"{home}/in", "The ROSE the\n")
    (tmp_path / "text").mkdir()
    (tmp_path / "text/__init__.py").write_text("")
    (tmp_path / "text/cleaning.py").write_text("from .case import lower as clean")
    (tmp_path / "text/case.py").write_text("lower = str.lower")
    (tmp_path / "worker.py").write_text("def mark(word): return word + '!'")
    (tmp_path / "stop.txt").write_text("the")
    return tmp_path


@pytest.mark.parametrize("declared", [False, True])
def test_a_job_file_takes_its_modules_and_side_files_along(cluster, home, project, declared):
    (project / "job.py").write_text(JOB.format(files="files = ['stop.txt']" * declared))
    flags = [] if declared else ["--file", project / "stop.txt"]

    assert cluster.cli("run", project / "job.py", "-i", home, *flags).stdout == "rose!\t1\n"


@pytest.mark.parametrize("defined_in", ["script", "module", "cell"])
@pytest.mark.slow
def test_a_class_travels_from_wherever_it_was_defined(cluster, home, project, defined_in):
    definition = JOB.format(files="")
    (project / "job.py").write_text(definition)
    script = "import asyncmr\nfrom job import Filter\n" if defined_in == "module" else definition
    script += f"print(dict(asyncmr.Client().run(Filter, input='{home}', files=['stop.txt'])))"
    (project / "main.py").write_text(script)
    arguments = ["-c", script] if defined_in == "cell" else ["main.py"]

    done = commands.run([sys.executable, *arguments], cwd=project, env=cluster.env)

    assert done.stdout == "{'rose!': 1}\n"


def test_a_pickle_from_another_python_is_refused(client, home, monkeypatch):
    class Older(bundle.Manifest):
        python: str = "3.2"

    monkeypatch.setattr(shipping.bundle, "Manifest", Older)

    with pytest.raises(asyncmr.JobFailed, match=r"pickled by Python 3\.2, but this worker runs"):
        client.run(type("Local", (asyncmr.Job,), {}), input=home)


def test_cached_helpers_travel_with_a_script(cluster, client, home):
    client.write(f"{home}/in", "30")
    script = f"""import asyncmr, functools
@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
class Cached(asyncmr.Job):
    @functools.cached_property
    def label(self):
        return "f"
    def map(self, offset, line):
        yield self.label, fibonacci(int(line))
print(dict(asyncmr.Client().run(Cached, input="{home}")))"""

    assert commands.run([sys.executable, "-c", script], env=cluster.env).stdout == "{'f': 832040}\n"


def test_a_result_holds_the_classes_of_a_job_file(client, home, tmp_path):
    client.write(f"{home}/in", "x")
    (tmp_path / "lettered.py").write_text(
        "import asyncmr, dataclasses\n"
        "@dataclasses.dataclass\nclass Letter:\n    text: str\n"
        "class Wrap(asyncmr.Job):\n    def map(self, offset, line): yield 0, Letter(line)\n"
    )

    assert dict(client.run(tmp_path / "lettered.py", input=home))[0].text == "x"


def test_side_files_of_an_imported_base_class_are_shipped(client, home, tmp_path):
    (tmp_path / "side.txt").write_text("beside")
    (tmp_path / "inherited.py").write_text(
        "import asyncmr\nclass Base(asyncmr.Job):\n    files = ['side.txt']\n"
    )
    (tmp_path / "heir.py").write_text(
        "import inherited\nclass Heir(inherited.Base):\n"
        "    def map(self, offset, line):\n        yield line, open('side.txt').read()\n"
    )
    client.write(f"{home}/f", "a")

    assert dict(client.run(tmp_path / "heir.py", home)) == {"a": "beside"}


@pytest.mark.parametrize("name", ["sum", "count"])
def test_the_aggregates_that_the_kernel_tallies_arrive_as_themselves(client, home, name):
    class Tells(asyncmr.Job):
        reduce = getattr(asyncmr.aggregate, name)

        def map(self, offset, line):
            yield self.reduce is getattr(asyncmr.aggregate, line), 1

    client.write(f"{home}/f", name)

    assert dict(client.run(Tells(), home)) == {True: 1}


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def job_that_yields(expression, top="", bottom=""):
    body = f"    def map(self, offset, line):\n        yield 0, {expression}\n"
    return f"import asyncmr, importlib\n{top}\nclass J(asyncmr.Job):\n{body}{bottom}\n"


def run_script(cluster, folder, script, job="J", env=None):
    """Its job's value. The script's directory is gone before the job starts."""
    cluster.client.write(line := f"/{os.urandom(6).hex()}", "x")
    ending = f"""
import os
from asyncmr.client import transfers
async def hiding(*arguments, put=transfers.put):
    await put(*arguments)
    os.path.exists({str(folder)!r}) and os.rename({str(folder)!r}, {str(folder)!r} + ".gone")
transfers.put = hiding
result = asyncmr.Client().run({job}, "{line}")
print(dict(result)[0], *result.status.warnings, asyncmr.Client().job(result.status.id).logs())
"""
    write_files(folder, {"main.py": f"import asyncmr\n{script}{ending}"})
    return commands.run([sys.executable, folder / "main.py"], env=cluster.env | (env or {})).stdout


LIBRARY = {
    "plugin.py": "WORD = 'found'",
    "plugins/text/deep.py": "WORD = 'found'",
    "kit/__init__.py": "__all__ = ['tools']",
    "kit/tools.py": "import pathlib\nWORD = (pathlib.Path(__file__).parent / 'data/w').read_text()",
    "kit/data/w": "found",
}


@pytest.mark.parametrize("form", ["file", "script"])
@pytest.mark.parametrize(
    ("top", "expression"),
    [
        ("", "importlib.import_module('plugin').WORD"),
        ("", "importlib.import_module('plugins.text.' + 'deep').WORD"),
        ("", "importlib.import_module('kit.tools').WORD"),
        ("from kit import *", "tools.WORD"),
    ],
)
@pytest.mark.slow
def test_whatever_can_be_imported_beside_a_job_arrives(cluster, tmp_path, form, top, expression):
    source, folder = job_that_yields(expression, top), tmp_path / "project"
    write_files(folder, LIBRARY | {"job.py": source})
    script, job = (source, "J") if form == "script" else ("", repr(str(folder / "job.py")))

    assert run_script(cluster, folder, script, job).split() == ["found"]


def test_a_job_inside_a_package_finds_the_packages_data(cluster, tmp_path):
    top = "import glob, pathlib\nHERE = pathlib.Path(__file__).parent\nALL = f'{HERE}/data/*'"
    reading = "(HERE / 'data/w').read_text() + open(*glob.glob(ALL)).read()"
    write_files(tmp_path / "project", LIBRARY | {"kit/job.py": job_that_yields(reading, top)})

    assert run_script(cluster, tmp_path / "project", "from kit.job import J").split() == [
        "foundfound"
    ]


def test_a_stored_job_finds_its_packages_data(cluster, client, home, tmp_path):
    write_files(tmp_path, LIBRARY | {"job.py": job_that_yields("tools.WORD", "from kit import *")})
    client.upload(tmp_path, home)
    request = {"job": f"{home}/job.py", "input": f"{home}/kit/data/w", "output": f"{home}/out"}

    assert cluster.http("POST", "/v1/jobs?wait=true", request).status == 201
    assert client.read(f"{home}/out") == b"0\tfound\n"


def test_package_data_past_the_limit_is_named(client, home, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PACKAGE_BYTES", 1000)
    files = {"kit/big": "x" * 1001, "job.py": job_that_yields("tools.WORD", "from kit import *")}
    write_files(tmp_path, LIBRARY | files)
    client.write(f"{home}/in", "x")

    result = client.run(tmp_path / "job.py", home)

    assert dict(result) == {0: "found"}
    assert "kit/big is past the limit" in result.status.warnings[0]


@pytest.mark.parametrize(
    "bottom",
    [
        "J.files = ['side']",
        "    if True:\n        files = ['side']",
        "setattr(J, 'fil' + 'es', 'side')",
    ],
)
def test_side_files_arrive_however_they_are_declared(client, home, tmp_path, bottom):
    source = job_that_yields("open('side').read()", "print('noise')", bottom)
    write_files(tmp_path, {"side": "found", "job.py": source})
    client.write(f"{home}/in", "x")

    assert dict(client.run(tmp_path / "job.py", home)) == {0: "found"}


def test_a_file_that_loads_only_on_the_workers_runs_or_says_what_it_needs(client, home, tmp_path):
    top = "import sys\nassert sys.argv[0].endswith('fork_server.py')"
    plain, needy = (job_that_yields("1", top, bottom) for bottom in ("", "J.files = ['side']"))
    write_files(tmp_path, {"plain.py": plain, "needy.py": needy, "side": ""})
    client.write(f"{home}/in", "x")

    assert dict(client.run(tmp_path / "plain.py", home)) == {0: 1}
    with pytest.raises(asyncmr.NotFound, match=r"side file side was not sent.*--file"):
        client.run(tmp_path / "needy.py", home)


def test_a_compiled_library_on_the_path_is_not_shipped_in_half(cluster, tmp_path):
    (target := tmp_path / "target").mkdir()
    for installed in Path(numpy.__file__).parent.parent.glob("numpy*"):
        (target / installed.name).symlink_to(installed)
    script = job_that_yields("int(numpy.arange(4).sum())", "import numpy")

    printed = run_script(cluster, tmp_path / "project", script, env={"PYTHONPATH": str(target)})

    assert printed.split() == ["6"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("defined_in", ["script", "module"])
@pytest.mark.slow
def test_a_pool_in_a_task_can_call_the_jobs_functions(cluster, tmp_path, method, defined_in):
    top = "import multiprocessing\ndef square(n):\n    return n * n"
    pool = f"multiprocessing.get_context({method!r}).Pool(1)"
    source = job_that_yields(f"sum({pool}.map(square, [2, 3]))", top)
    write_files(tmp_path / "project", {"job.py": source})
    script = source if defined_in == "script" else "from job import J"

    assert run_script(cluster, tmp_path / "project", script).split()[0] == "13"


def test_a_pool_in_a_task_can_call_the_jobs_methods(cluster, tmp_path):
    bottom = "    def square(self, n):\n        return n * n"
    source = job_that_yields(
        "Pool(1).map(self.square, [3])", "from multiprocessing import Pool", bottom
    )

    assert run_script(cluster, tmp_path / "project", source).split() == ["[9]"]


def test_a_module_that_python_would_not_import_hides_no_library(cluster, tmp_path):
    write_files(folder := tmp_path / "project", {"vendor/psutil.py": "WRONG = True"})
    top = f"import sys\nsys.path.append({str(folder / 'vendor')!r})"
    script = job_that_yields("hasattr(importlib.import_module('psutil'), 'WRONG')", top)

    assert run_script(cluster, folder, script).split() == ["False"]


def test_a_scripts_logging_settings_hold_in_its_tasks(cluster, tmp_path):
    top = "import logging\nlogging.basicConfig(level=logging.INFO, format='<%(message)s>')"

    printed = run_script(cluster, tmp_path / "project", job_that_yields("logging.info('hi')", top))

    assert "<hi>" in printed


@pytest.mark.parametrize("draw", [random.random, random.randint, numpy.random.rand])
@pytest.mark.slow
def test_tasks_draw_different_random_numbers(client, home, draw):
    class Draws(asyncmr.Job):
        def __init__(self):
            self.draw = draw

        def map(self, offset, line):
            yield offset, self.draw(*[0, 10**15] * (draw.__name__ == "randint"))

    client.write(f"{home}/f", "a\n" * 6)

    for job in Draws, Draws():
        result = client.run(job, home, split_size=2)
        assert (len({number for _, number in result}), result.status.warnings) == (6, [])


@pytest.mark.parametrize("make", [random.Random, numpy.random.default_rng])
def test_a_generator_that_travels_with_its_state_is_named(client, home, make):
    client.write(f"{home}/f", "a")

    result = client.run(type("Carries", (asyncmr.Job,), {"generator": make()}), home)

    assert "make the generator in setup()" in result.status.warnings[0]


def test_a_parameter_may_be_a_huge_integer(cluster, client, home):
    source = job_that_yields("self.params['n'] + 1", bottom="J.params = {'n': None}")
    client.write(f"{home}/job.py", source)
    client.write(f"{home}/in", "x")
    request = {"job": f"{home}/job.py", "input": f"{home}/in", "params": {"n": 10**30}}

    status = cluster.http("POST", "/v1/jobs?wait=true", request).json

    assert client.read(status["output"]) == b"0\t%d\n" % (10**30 + 1)


@pytest.mark.parametrize("mapper", ["bin/m.sh", "sh -c './bin/m.sh|cat'", "sh ../project/bin/m.sh"])
@pytest.mark.slow
def test_a_local_streaming_job_finds_its_script_without_files(tmp_path, mapper):
    write_files(folder := tmp_path / "project", {"bin/m.sh": "#!/bin/sh\ntr a b", "in": "a\n"})
    (folder / "bin/m.sh").chmod(0o755)

    done = commands.asyncmr("streaming", "-input", "in", "-mapper", mapper, cwd=folder)

    assert done.stdout == "b\t\n"
    assert (folder / "bin/m.sh").exists()
