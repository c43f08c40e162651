"""Code reaches workers that run elsewhere and never had it."""

import sys

import pytest

import asyncmr
from asyncmr import bundle
from asyncmr.client import shipping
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
