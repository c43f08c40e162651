"""`Job`, the class that users subclass, and the `Context` of a running task."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack

from asyncmr.base import limits
from asyncmr.wire.api import Counters
from asyncmr.wire.option_types import ClassKeywords
from asyncmr.wire.options import KEYWORD_OPTIONS, OPTION_NAMES

Pairs = Iterable[tuple[Any, Any]]
KEYWORDS = "__asyncmr_options__"  # The attribute that holds a class's keyword options.


@dataclass
class Context:
    """Describes the running task. A job reads it as `self.context`."""

    job_id: str = ""
    attempt_id: str = ""
    worker: str = ""
    phase: str = "map"
    task: int = 0
    reducers: int = 0
    input_path: str | None = None
    input_name: str | None = None
    round: int = 0
    window: tuple[float, float] | None = None  # In a continuous job, the one that `reduce` is for.
    state: dict[Any, Any] | None = None  # In a stateful one, what lasts for the current key.
    status: str = ""  # Set it to show a line of text beside the attempt.
    totals: Counters = field(default_factory=dict, repr=False)  # Counters of the finished stages.
    _counters: Counters = field(default_factory=dict, repr=False)
    _carried: Pairs = field(default=(), repr=False)

    @cached_property
    def previous(self) -> dict[Any, Any]:
        """In a loop, the output of the previous round, as a dict."""
        return dict(self._carried)

    def __getstate__(self) -> dict[str, Any]:
        """Makes the context picklable, so that a job can call `pool.map(self.method, ...)`."""
        return {"previous": self.previous} | vars(self) | {"_carried": ()}

    def _increment(self, group: str, name: str, amount: int) -> None:
        if not isinstance(amount, int):
            raise TypeError(f"a counter's amount is an integer, not {amount!r:.80}")
        if (amounts := self._counters.get(group)) and name in amounts:
            amounts[name] += amount
        else:
            self._check_new_counter(group, name)
            self._counters.setdefault(group, {})[name] = int(amount)

    def _check_new_counter(self, group: str, name: str) -> None:
        if not (isinstance(group, str) and isinstance(name, str)):
            raise TypeError(f"a counter's group and name are strings, not {(group, name)!r:.80}")
        if group == "job":
            raise ValueError("the counter group 'job' is asyncmr's own; choose another name")
        if max(len(group), len(name)) > limits.COUNTER_NAME_CHARACTERS:
            raise ValueError(
                f"a counter's name may have at most {limits.COUNTER_NAME_CHARACTERS} characters"
            )
        if sum(map(len, self._counters.values())) >= limits.COUNTERS:
            raise ValueError(f"a job may have at most {limits.COUNTERS:,} counters")


class Runnable:
    """The base of everything that can be submitted: jobs, streaming jobs and pipelines."""

    def __init_subclass__(cls, /, **keywords: Unpack[ClassKeywords]) -> None:
        others: dict[str, Any] = dict(keywords)
        if own := {name: others.pop(name) for name in KEYWORD_OPTIONS if name in others}:
            setattr(cls, KEYWORDS, own)
        try:
            super().__init_subclass__(**others)
        except TypeError as error:
            for name in others.keys() & OPTION_NAMES:
                error.add_note(
                    f"{name} is not a class keyword; set it as an attribute of the class"
                )
            raise


class PythonJob(Runnable):
    """What `Job` and `BatchJob` share: each task runs on a fresh instance."""

    params: dict[str, Any] = {}
    context: Context

    def setup(self) -> None:
        """Called once per task, before its first record."""

    def increment(self, group: str, name: str, amount: int = 1) -> None:
        """Add to a counter. Only attempts whose output is kept count."""
        self.context._increment(group, name, amount)


class Job(PythonJob):
    """A MapReduce job. Define `map`, and usually `reduce`; options may be set on the class.

    class WordCount(asyncmr.Job):
        def map(self, offset, line):
            for word in line.split():
                yield word, 1

        reduce = asyncmr.aggregate.sum
    """

    reduce: Any = None
    combine: Any = None
    partition: Callable[..., int] | None = None
    subdirectory: Callable[..., str] | None = None

    def map(self, key: Any, value: Any, /) -> Pairs | None:
        """Yield any number of (key, value) pairs for one input record."""
        return [(key, value)]

    def cleanup(self) -> Pairs | None:
        """Called once per task, after its last record. It may yield pairs."""
        return None


def class_of(job: Any) -> type:
    return job if isinstance(job, type) else type(job)


def keyword_options(job: Any) -> dict[str, Any]:
    """The options that a job has as class keywords. They are inherited as attributes would be."""
    owners = [*reversed(class_of(job).__mro__), job]
    return {k: value for owner in owners for k, value in vars(owner).get(KEYWORDS, {}).items()}


def name_of(job: Any) -> str:
    return class_of(job).__name__


def is_job(value: Any) -> bool:
    return issubclass(class_of(value), Runnable)
