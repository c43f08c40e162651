"""The base class of steps, which works out a step's settings, formats and parameters."""

import inspect
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from asyncmr import kernel
from asyncmr.base import paths
from asyncmr.base.compression import codec_of
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats import Format, Parquet, Source, registry
from asyncmr.formats.base import splitting_of
from asyncmr.jobs import pipeline
from asyncmr.jobs.job import name_of
from asyncmr.wire.options import OPTION_NAMES, Options, Settings, checked
from asyncmr.wire.tasks import (
    ConformWork,
    File,
    LoopPlan,
    MergeWork,
    PollWork,
    Slice,
    StepPlan,
    TaskResult,
)
from asyncmr.worker.runner.sorting import sorter
from asyncmr.worker.runner.sorting.sorter import Sorter
from asyncmr.worker.runner.steps import parts
from asyncmr.worker.runner.steps.parts import Sink
from asyncmr.worker.runner.task import Task
from asyncmr.worker.shuffle import Segment

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Step(ABC):
    """One map phase and its optional reduce phase. `overrides` win over the job's own options."""

    default_format = "text"
    printed_format = "text"  # The default for a job without an output.

    def __init__(self, job: Any, overrides: dict[str, Any]) -> None:
        self.job = job
        declared = {name: pipeline.declared(job, name) for name in OPTION_NAMES}
        for name in filter(lambda name: inspect.isroutine(declared[name]), declared):
            raise InvalidRequest(f"{name} is one of a job's options, so rename that method")
        self.params = _params(declared.pop("params") or {}, overrides.get("params") or {})
        given = declared | overrides | {"params": None}
        given["name"] = given["name"] or name_of(job)
        given["files"] = given["files"] and [str(path) for path in paths.listed(given["files"])]
        for name in "requirements", "partitions":
            given[name] = None if given[name] is None else paths.listed(given[name])
        inputs, output = given.pop("input_format"), given.pop("output_format")
        options = checked(given, Options)
        self.settings = Settings.of(options)
        self.loop: LoopPlan | None = None
        self.keeps_keys = False  # Its parts must line up with those of another step.
        self.formatless: set[str] = set()  # The names of inputs that have no files.
        self.archives: dict[str, str] = {}
        self.links: dict[str, str] = {}

        named = inputs if isinstance(inputs, dict) else {"": inputs}
        self.input_formats = {
            name: registry.format_of(chosen or self.default_format)
            for name, chosen in named.items()
        }
        self.output_format = registry.format_of(output or self.default_format)
        self.has_default_output = not output
        for option in "delimiter", "record_delimiter", "skip_rows":
            registry.adjust(list(self.input_formats.values()), option, getattr(options, option))
        registry.adjust([self.output_format], "escape_formulas", options.escape_formulas)
        if isinstance(self.output_format, Parquet) and options.compression:
            if options.compression not in ("none", "gzip", "zstd"):
                raise InvalidRequest("Parquet's compression is none, gzip or zstd")
            self.output_format.codec, self.settings.compression = options.compression, "none"
        if codec_of(f"part{self.settings.part_suffix or ''}"):
            raise InvalidRequest("leave that out of part_suffix; the option compression adds it")

    def format_of(self, input_name: str) -> Format:
        if found := self.input_formats.get(input_name) or self.input_formats.get(""):
            return found
        raise InvalidRequest(
            f"{self.settings.name} has no format for the input {input_name or 'without a name'}; "
            f"name each input as one of: {', '.join(self.input_formats)}"
        )

    def plan(self) -> StepPlan:
        settings = self.settings
        sorts = self.has_reducer() or settings.ordered or settings.secondary_sort
        shuffles = sorts if settings.reducers is None else settings.reducers > 0
        named = {n: splitting_of(f, settings.encoding) for n, f in self.input_formats.items()}
        return StepPlan(settings, shuffles, named.pop("", "never"), named, loop=self.loop)

    def check(self, input_names: list[str]) -> None:
        """Raise, while the job is being planned, the errors that every task would raise later."""
        for name in (name for name in input_names if name not in self.formatless):
            if type(found := self.format_of(name)).read is Format.read:
                raise InvalidRequest(f"{name_of(found)} is not an input format")
        if type(self.output_format).write is Format.write and not isinstance(
            self.output_format, Sink
        ):
            raise InvalidRequest(f"{name_of(self.output_format)} is not an output format")

    def has_subdirectories(self) -> bool:
        return bool(getattr(self.job, "subdirectory", None))

    def records_in(self, format_: Format, source: Source) -> Iterable[Any]:
        """What the step reads in a file: pairs, tables or chunks of lines."""
        return format_.read(source)

    def divide(self, task: Task, inputs: list[tuple[str, list[File]]]) -> list[Slice]:
        """Choose each map's input. Only a step whose plan has `divides_itself` needs this."""
        raise NotImplementedError

    def continuous_plan(self, task: Task) -> bytes:
        """Only the step of a continuous job has one, and needs `poll` and `merge`."""
        return b""

    def poll(self, task: Task, work: PollWork) -> TaskResult:
        raise NotImplementedError

    def merge(self, task: Task, work: MergeWork) -> None:
        raise NotImplementedError

    @abstractmethod
    def has_reducer(self) -> bool: ...

    @abstractmethod
    def map_to_output(self, task: Task, slices: list[Slice]) -> None: ...

    def map_to_shuffle(self, task: Task, slices: list[Slice], path: Path) -> int:
        """Write the map's partitions to `path`, and return their digest."""
        return self.map_and_sort(task, slices, task.launch.partitions).save(path)

    def sample(self, task: Task, slices: list[Slice], partitions: int) -> list[bytes]:
        """Map a little of the input, and cut the keys that come out into equal ranges."""
        return self.map_and_sort(task, slices, 1).boundaries(partitions)

    def reduce_runs(self, task: Task, runs: list[Segment]) -> None:
        """Reduce what has been fetched: this reducer's partition of each map."""
        merger = sorter.merge(task, runs, as_progress=True)
        task.meters.append(lambda: merger.count)
        self.reduce(task, merger)
        task.count("reduce_input_records", merger.count)

    def unify(self, schemas: list[bytes]) -> bytes:
        """Find one schema for an output whose parts were written with several."""
        try:
            return self.output_format._unify(schemas)
        except ValueError as error:
            raise InvalidRequest(f"the parts of the output cannot be one table: {error}") from None

    def fit(self, schemas: list[bytes], earlier: Source) -> bytes:
        """Find the schema that new parts need to go with an earlier one, or raise `ValueError`."""
        return self.output_format._fit(schemas, earlier)

    def conform(self, task: Task, work: ConformWork) -> None:
        parts.conform(task, lambda source: self.output_format._conform(source, work.schema), work)

    def map_and_sort(self, task: Task, slices: list[Slice], partitions: int) -> Sorter:
        """Map into a sorter. Only a step that shuffles pairs needs this and `reduce`."""
        raise NotImplementedError

    def reduce(self, task: Task, merger: kernel.Merger) -> None:
        raise NotImplementedError


def _params(defaults: Any, given: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(defaults, dict):
        raise InvalidRequest("a job's `params` must be a dict of names and defaults")
    own = given.keys() & defaults.keys()  # The others are for other steps.
    return defaults | {name: _convert(name, given[name], defaults[name]) for name in own}


def _convert(name: str, value: Any, default: Any) -> Any:
    """Convert a parameter that was given as a string to the type of its default."""
    if not isinstance(value, str) or isinstance(default, str | None):
        return value
    kind = type(default)
    try:
        if kind is bool:
            return _TRUTH[value.lower()]
        if kind is bytes:
            return value.encode()
        if isinstance(default, list | tuple | set | frozenset | dict):
            parsed = json.loads(value)
            if isinstance(parsed, dict if kind is dict else list):
                return kind(parsed)
            raise ValueError(value)
        return getattr(kind, "fromisoformat", kind)(value)
    except (ValueError, KeyError, TypeError, ArithmeticError):
        hint = ", written as JSON" if kind in (list, tuple, set, dict) else ""
        message = f"the parameter {name} must be of type {kind.__name__}{hint}, not {value!r}"
        raise InvalidRequest(message) from None
