"""Runs a job in the calling thread, with the scheduler and the task code that a cluster uses.

There are no servers and the job is never pickled, so debuggers, coverage tools and mocks see it.
Tasks run one after another in a temporary directory. `asyncmr.testing` and `asyncmr check` are
built on this.
"""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.base.event_loops import LoopThread
from asyncmr.client import submitting
from asyncmr.coordinator.jobs import submission
from asyncmr.engines import driver, memory_inputs
from asyncmr.engines.memory_inputs import Input
from asyncmr.jobs import bundle
from asyncmr.jobs.builtin_jobs import BUILTIN_JOBS
from asyncmr.jobs.continuous import Continuous
from asyncmr.jobs.job_files import job_in_file
from asyncmr.wire.api import JobFailed, JobRequest, JobStatus
from asyncmr.wire.options import checked
from asyncmr.wire.protocol import Assignment, Launch
from asyncmr.wire.tasks import File, JobSpec, Outcome, Shipped, TaskFailure
from asyncmr.worker.runner import failures
from asyncmr.worker.runner.attempts import Attempts
from asyncmr.worker.runner.code import loading
from asyncmr.worker.runner.sorting import fetch
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.task import Task

_WORKER = "local"
# The working directory belongs to the whole process, so threads take turns.
_one_at_a_time = threading.RLock()


class Finished(NamedTuple):
    """A job that has succeeded, and the directory that holds its part files."""

    status: JobStatus
    output: Path


@contextmanager
def run(
    job: Any,
    options: dict[str, Any],
    input_names: list[str],
    prepare: Callable[[list[Step]], list[Input]],
    before_task: Callable[[Task], None] = lambda task: None,
) -> Iterator[Finished]:
    """Run the job or raise `JobFailed`. Its output directory lasts until the block ends.

    `prepare` gets the job's steps once they are loaded. It may adjust them, and returns the input.
    """
    job = submitting.checked_job(job)
    options = {name: value for name, value in options.items() if value is not None}
    side_files = _side_files(job, options.pop("files", None))
    with tempfile.TemporaryDirectory(prefix="asyncmr-") as name:
        folder = Path(name).resolve()
        inputs = {name: folder / "inputs" / str(index) for index, name in enumerate(input_names)}
        request = _request(options, inputs)
        output = paths.as_local(folder / "output")
        spec = JobSpec(submission.new_job_id(), request, output, [], side_files, time.time())
        runner = _Runner(job, options, folder, inputs, prepare, before_task)
        with _one_at_a_time, _process_restored(folder):
            status = driver.run(spec, _WORKER, 1, lambda stage: map(runner.run, stage))
        if status.error:
            raise JobFailed(status) from runner.error
        yield Finished(status, folder / "output")


def _side_files(job: Any, given: Any) -> list[Shipped]:
    with closing(LoopThread()) as loop:  # The caller's own thread may be running a loop.
        found = loop.run(submitting.side_files(job, given)) or []
    sources: dict[str, str] = {}
    for path, name in found:
        if sources.setdefault(name, paths.as_local(path)) != paths.as_local(path):
            raise InvalidRequest(f"two side files are both named {name}")
    shipped = []
    for name, source in sources.items():
        local = paths.local_path(source)
        files = submitting.files_of(Path(local), name) if local else [(name, source)]
        shipped += [Shipped(inner, File(paths.as_local(file), 0)) for inner, file in files]
    return shipped


def _request(options: dict[str, Any], inputs: dict[str, Path]) -> JobRequest:
    """Checks the options as a submission would. Those that may hold any object stay out of it."""
    if not isinstance(options.get("params", {}), dict):
        raise InvalidRequest("`params` must be a dict of names and values")
    fields = options | dict.fromkeys(["params", "input_format", "output_format"])
    named = {name: paths.as_local(folder) for name, folder in inputs.items()}
    return checked(fields | {"job": "job", "input": named.get("", named)}, JobRequest)


@contextmanager
def _process_restored(folder: Path) -> Iterator[None]:
    """Undoes what tasks change. On a cluster, they have a process of their own to spoil."""
    environment, import_paths, modules = dict(os.environ), list(sys.path), set(sys.modules)
    # The caller's relative entries must keep their meaning, while "" finds a task's side files.
    sys.path[:] = ["", *map(os.path.abspath, import_paths)]
    try:
        with chdir(folder):
            yield
    finally:
        sys.path[:] = import_paths
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        for name in sys.modules.keys() - modules:  # The next run may have another such side file.
            if str(getattr(sys.modules[name], "__file__", "")).startswith(f"{folder}/"):
                del sys.modules[name]


class _Runner:
    """Stands in for a worker and its runner process."""

    def __init__(
        self,
        job: Any,
        options: dict[str, Any],
        folder: Path,
        inputs: dict[str, Path],
        prepare: Callable[[list[Step]], list[Input]],
        before_task: Callable[[Task], None],
    ) -> None:
        self.error: BaseException | None = None
        self._job = job
        # Found now, since the job is loaded in a task's directory.
        self._home = Path.cwd()
        self._options = options
        self._folder = folder
        self._inputs = inputs
        self._prepare = prepare
        self._before_task = before_task
        self._shown_paths: dict[str, str] = {}
        self._attempts = Attempts(self._load, self._explain)

    def run(self, launch: Launch) -> Outcome:
        disks, directory = [str(self._folder)], str(self._folder / "jobs" / launch.job.id)
        task = Task(Assignment(launch, "", _WORKER, "", disks, directory, "", 0))
        task.may_fork, task.shown_paths = False, self._shown_paths
        self._before_task(task)
        return self._attempts.run(task, fetch.fetch_partition)

    def _load(self, task: Task) -> tuple[str, list[Step]]:
        if isinstance(job := self._find_job(), Continuous):
            raise InvalidRequest(driver.NEEDS_COORDINATOR)
        name, steps = loading.name_and_steps(job, self._options)
        self._shown_paths |= memory_inputs.attach(steps[0], self._prepare(steps), self._inputs)
        return name, steps

    def _find_job(self) -> Any:
        if not isinstance(self._job, str):
            return self._job
        if self._job in BUILTIN_JOBS:
            return BUILTIN_JOBS[self._job]
        path, name = bundle.split_reference(self._job)
        file = (self._home / path).resolve()
        sys.path.insert(0, str(file.parent))
        return job_in_file(file, name)

    def _explain(self, error: BaseException, task: Task) -> TaskFailure:
        if not isinstance(error, Exception | SystemExit):
            raise error  # Ctrl-C, or a test framework's own signal such as `pytest.skip`.
        self.error = self.error or error
        return failures.explain(error, task)
