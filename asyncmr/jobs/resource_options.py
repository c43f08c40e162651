"""Refuses what cannot apply to a job whose input or output is a resource, such as a table."""

from typing import Any

from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.jobs.builtin_jobs import BUILTIN_JOBS
from asyncmr.wire.api import JobRequest
from asyncmr.wire.options import READING_OPTIONS, WRITING_OPTIONS

_WRITING = tuple(name for name in WRITING_OPTIONS if name not in ("overwrite", "cell"))


def formatless_inputs(request: JobRequest) -> set[str]:
    """The names of the inputs that have only resources."""
    named = request.named_inputs()
    return {name for name, _ in named} - {name for name, p in named if not paths.resource_of(p)}


def check(request: JobRequest, given: dict[str, Any]) -> None:
    """`given` has the options of the submission. Those of a class only say how it treats files."""
    inputs, output = request.inputs(), request.output or ""
    read = list(filter(paths.resource_of, inputs))
    for path in [*inputs, output] if request.command else []:
        paths.refuse_resource(path, "exec")
    if request.job == "index" and not output.startswith("index://"):
        raise InvalidRequest("the output of the job `index` is an index://NAME")
    if read and request.job in BUILTIN_JOBS:
        raise InvalidRequest(f"{request.job} reads lines, so its input cannot be {read[0]}")
    if read and read == inputs:
        _refuse(given, (*READING_OPTIONS, "max_bad_files"), read[0])
    if isinstance(formats := given.get("input_format"), dict):
        for name in sorted(formats.keys() & formatless_inputs(request)):
            raise InvalidRequest(f"the input {name} has no files, so it takes no input_format")
    if paths.resource_of(output):
        _refuse(given, _WRITING, output)
    if "cell" in given and not output.startswith("table://"):
        raise InvalidRequest("the option cell needs an output that is a table://NAME")


def _refuse(given: dict[str, Any], names: tuple[str, ...], url: str) -> None:
    for name in filter(given.__contains__, names):
        raise InvalidRequest(f"the option {name} is for files, and does not apply to {url}")
