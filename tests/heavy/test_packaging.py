"""The package works once it is installed away from the checkout."""

import shutil
import sys
from pathlib import Path

import pytest

from support import commands

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return commands.run(command, timeout=800, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that changes are tested before they are committed."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = "git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"
    for step in ["init"], ["add", "."], ["commit", "-m", "Test"]:
        run(*git, *step)
    return folder


def count_words_after_installing(requirement, folder, env=None):
    """Returns what the run said on stderr."""
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "--no-cache-dir", requirement, env=env)
    (folder / "book").write_text("b a b")
    done = run(folder / "venv/bin/asyncmr", "run", "wordcount", "-i", "book", cwd=folder)
    assert done.stdout == "a\t1\nb\t2\n"
    return done.stderr


def test_a_wheel_built_from_the_sdist(repository, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, repository)
    [wheel] = tmp_path.glob("*.whl")

    assert "warning" not in count_words_after_installing(wheel, tmp_path)
    in_a_clone = "import asyncmr; print(dict(asyncmr.run('wordcount', 'LICENSE'))['MIT'])"
    assert run(tmp_path / "venv/bin/python", "-c", in_a_clone, cwd=repository).stdout == "1\n"


def test_a_git_url(repository, tmp_path):
    assert "warning" not in count_words_after_installing(f"git+file://{repository}", tmp_path)


def test_without_a_compiler_the_twin_runs_and_says_so_once(repository, tmp_path):
    said = count_words_after_installing(f"git+file://{repository}", tmp_path, {"CC": "false"})

    assert said.count("the compiled kernel is not in use") == 1
