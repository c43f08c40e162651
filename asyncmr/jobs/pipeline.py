"""`Pipeline` and `Loop`, which run several jobs as one submission."""

from collections.abc import Iterator
from typing import Any, Unpack

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest
from asyncmr.jobs.job import Runnable, is_job, keyword_options
from asyncmr.wire.option_types import JobOptions
from asyncmr.wire.options import KEYWORD_OPTIONS, check_names, checked
from asyncmr.wire.tasks import Carry, Condition, LoopPlan


class Pipeline(Runnable):
    """Runs steps in order. Each maps over the typed pairs that the previous step wrote.

    A step is a job, a pipeline or a loop. Keywords are options for all steps.
    """

    def __init__(self, *steps: Any, **options: Unpack[JobOptions]) -> None:
        if not steps or not all(map(is_job, steps)):
            raise InvalidRequest("a pipeline takes one or more jobs: Pipeline(First, Second)")
        check_names(options)
        self.steps = steps
        self.options: dict[str, Any] = keyword_options(self) | dict(options)


class Loop(Pipeline):
    """Repeats its steps `rounds` times, or until a round's counters meet a condition.

    `until` is (group, name, comparison, number). `carry` says how a round gets the previous round's
    output. With "input", the round maps over that output. With "all" or "matching", every round
    maps over the loop's input, and `context.previous` holds all of that output or the part with the
    task's keys.
    """

    def __init__(
        self,
        *steps: Any,
        rounds: int,
        until: Condition | None = None,
        carry: Carry = "input",
        **options: Unpack[JobOptions],
    ) -> None:
        super().__init__(*steps, **options)
        if any(isinstance(part, Loop) for step in steps for part in parts_of(step)):
            raise InvalidRequest("a loop cannot hold another loop")
        fields = {"first": 0, "last": 0, "rounds": rounds, "until": until, "carry": carry}
        self._plan = checked(fields, LoopPlan)
        if not 1 <= rounds <= limits.ROUNDS:
            raise InvalidRequest(f"a loop has 1 to {limits.ROUNDS:,} rounds")


def parts_of(job: Any) -> Iterator[Any]:
    """Yields a job itself and, if it is a pipeline, all of its steps at every depth."""
    yield job
    for step in job.steps if isinstance(job, Pipeline) else ():
        yield from parts_of(step)


def declared(job: Any, option: str) -> Any:
    """Returns the value that a job or a pipeline sets for an option, or None."""
    if isinstance(job, Pipeline):
        return job.options.get(option)
    if option in KEYWORD_OPTIONS:
        return keyword_options(job).get(option)
    return getattr(job, option, None)
