"""Finding the job in a Python file."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from asyncmr.errors import InvalidRequest
from asyncmr.job import is_job
from asyncmr.pipeline import parts_of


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
    jobs = {key: job for key, job in jobs.items() if not _is_library_class(job)}
    if name is None:
        # Neither an imported job nor the base or a step of another is the one that is meant.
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
