"""Loads the job that a request names: a built-in, shell commands, a job file or a pickle."""

import sys
from typing import Any

import msgspec

from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats import registry
from asyncmr.jobs import bundle, resource_options
from asyncmr.jobs.batch_job import BatchJob
from asyncmr.jobs.builtin_jobs import BUILTIN_JOBS
from asyncmr.jobs.continuous import Continuous
from asyncmr.jobs.job import Job, class_of
from asyncmr.jobs.job_files import job_in_file
from asyncmr.jobs.pipeline import Pipeline, declared
from asyncmr.jobs.streaming import StreamingJob
from asyncmr.wire.options import CONTINUOUS_OPTIONS
from asyncmr.wire.tasks import PlanWork
from asyncmr.worker.runner.code import shipped, unpickling
from asyncmr.worker.runner.steps import resource_steps
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.flattening import steps_of
from asyncmr.worker.runner.steps.program_step import ProgramStep
from asyncmr.worker.runner.task import Task

_COPYING = Job, BatchJob  # As they are, these only pass their input on.


def load(task: Task) -> tuple[str, list[Step]]:
    """Return the job's name and its steps."""
    spec = task.launch.job
    params = msgspec.json.decode(spec.params) or spec.request.params
    request = msgspec.structs.replace(spec.request, params=params)
    if request.command:
        steps: list[Step] = [ProgramStep(request)]
        return steps[0].settings.name, steps
    job, overrides = _find(task)
    resource_options.check(request, overrides)
    name, steps = name_and_steps(job, request.given() | overrides)
    if paths.is_within(spec.output, paths.RESULTS) and steps[-1].has_default_output:
        steps[-1].output_format = registry.format_of(steps[-1].printed_format)
    if isinstance(job, Continuous):
        from asyncmr.worker.runner.continuous.step import ContinuousStep  # Others start sooner.

        return name, [ContinuousStep(job, steps, request)]
    for option in CONTINUOUS_OPTIONS:
        if getattr(request, option) is not None or declared(job, option) is not None:
            raise InvalidRequest(f"the option {option} needs an asyncmr.Continuous job")
    for path in filter(paths.is_kafka, request.inputs()):
        raise InvalidRequest(f"{path} can be read only by an asyncmr.Continuous job")
    return name, resource_steps.adapted(steps, request)


def name_and_steps(job: Any, options: dict[str, Any]) -> tuple[str, list[Step]]:
    steps = steps_of(job, options)
    names = " > ".join(step.settings.name for step in steps if class_of(step.job) not in _COPYING)
    own = job.options.get("name") if isinstance(job, Pipeline) else None
    return own or names or steps[0].settings.name, steps


def _find(task: Task) -> tuple[Any, dict[str, Any]]:
    spec = task.launch.job
    request = spec.request
    if request.job is None:
        commands = request.mapper, request.reducer
        return StreamingJob(*commands, combiner=request.combiner, name="streaming"), {}
    if not spec.code:
        return BUILTIN_JOBS[request.job], {}
    folder = shipped.fetch_code(task)
    sys.path[:0] = [str(folder), ""]  # "" makes a side file importable.
    if not request.job.endswith(".zip"):
        return job_in_file(folder / spec.code[0].name, bundle.split_reference(request.job)[1]), {}

    manifest = unpickling.manifest_in(folder)
    sys.path += manifest.libraries
    if isinstance(task.launch.work, PlanWork):
        task.warnings += manifest.warnings
    job, overrides = unpickling.job_in(folder) if manifest.pickled else (None, {})
    if manifest.job:
        path, name = bundle.split_reference(manifest.job)
        job = BUILTIN_JOBS.get(manifest.job) or job_in_file(folder / path, name)
    return job, overrides
