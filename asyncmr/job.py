"""What users subclass."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from asyncmr import limits
from asyncmr.api import Counters

Pairs = Iterable[tuple[Any, Any]]


@dataclass
class Context:
    """The running task, as `self.context`."""

    job_id: str = ""
    attempt_id: str = ""
    worker: str = ""
    phase: str = "map"
    task: int = 0
    reducers: int = 0
    input_path: str | None = None
    status: str = ""  # Set it to show a line of text beside the attempt.
    counters: Counters = field(default_factory=dict, repr=False)

    def increment(self, group: str, name: str, amount: int = 1) -> None:
        if not isinstance(amount, int):
            raise TypeError(f"a counter's amount is an integer, not {amount!r:.80}")
        try:
            self.counters[group][name] += amount
        except KeyError:
            self._check_new_counter(group, name)
            self.counters.setdefault(group, {})[name] = int(amount)

    def _check_new_counter(self, group: str, name: str) -> None:
        if not (isinstance(group, str) and isinstance(name, str)):
            raise TypeError(f"a counter's group and name are strings, not {(group, name)!r:.80}")
        if max(len(group), len(name)) > limits.COUNTER_NAME_CHARACTERS:
            raise ValueError(
                f"a counter's name may have at most {limits.COUNTER_NAME_CHARACTERS} characters"
            )
        if sum(map(len, self.counters.values())) >= limits.COUNTERS:
            raise ValueError(f"a job may have at most {limits.COUNTERS:,} counters")


class Job:
    """A MapReduce job. Define `map`, and usually `reduce`; any option may be a class attribute.

    class WordCount(asyncmr.Job):
        def map(self, offset, line):
            for word in line.split():
                yield word, 1

        reduce = asyncmr.aggregate.sum
    """

    params: dict[str, Any] = {}
    context: Context

    reduce: Any = None
    combine: Any = None
    partition: Callable[..., int] | None = None

    def setup(self) -> None:
        """Called once per task, before its first record."""

    def map(self, key: Any, value: Any, /) -> Pairs | None:
        """Yield any number of (key, value) pairs for one input record."""
        return [(key, value)]

    def cleanup(self) -> Pairs | None:
        """Called once per task, after its last record. It may yield pairs."""
        return None

    def increment(self, group: str, name: str, amount: int = 1) -> None:
        """Add to a counter. Only attempts whose output is kept count."""
        self.context.increment(group, name, amount)


class StreamingJob:
    """A job on lines of bytes, which are never decoded."""

    # A line's key is its first `key_fields` tab-separated fields; 0 is the whole line.
    key_fields = 1


JOB_KINDS = Job, StreamingJob


def is_job(value: Any) -> bool:
    return issubclass(value if isinstance(value, type) else type(value), JOB_KINDS)
