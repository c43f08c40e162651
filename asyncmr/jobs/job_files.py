"""Imports a user's Python file and finds the job in it."""

import importlib.util
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.jobs import bundle
from asyncmr.jobs.job import is_job
from asyncmr.jobs.pipeline import declared, parts_of


def import_file(path: Path) -> ModuleType:
    # A job in `random.py` must not take the place of the library's module.
    is_taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names or "." in path.stem
    name = "asyncmr_job" if is_taken else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InvalidRequest(f"{path.name} is not a Python file")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def job_in_file(path: Path, name: str | None) -> Any:
    """Imports a file and returns the job called `name`, or its only job if `name` is None."""
    module = import_file(path)
    jobs = {key: value for key, value in vars(module).items() if is_job(value)}
    jobs = {key: job for key, job in jobs.items() if not _is_library_class(job)}
    if name is None:
        # Prefer jobs that the file defines, and skip any that is a base or a step of another.
        own = [
            job
            for job in jobs.values()
            if not isinstance(job, type) or job.__module__ == module.__name__
        ]
        candidates = own or list(jobs.values())
        used = {id(other) for job in candidates for other in _used_by(job)}
        chosen = {id(job): job for job in candidates if id(job) not in used}
        if len(chosen) == 1:
            return chosen.popitem()[1]
    elif name in jobs:
        return jobs[name]
    if not jobs:
        raise InvalidRequest(f"{path.name} has no subclass of asyncmr.Job")
    problem = f"has no job named {name}" if name else "has several jobs"
    raise InvalidRequest(
        f"{path.name} {problem}; write {path.name}:NAME with one of {', '.join(jobs)}"
    )


def _is_library_class(job: Any) -> bool:
    return isinstance(job, type) and job.__module__.partition(".")[0] == "asyncmr"


def _used_by(job: Any) -> list[Any]:
    bases = job.__mro__[1:] if isinstance(job, type) else type(job).__mro__
    return [*bases, *list(parts_of(job))[1:]]


@contextmanager
def importable(folder: Path | None) -> Iterator[None]:
    """Puts a folder at the front of `sys.path` for the duration of the block."""
    added = [str(folder)] if folder else []
    sys.path[:0] = added
    try:
        yield
    finally:
        for entry in added:
            sys.path.remove(entry)


def files_declared_by(part: Any) -> list[Any]:
    return paths.listed(declared(part, "files") or [])


def print_declared_files() -> None:
    """Prints the side files that a job file declares, as JSON.

    `asyncmr.client.declared_files` runs this in a separate process.
    """
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Keep whatever the job's file prints out of the answer.
    reference, caller_paths = sys.argv[1:]
    path, name = bundle.split_reference(reference)
    file = Path(path).resolve()
    sys.argv[:], sys.path[:] = [path], [str(file.parent), *json.loads(caller_paths)]
    found = [
        wanted for part in parts_of(job_in_file(file, name)) for wanted in files_declared_by(part)
    ]
    print(json.dumps(list(map(os.fspath, found))), file=answer, flush=True)
