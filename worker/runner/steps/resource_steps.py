"""Fits a job's steps to inputs and an output that are resources, such as tables."""

from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.jobs import resource_options
from asyncmr.wire.api import JobRequest
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.job_step import JobStep
from asyncmr.worker.runner.tables import load_steps
from asyncmr.worker.runner.topics import topic_output


def _index_ending(last: Step) -> list[Step]:
    from asyncmr.worker.runner.search import index_output  # Only now, since it loads tantivy.

    return index_output.ending(last)


ENDINGS = {"table": load_steps.ending, "topic": topic_output.ending, "index": _index_ending}


def adapted(steps: list[Step], request: JobRequest) -> list[Step]:
    first, read = steps[0], next(filter(paths.resource_of, request.inputs()), None)
    if read and not isinstance(first, JobStep):
        raise InvalidRequest(f"{first.settings.name} reads lines, so {read} needs a Python job")
    first.formatless = resource_options.formatless_inputs(request)
    if output := paths.resource_of(request.output or ""):
        return steps[:-1] + ENDINGS[output.kind](steps[-1])
    return steps
