"""One map and reduce of a job, with its options worked out."""

import inspect
import json
from abc import ABC, abstractmethod
from typing import Any

from asyncmr import paths
from asyncmr.errors import InvalidRequest
from asyncmr.formats import Format
from asyncmr.formats.names import format_class
from asyncmr.options import OPTION_NAMES, Options, Settings, checked
from asyncmr.tasks import Slice, StepPlan
from asyncmr.worker import kernel
from asyncmr.worker.runner.sorter import Sorter
from asyncmr.worker.runner.task import Task

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Step(ABC):
    def __init__(self, job: Any, overrides: dict[str, Any]) -> None:
        self.job = job
        declared = {name: getattr(job, name, None) for name in OPTION_NAMES}
        for name in filter(lambda name: inspect.isroutine(declared[name]), declared):
            raise InvalidRequest(f"{name} is one of a job's options, so rename that method")
        self.params = _params(declared.pop("params") or {}, overrides.get("params") or {})
        given = declared | overrides | {"params": None}
        given["name"] = given["name"] or getattr(job, "__name__", type(job).__name__)
        given["files"] = given["files"] and [str(path) for path in paths.listed(given["files"])]
        formats = given.pop("input_format"), given.pop("output_format")
        self.options = checked(given, Options)
        self.settings = Settings.of(self.options)
        self.input_format, self.output_format = map(self._format, formats)

    def _format(self, chosen: Any) -> Format:
        chosen = format_class(chosen or "text") if isinstance(chosen, str | None) else chosen
        chosen = chosen() if isinstance(chosen, type) else chosen
        if not isinstance(chosen, Format):
            raise InvalidRequest(f"{chosen!r:.80} is neither a format's name nor a Format")
        return chosen

    def plan(self) -> StepPlan:
        reducers = self.settings.reducers
        shuffles = self.has_reducer() or self.settings.ordered if reducers is None else reducers > 0
        splitting = self.input_format.splitting_for(self.settings.encoding)
        return StepPlan(self.settings, shuffles, splitting)

    @abstractmethod
    def has_reducer(self) -> bool: ...

    @abstractmethod
    def check(self, task: Task) -> None:
        """Raise now what every task would raise later."""

    @abstractmethod
    def map_and_sort(self, task: Task, slices: list[Slice], partitions: int) -> Sorter: ...

    @abstractmethod
    def map_to_output(self, task: Task, slices: list[Slice]) -> None: ...

    @abstractmethod
    def reduce(self, task: Task, merger: kernel.Merger) -> None: ...


def _params(defaults: Any, given: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(defaults, dict):
        raise InvalidRequest("a job's `params` must be a dict of names and defaults")
    for name in given.keys() - defaults.keys():
        known = ", ".join(defaults) or "none"
        raise InvalidRequest(f"the job declares no parameter {name!r}; it has: {known}")
    return defaults | {name: _convert(name, value, defaults[name]) for name, value in given.items()}


def _convert(name: str, value: Any, default: Any) -> Any:
    """A string takes the type of the default."""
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
