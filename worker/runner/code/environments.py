"""Gives a job the packages of its `requirements`.

They are resolved once for the job, into a lock that lists every version. Each worker installs a
lock once, in a directory named by its hash, which runners put ahead of the worker's own packages.
A runner holds a shared lock on the directory's `.use` file, which keeps it from being evicted.
"""

import fcntl
import hashlib
import os
import re
import shutil
import site
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib import invalidate_caches, metadata
from pathlib import Path
from typing import IO

from asyncmr.base import durable
from asyncmr.worker.runner.code import installer
from asyncmr.worker.runner.task import Task

_PINNED = re.compile(r"[\w.\[\], -]+==\s*[\w.+!-]+")
_ALREADY_IMPORTED = "cloudpickle", "msgpack", "msgspec", "urllib3", "xxhash"
_in_use: list[IO[str]] = []


def _digest(*parts: object) -> str:
    described = repr([*parts, sysconfig.get_config_var("SOABI"), sysconfig.get_platform()])
    return hashlib.sha256(described.encode()).hexdigest()[:32]


def resolve(task: Task, requirements: list[str]) -> str:
    """Returns the lock. If all are pinned and have been installed here, no index is asked."""
    (top := Path(task.assignment.environments)).mkdir(parents=True, exist_ok=True)
    uv_settings = sorted(item for item in os.environ.items() if item[0].startswith("UV_"))
    known = top / f"{_digest(sorted(requirements), uv_settings, installer.source_flags())}.lock"
    with suppress(FileNotFoundError):
        if (top / _digest(lock := known.read_text())).exists():
            return lock
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("requirements").write_text("\n".join(requirements))
        # A package that needs asyncmr gets the worker's, and uv prefers the versions in its output.
        (folder / "overrides").write_text("asyncmr; sys_platform == 'none'")
        (folder / "lock").write_text("\n".join(_imported_versions().values()))
        arguments = "compile requirements -o lock --overrides overrides --no-header --no-annotate"
        failure = "the job's requirements cannot be resolved"
        cache = ["--quiet", "--cache-dir", str(top / "index")]
        installer.run([*arguments.split(), *cache], folder, task.beat, failure)
        lock = (folder / "lock").read_text()
    if all(map(_PINNED.fullmatch, requirements)):
        durable.write(draft := top / f"{os.getpid()}.draft", lock.encode())
        draft.rename(known)
    return lock


def _imported_versions() -> dict[str, str]:
    return {name: f"{name}=={metadata.version(name)}" for name in _ALREADY_IMPORTED}


def warnings(lock: str) -> Iterator[str]:
    for line in lock.splitlines():
        name = line.partition("==")[0]
        if name in _ALREADY_IMPORTED and (own := _imported_versions()[name]) != line:
            yield f"the job's requirements have {line}, but its tasks get the worker's {own}"


def activate(task: Task, lock: str) -> None:
    """Make a lock's packages importable here, and in the programs that tasks start."""
    folder = _installed(task, lock)
    before = list(sys.path)
    site.addsitedir(str(folder))
    sys.path[:] = [*(entry for entry in sys.path if entry not in before), *before]
    invalidate_caches()
    programs = [str(folder / "bin"), os.path.dirname(sys.executable)]
    for name, first in {"PYTHONPATH": [str(folder)], "PATH": programs}.items():
        os.environ[name] = os.pathsep.join([*first, *filter(None, [os.environ.get(name)])])


def _wait_for(task: Task, file: IO[str], kind: int) -> None:
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(file, kind | fcntl.LOCK_NB)
        task.beat()
        time.sleep(0.05)


def _installed(task: Task, lock: str) -> Path:
    (top := Path(task.assignment.environments)).mkdir(parents=True, exist_ok=True)
    folder = top / _digest(lock)
    _in_use.append(use := folder.with_suffix(".use").open("w"))  # That also marks it as recent.
    _wait_for(task, use, fcntl.LOCK_SH)
    if not folder.exists():
        with folder.with_suffix(".build").open("w") as building:
            _wait_for(task, building, fcntl.LOCK_EX)
            if not folder.exists():
                _install(task, lock, folder)
                _evict(top, task.assignment.environment_bytes)
    return folder


def _install(task: Task, lock: str, folder: Path) -> None:
    shutil.rmtree(draft := folder.with_suffix(".draft"), ignore_errors=True)
    draft.mkdir()
    (draft / ".requirements").write_text(lock)
    arguments = (
        "install -r .requirements --target . --no-deps --no-cache --compile-bytecode --quiet"
    )
    try:
        installer.run(arguments.split(), draft, task.beat, "the job's packages cannot be installed")
        size = 0
        for path in draft.rglob("*"):  # After a power cut, an empty file would be trusted for ever.
            if not path.is_symlink():
                durable.sync(path)
                size += path.stat().st_size
                task.beat()
        durable.write(draft / ".size", str(size).encode())
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    task.count("environments_built", 1)


def _evict(top: Path, most_bytes: int) -> None:
    """Remove the environments that were used longest ago, but none that is in use."""
    sizes = {}
    for use in sorted(top.glob("*.use"), key=lambda path: -path.stat().st_mtime):
        with suppress(FileNotFoundError):
            sizes[use] = int((use.with_suffix("") / ".size").read_text())
    excess = sum(sizes.values()) - most_bytes
    while excess > 0 and sizes:
        use, size = sizes.popitem()
        with suppress(BlockingIOError, FileNotFoundError), use.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(doomed := use.with_suffix(".draft"), ignore_errors=True)
            use.with_suffix("").rename(doomed)
            shutil.rmtree(doomed)
            excess -= size
