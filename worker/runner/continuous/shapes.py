"""Checks that a job can run continuously, and works out what kind of state it keeps."""

from typing import Any

from asyncmr import aggregate
from asyncmr.aggregate import Aggregate
from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.continuous.messages import Kind, Shape
from asyncmr.formats import Binary, JsonLines, Parquet, Text
from asyncmr.jobs.continuous import Rules
from asyncmr.jobs.job import name_of
from asyncmr.wire.api import JobRequest
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.job_step import JobStep
from asyncmr.worker.runner.steps.parts import Sink


def _reduces(step: Step) -> bool:
    return step.has_reducer() and step.settings.reducers != 0


def check_steps(steps: list[Step], rules: Rules) -> None:
    for step in steps:
        name, is_python = step.settings.name, isinstance(step, JobStep)
        for is_wrong, what in [
            (step.loop, "is in a Loop"),
            (_reduces(step) and step is not steps[-1], "reduces, and is not the last step"),
            (_reduces(step) and not is_python, "has a command as its reducer"),
            (rules.has_time and not is_python, "is a command, whose lines have no `time`"),
            (step.plan().divides_itself, "divides its input itself"),
            (step.settings.output_mode != "new", "has an `output_mode`; it always appends"),
            (step.settings.max_bad_files, "has `max_bad_files`"),
            (step.settings.ordered, "has `ordered` output"),
            (step.settings.secondary_sort, "has `secondary_sort`; give it `time` instead"),
            (getattr(step.job, "partition", None), "has a `partition` method"),
        ]:
            if is_wrong:
                raise InvalidRequest(f"{name} cannot run continuously, since it {what}")


def check_paths(request: JobRequest, first: Step) -> None:
    if len(inputs := request.named_inputs()) != 1:
        raise InvalidRequest("a continuous job has one input; a glob such as /{a,b} covers several")
    [(name, path)] = inputs
    if path.startswith("table://") or paths.is_web_address(path):
        raise InvalidRequest(
            f"a continuous job cannot follow {paths.display(path)}; its input is a topic://, "
            "a kafka://, or a directory or glob in which files appear"
        )
    if paths.is_kafka(path):
        format_ = first.format_of(name)
        if format_ != Text() and type(format_) not in (JsonLines, Binary):
            raise InvalidRequest("the input_format of a kafka:// input is text, jsonl or binary")
    if request.output and paths.is_external(request.output):
        raise InvalidRequest(
            f"a continuous job cannot write to {paths.display(request.output)}, where it could not "
            "commit exactly once. Give it an output in a cluster, or none to have it printed"
        )


def aggregate_of(step: Step) -> Aggregate | None:
    declared = getattr(step.job, "reduce", None)
    return declared if isinstance(declared, Aggregate) else None


def shape_of(last: Step, rules: Rules) -> Shape:
    declared = aggregate_of(last) if _reduces(last) else None
    return Shape(
        kind=_kind(last, rules, declared),
        aggregate=_name(declared) if declared else None,
        window=rules.window,
        slide=rules.slide,
        gap=rules.gap,
        window_key=rules.window_key,
        output_format=None if isinstance(last.output_format, Sink) else _file_layout(last),
    )


def _kind(last: Step, rules: Rules, declared: Aggregate | None) -> Kind:
    name = last.settings.name
    if not _reduces(last):
        if rules.has_windows or rules.stateful:
            raise InvalidRequest(f"{name} has no reduce, which windows and `stateful` need")
        return "map-only"
    if rules.partial and not declared:
        raise InvalidRequest(f"`partial` needs a declared aggregate, and {name} has a plain reduce")
    if rules.stateful and declared:
        raise InvalidRequest(f"`stateful` needs a plain reduce, and {name} has an aggregate")
    if rules.has_windows:
        return "windows" if rules.window else "sessions"
    if not (declared or rules.stateful):
        raise InvalidRequest(
            f"{name} has a plain reduce, which would see only one batch's values at a time. "
            "Declare an aggregate such as asyncmr.aggregate.sum, or give window, gap or stateful"
        )
    if declared:
        return "running aggregate"
    return "timed state" if rules.has_time else "keyed state"


def _name(declared: Aggregate) -> str:
    """A ready-made aggregate is known by its name, and a user's own by its class."""
    for name in aggregate.__all__:
        if getattr(aggregate, name) is declared:
            return name
    if described := getattr(
        declared, "_described", None
    ):  # The declared aggregates of a batch job.
        return str(described)
    is_top = isinstance(declared, aggregate._Top)
    return f"top({vars(declared)['_size']})" if is_top else name_of(declared)


def _file_layout(step: Step) -> str:
    """Parts are merged, so they must all be written alike."""
    format_: Any = step.output_format
    words = [name_of(format_), step.settings.compression]
    if delimiter := getattr(format_, "delimiter", None):
        words.append(repr(delimiter))
    if isinstance(format_, Parquet) and format_.schema is not None:
        words += [f"{field.name}: {field.type}" for field in format_.schema]
    return ", ".join(word for word in words if word != "none")
