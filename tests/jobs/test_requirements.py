"""A job's own packages, from a directory of wheels that the test makes."""

import shutil
import zipfile

import pytest

import asyncmr
from asyncmr.client import requirement_files
from asyncmr.jobs import source_options
from support.cluster import Cluster

VERSIONS = """
import asyncmr
import greeting

class Versions(asyncmr.Job, requirements=["greeting==1.0"]):
    files = ["side.txt"]

    def map(self, _, line):
        yield greeting.VERSION, open("side.txt").read()
"""


def make_wheel(folder, name, version, needs=(), padding=0):
    info = f"{name}-{version}.dist-info"
    needed = "".join(f"Requires-Dist: {each}\n" for each in needs)
    imports = "".join(f"import {each}\n" for each in needs)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", f"{imports}VERSION = '{version}'\n")
        wheel.writestr(f"{name}/padding", bytes(padding))
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needed}"
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    make_wheel(folder, "helper", "1.0")
    make_wheel(folder, "idna", "0.1")  # The worker has a later one.
    for version in "1.0", "2.0":
        make_wheel(folder, "greeting", version, ["helper", "asyncmr"])
    for name in "big_a", "big_b", "big_c":
        make_wheel(folder, name, "1.0", padding=1 << 20)
    return folder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, wheels):
    with pytest.MonkeyPatch.context() as patch, Cluster(tmp_path_factory.mktemp("own")) as started:
        patch.setenv("PIP_FIND_LINKS", str(wheels))
        patch.setenv("PIP_NO_INDEX", "1")
        yield started.start(workers=2)


@pytest.fixture
def source(client, home):
    client.write(f"{home}/in", "x\n" * 8)
    return f"{home}/in"


def built(result):
    return result.counters["job"].get("environments_built", 0)


def test_a_file_imports_them_at_its_top_and_a_submission_may_choose_others(
    client, source, tmp_path
):
    (tmp_path / "job.py").write_text(VERSIONS)
    (tmp_path / "side.txt").write_text("beside")
    (tmp_path / "requirements.txt").write_text("\ufeff# Newer.\r\n\r\ngreeting >= 2  # Yes.\r\n")

    runs = [client.run(tmp_path / "job.py", source, split_size=2) for _ in range(3)]
    assert set(runs[0]) == {("1.0", "beside")} and 1 <= sum(map(built, runs)) <= 2
    newer = client.run(tmp_path / "job.py", source, requirements=[tmp_path / "requirements.txt"])
    assert set(newer) == {("2.0", "beside")}


def test_they_come_before_the_workers_own_and_no_other_job_sees_them(client, source):
    class Which(asyncmr.Job):
        def map(self, _, line):
            import idna

            yield getattr(idna, "VERSION", "the worker's"), idna.__cached__

    class Own(Which, requirements=["idna==0.1"]):
        def cleanup(self):
            import os

            import idna

            assert os.path.exists(idna.__cached__)

    assert dict(client.run(Own, source)).keys() == {"0.1"}
    assert dict(client.run(Which, source)).keys() == {"the worker's"}


def test_a_program_has_them_too(client):
    command = ["python", "-c", "import greeting; print(greeting.VERSION)"]
    (job := client.execute(command, requirements=["greeting"])).wait()
    assert job.logs().endswith("2.0\n")


def test_what_cannot_be_resolved_fails_at_once_in_the_resolvers_words(client, source):
    job = client.submit("wordcount", source, requirements=["greeting==9"])
    with pytest.raises(
        asyncmr.JobFailed, match=r"(?s)cannot be resolved.*no version of greeting==9"
    ):
        job.wait()
    assert [len(task.attempts) for task in job.tasks()] == [1]


@pytest.mark.parametrize("requirement", ["--index-url=x", "a\n-e .", "a --pre", "./a.whl", ""])
def test_a_requirement_is_never_an_option(client, source, requirement):
    with pytest.raises(asyncmr.InvalidRequest, match="a requirement is a package"):
        client.submit("wordcount", source, requirements=[requirement])


def test_the_least_recently_used_is_evicted_and_a_pinned_one_needs_no_index(
    own, wheels, monkeypatch, tmp_path
):
    shutil.copytree(wheels, tmp_path / "wheels")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("ASYNCMR_ENVIRONMENT_CACHE", "2500KiB")
    client = own.start(workers=1).client

    def builds(name):
        job = client.execute(["true"], requirements=[f"big_{name}==1.0"])
        return job.wait().counters["job"].get("environments_built", 0)

    assert [builds(name) for name in "abacab"] == [1, 1, 0, 1, 0, 1]
    for wheel in (tmp_path / "wheels").iterdir():
        wheel.unlink()
    assert builds("b") == 0


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("class A(Job, requirements=['a']): ...\nclass B(A): ...", None, ["a"]),
        ("class A(Job, requirements=['a']): ...\nclass B(A, requirements=['b']): ...", None, ["b"]),
        (
            "class A(Job, requirements=['a']): ...\nclass B(Job, requirements=['b']): ...",
            "B",
            ["b"],
        ),
        ("R = ['r']\nclass A(Job, requirements=R): ...", None, ["r"]),
        ("class A(Job, requirements=['a']): ...\njob = Pipeline(A, A)", None, ["a"]),
        ("job = Pipeline(A, requirements=['p'])", None, ["p"]),
        ("class A(Job, requirements=compute()): ...", None, []),
        ("class A(Job):\n    requirements = ['its own']", None, []),
    ],
)
def test_requirements_are_found_without_importing(tmp_path, text, name, expected):
    (tmp_path / "job.py").write_text(text)
    assert source_options.listed_in(tmp_path / "job.py", name, "requirements") == expected


def test_a_compiled_requirements_file(tmp_path):
    (tmp_path / "base.txt").write_text("a==1 \\\n    --hash=sha256:00 \\\n    --hash=sha256:11\n")
    (tmp_path / "all.txt").write_text("-r base.txt\nb; python_version > '3'\n")
    with pytest.warns(match="are not checked"):
        found = requirement_files.expanded(["c", str(tmp_path / "all.txt")])
    assert found == ["c", "a==1", "b; python_version > '3'"]
