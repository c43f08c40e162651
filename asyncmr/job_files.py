"""Finding the job in a Python file."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from asyncmr.errors import InvalidRequest
from asyncmr.job import JOB_KINDS, is_job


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
    module = import_file(path)
    jobs = {key: value for key, value in vars(module).items() if is_job(value)}
    jobs = {key: job for key, job in jobs.items() if job not in JOB_KINDS}
    if name is None:
        # Neither an imported job nor the base of another is the one that is meant.
        own = [
            job
            for job in jobs.values()
            if not isinstance(job, type) or job.__module__ == module.__name__
        ]
        candidates = own or list(jobs.values())
        bases = {base for job in candidates for base in _ancestors(job)}
        chosen = {
            id(job): job for job in candidates if not isinstance(job, type) or job not in bases
        }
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


def _ancestors(job: Any) -> tuple[type, ...]:
    return job.__mro__[1:] if isinstance(job, type) else type(job).__mro__


@contextmanager
def importable(folder: Path | None) -> Iterator[None]:
    added = [str(folder)] if folder else []
    sys.path[:0] = added
    try:
        yield
    finally:
        for entry in added:
            sys.path.remove(entry)


def load_locally(path: Path, name: str | None) -> Any:
    """Load a job in this process, with the modules beside it in reach as they are in a task."""
    with importable(path.resolve().parent):
        return job_in_file(path, name)
