"""Laying a job, pipeline or loop out as a flat list of steps, each with its own options."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from asyncmr.base.errors import InvalidRequest
from asyncmr.formats.msgpack_files import Batches
from asyncmr.jobs.job import Job, class_of
from asyncmr.jobs.pipeline import Loop, Pipeline, declared
from asyncmr.jobs.streaming import StreamingJob
from asyncmr.wire.tasks import LoopPlan
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.python_step import PythonStep
from asyncmr.worker.runner.steps.streaming_step import LineStep

_READING = "input_format", "encoding", "delimiter", "record_delimiter", "skip_rows", "split_size"
_WRITING = "output_format", "compression", "escape_formulas", "overwrite", "replication"


@dataclass
class _Part:
    job: Any
    options: dict[str, Any]
    loop: object = None  # Shared by the parts that repeat together.
    loop_plan: LoopPlan | None = None

    def option(self, name: str) -> Any:
        return self.options.get(name, declared(self.job, name))


def steps_of(job: Any, overrides: dict[str, Any]) -> list[Step]:
    parts = list(_flattened(job, overrides))
    # A loop's data is parsed once, and no round knows that it is the last until it has ended.
    if parts[0].loop:
        parts.insert(0, _copier("input", parts[0], _READING))
    if parts[-1].loop:
        parts.append(_copier("output", parts[-1], _WRITING))
    for part in parts[1:]:
        part.options |= dict.fromkeys(_READING) | {"input_format": Batches}
    for part in parts[:-1]:
        part.options |= dict.fromkeys(_WRITING) | {"output_format": Batches}

    steps = [_step_of(part) for part in parts]
    known = {name: None for step in steps for name in step.params}
    for name in {
        name for part in parts for name in part.options.get("params") or {}
    } - known.keys():
        listed = ", ".join(known) or "none"
        raise InvalidRequest(f"the job declares no parameter {name!r}; it has: {listed}")
    for step, part in zip(steps, parts, strict=True):
        if part.loop_plan:
            members = [index for index, other in enumerate(parts) if other.loop is part.loop]
            step.loop = msgspec.structs.replace(part.loop_plan, first=members[0], last=members[-1])
            _check_alignment(steps, step.loop)
    return steps


def _flattened(job: Any, overrides: dict[str, Any]) -> Iterator[_Part]:
    if not isinstance(job, Pipeline):
        yield _Part(job, dict(overrides))
        return
    params = (job.options.get("params") or {}) | (overrides.get("params") or {})
    shared, token = job.options | overrides | {"params": params}, object()
    shared.pop("name", None)
    for index, step in enumerate(job.steps):
        own = dict(shared)
        if index + 1 < len(job.steps):
            own.pop("ordered", None)
        reduces = isinstance(step, Pipeline) or any(
            getattr(step, name, None) for name in ("reduce", "reducer", "reducers", "ordered")
        )
        if not (reduces or own.get("ordered")):
            own.pop("reducers", None)  # A map-only step stays one.
        for part in _flattened(step, own):
            if isinstance(job, Loop):
                part.loop, part.loop_plan = token, job._plan
            yield part


def _copier(name: str, neighbour: _Part, taken: tuple[str, ...]) -> _Part:
    options = {option: neighbour.option(option) for option in (*taken, "queue", "max_bad_records")}
    if name == "output" and neighbour.options.pop("ordered", None):
        options["ordered"] = True
    return _Part(Job, options | {"name": name})


def _step_of(part: _Part) -> Step:
    if issubclass(class_of(part.job), Job):
        return PythonStep(part.job, part.options)
    if issubclass(class_of(part.job), StreamingJob):
        return LineStep(part.job, part.options)
    raise InvalidRequest("a pipeline is an instance: write `job = asyncmr.Pipeline(First, Second)`")


def _check_alignment(steps: list[Step], loop: LoopPlan) -> None:
    if loop.carry == "matching":
        for step in steps[loop.first - 1], steps[loop.last]:
            is_hashed = not step.settings.ordered and not getattr(step.job, "partition", None)
            if not (isinstance(step, PythonStep) and step.plan().shuffles and is_hashed):
                raise InvalidRequest(
                    'with carry="matching", the step before the loop and its own last step must '
                    "both reduce, with the default partitioning"
                )
            step.keeps_keys = True
