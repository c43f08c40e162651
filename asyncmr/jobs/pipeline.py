"""Several jobs as one submission."""

from collections.abc import Iterator
from typing import Any

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest
from asyncmr.jobs.job import Runnable, is_job
from asyncmr.wire.options import check_names, checked
from asyncmr.wire.tasks import Carry, Condition, LoopPlan


class Pipeline(Runnable):
    """Each step maps over the typed pairs that the one before it wrote.

    A step is a job, a pipeline or a loop. Keywords are options for them all.
    """

    def __init__(self, *steps: Any, **options: Any) -> None:
        if not steps or not all(map(is_job, steps)):
            raise InvalidRequest("a pipeline takes one or more jobs: Pipeline(First, Second)")
        check_names(options)
        self.steps = steps
        self.options = options


class Loop(Pipeline):
    """Steps that repeat `rounds` times, or until a round's counters meet a condition.

    `until` is (group, name, comparison, number). `carry` says how a round gets the last one's
    output: as its "input", or else as `context.previous` beside an input that does not change,
    either "all" of it or the part "matching" the task's keys.
    """

    def __init__(
        self,
        *steps: Any,
        rounds: int,
        until: Condition | None = None,
        carry: Carry = "input",
        **options: Any,
    ) -> None:
        super().__init__(*steps, **options)
        if any(isinstance(part, Loop) for step in steps for part in parts_of(step)):
            raise InvalidRequest("a loop cannot hold another loop")
        fields = {"first": 0, "last": 0, "rounds": rounds, "until": until, "carry": carry}
        self._plan = checked(fields, LoopPlan)
        if not 1 <= rounds <= limits.ROUNDS:
            raise InvalidRequest(f"a loop has 1 to {limits.ROUNDS:,} rounds")


def parts_of(job: Any) -> Iterator[Any]:
    """A job itself, and all that is inside it."""
    yield job
    for step in job.steps if isinstance(job, Pipeline) else ():
        yield from parts_of(step)


def declared(job: Any, option: str) -> Any:
    return job.options.get(option) if isinstance(job, Pipeline) else getattr(job, option, None)
