"""Finding the job that a request names: a built-in, a class in a file, or a pickle."""

import linecache
import pickle
import sys
from typing import Any

import msgspec

from asyncmr import bundle, typed
from asyncmr.builtin_jobs import BUILTIN_JOBS
from asyncmr.errors import InvalidRequest
from asyncmr.job import Job
from asyncmr.job_files import job_in_file
from asyncmr.worker.runner import shipped
from asyncmr.worker.runner.line_step import LineStep
from asyncmr.worker.runner.python_step import PythonStep
from asyncmr.worker.runner.step import Step
from asyncmr.worker.runner.task import Task


def load_steps(task: Task) -> list[Step]:
    spec = task.launch.job
    reference, overrides = spec.request.job or "", spec.request.given()
    if not spec.code:
        return steps_of(BUILTIN_JOBS[reference], overrides)
    folder = shipped.fetch_code(task)
    sys.path[:0] = [str(folder), ""]  # "" makes a side file importable.
    if not reference.endswith(".zip"):
        name = bundle.split_reference(reference)[1]
        return steps_of(job_in_file(folder / spec.code[0].name, name), overrides)

    manifest = msgspec.msgpack.decode((folder / bundle.MANIFEST).read_bytes(), type=bundle.Manifest)
    job, more_overrides = _unpickle(manifest)
    if manifest.job:
        path, name = bundle.split_reference(manifest.job)
        job = BUILTIN_JOBS.get(manifest.job) or job_in_file(folder / path, name)
    return steps_of(job, overrides | more_overrides)


def _unpickle(manifest: bundle.Manifest) -> tuple[Any, dict[str, Any]]:
    if manifest.pickled is None:
        return None, {}
    if manifest.python != bundle.PYTHON:
        raise InvalidRequest(
            f"the job was pickled by Python {manifest.python}, but this worker runs Python "
            f"{bundle.PYTHON}; use the same minor version, or submit the job as a file"
        )
    for name, lines in manifest.sources.items():
        linecache.cache[name] = sum(map(len, lines)), None, lines, name
    job, overrides, classes = pickle.loads(manifest.pickled)
    for cls in classes:
        typed.register_class(cls)
    return job, overrides


def steps_of(job: Any, overrides: dict[str, Any]) -> list[Step]:
    is_python = issubclass(job if isinstance(job, type) else type(job), Job)
    return [PythonStep(job, overrides) if is_python else LineStep(job, overrides)]
