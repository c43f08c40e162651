"""Turns a job, pipeline or loop into a flat list of steps, each with its own options."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import msgspec

from asyncmr.base.errors import InvalidRequest
from asyncmr.formats.msgpack_files import Batches
from asyncmr.jobs.batch_job import BatchJob, is_batch_job
from asyncmr.jobs.continuous import Continuous
from asyncmr.jobs.job import Job, class_of
from asyncmr.jobs.pipeline import Loop, Pipeline, declared
from asyncmr.jobs.streaming import StreamingJob
from asyncmr.wire.options import READING_OPTIONS, WRITING_OPTIONS
from asyncmr.wire.tasks import LoopPlan
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.job_step import JobStep
from asyncmr.worker.runner.steps.python_step import PythonStep
from asyncmr.worker.runner.steps.streaming_step import StreamingStep

_SIGNS_OF_A_SHUFFLE = "reduce", "reducer", "reducers", "ordered"


@dataclass
class _Member:
    """One job of a pipeline, with the options and the loop that apply to it."""

    job: Any
    options: dict[str, Any]
    loop: object = None  # Shared by the members that repeat together.
    loop_plan: LoopPlan | None = None

    def option(self, name: str) -> Any:
        return self.options.get(name, declared(self.job, name))

    @property
    def is_batch_job(self) -> bool:
        return is_batch_job(self.job)


def steps_of(job: Any, overrides: dict[str, Any]) -> list[Step]:
    members = list(_flattened(job, overrides))
    if any(member.is_batch_job for member in members) and not find_spec("pyarrow"):
        raise InvalidRequest("a batch job needs `pip install asyncmr[parquet]` on every worker")
    # A loop's data is parsed once, and no round knows that it is the last until it has ended.
    if members[0].loop:
        members.insert(0, _copying_step("input", members[0], (*READING_OPTIONS, "max_bad_files")))
    if members[-1].loop:
        members.append(_copying_step("output", members[-1], WRITING_OPTIONS))
    for before, after in pairwise(members):
        between = _format_after(before, after, members)
        before.options |= dict.fromkeys(WRITING_OPTIONS) | {"output_format": between}
        after.options |= dict.fromkeys([*READING_OPTIONS, "max_bad_files"])
        after.options["input_format"] = between

    steps = [_step_of(member) for member in members]
    known = {name: None for step in steps for name in step.params}
    for name in {
        name for member in members for name in member.options.get("params") or {}
    } - known.keys():
        listed = ", ".join(known) or "none"
        raise InvalidRequest(f"the job declares no parameter {name!r}; it has: {listed}")
    for step, member in zip(steps, members, strict=True):
        if member.loop_plan:
            in_loop = [index for index, other in enumerate(members) if other.loop is member.loop]
            step.loop = msgspec.structs.replace(
                member.loop_plan, first=in_loop[0], last=in_loop[-1]
            )
            _check_alignment(steps, step.loop)
            if members[step.loop.last].is_batch_job and isinstance(step, JobStep):
                step.carried_format = _between().Carried(vars(steps[step.loop.last])["group_by"])
    return steps


def _between() -> Any:
    return import_module("asyncmr.worker.runner.batch.between")  # Only now, since it loads pyarrow.


def _format_after(writer: _Member, following: _Member, members: list[_Member]) -> Any:
    if not any(member.is_batch_job for member in members):
        return Batches
    readers = [following]
    if writer.loop_plan and writer.loop_plan.carry == "input" and following.loop is not writer.loop:
        readers.append(next(member for member in members if member.loop is writer.loop))
    return _between().Between(for_batch_job=any(reader.is_batch_job for reader in readers))


def _flattened(job: Any, overrides: dict[str, Any]) -> Iterator[_Member]:
    if not isinstance(job, Pipeline):
        yield _Member(job, dict(overrides))
        return
    params = (job.options.get("params") or {}) | (overrides.get("params") or {})
    shared, token = job.options | overrides | {"params": params}, object()
    shared.pop("name", None)
    for index, step in enumerate(job.steps):
        if isinstance(step, Continuous):
            raise InvalidRequest("Continuous goes around a whole job: Continuous(Pipeline(...))")
        own = dict(shared)
        if index + 1 < len(job.steps):
            own.pop("ordered", None)
        reduces = isinstance(step, Pipeline) or any(
            getattr(step, name, None) for name in _SIGNS_OF_A_SHUFFLE
        )
        groups = is_batch_job(step) and step.group_by is not None
        if not (reduces or groups or own.get("ordered")):
            own.pop("reducers", None)  # A map-only step stays one.
        for member in _flattened(step, own):
            if isinstance(job, Loop):
                member.loop, member.loop_plan = token, job._plan
            yield member


def _copying_step(name: str, neighbour: _Member, taken: tuple[str, ...]) -> _Member:
    """A step that only copies data into or out of a loop, with some of its neighbour's options."""
    options = {option: neighbour.option(option) for option in (*taken, "queue", "max_bad_records")}
    if name == "output" and neighbour.options.pop("ordered", None):
        options["ordered"] = True
    job: Any = Job
    if neighbour.is_batch_job:
        job = BatchJob()
        for member in ("columns", "schema") if name == "input" else ():
            setattr(job, member, getattr(neighbour.job, member))
        job.group_by = neighbour.job.group_by if options.get("ordered") else None
    return _Member(job, options | {"name": name})


def _step_of(member: _Member) -> Step:
    if issubclass(class_of(member.job), Job):
        return PythonStep(member.job, member.options)
    if member.is_batch_job:
        from asyncmr.worker.runner.batch.step import BatchStep

        return BatchStep(member.job, member.options)
    if issubclass(class_of(member.job), StreamingJob):
        return StreamingStep(member.job, member.options)
    raise InvalidRequest("a pipeline is an instance: write `job = asyncmr.Pipeline(First, Second)`")


def _check_alignment(steps: list[Step], loop: LoopPlan) -> None:
    if loop.carry == "matching":
        for step in steps[loop.first - 1], steps[loop.last]:
            is_hashed = not step.settings.ordered and not getattr(step.job, "partition", None)
            if not (isinstance(step, PythonStep) and step.plan().shuffles and is_hashed):
                raise InvalidRequest(
                    'with carry="matching", the step before the loop and its own last step must '
                    "both reduce, as a Job and with the default partitioning"
                )
            step.keeps_keys = True
