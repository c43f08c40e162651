"""What `asyncmr check` does: runs a job on a sample in this process, and prints each phase."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from asyncmr import kernel
from asyncmr.base import errors, paths, serialization
from asyncmr.engines import in_process, samples
from asyncmr.engines.memory_inputs import Input
from asyncmr.formats.base import Pair
from asyncmr.jobs.job import Context
from asyncmr.wire.api import JobFailed
from asyncmr.wire.tasks import MapWork
from asyncmr.worker.runner import failures
from asyncmr.worker.runner.steps import combiner_check
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.job_step import JobStep
from asyncmr.worker.runner.task import Task

if TYPE_CHECKING:
    from asyncmr.client.blocking import Client

_SHOWN_PAIRS = 5
_CHECKED_KEYS = 1000
_UNLIMITED_BYTES = 1 << 50


def passes(
    job: str, inputs: Any, options: dict[str, Any], records: int, client: "Client | None"
) -> bool:
    """False if a combiner changes the answer. A job that fails raises its error."""
    named = inputs if isinstance(inputs, dict) else {"": inputs}
    for path in (path for patterns in named.values() for path in paths.listed(patterns)):
        paths.refuse_resource(path, "check")
    named = named if client else paths.mapped(paths.as_local, named)
    report = _Report()

    def prepare(steps: list[Step]) -> list[Input]:
        report.steps = list(map(_simplified, steps))
        steps[0].check(list(named))  # Before its formats are used, and then replaced.
        found = []
        for name, patterns in named.items():
            files = list(samples.first_records(report.steps[0], name, patterns, records, client))
            for path, taken in files or [("", [])]:
                if isinstance(taken, list):
                    report.pairs["input"] += taken
                    found.append(Input(name, path, 0, partial(_all_of, taken)))
                elif taken.num_columns:
                    report.pairs["input"] += [(None, row) for row in taken.to_pylist()]
                    found.append(Input(name, path, 0, table=taken))
        return found

    try:
        with (
            serialization.classes_by_reference(),
            in_process.run(job, options, list(named), prepare, report.before_task),
        ):
            return report.is_sound
    except JobFailed as failure:
        assert failure.status.error
        raise errors.from_code(failure.status.error.code, failure.status.error.message) from None


def _all_of(records: list[Pair], start: int, end: int) -> Iterator[Pair]:
    return iter(records)


def _simplified(step: Step) -> JobStep[Any]:
    """Each phase becomes one task that stops at a bad record, and a loop runs one round."""
    if not isinstance(step, JobStep):
        raise errors.InvalidRequest("check takes Python jobs; try commands in a shell")
    step.settings.reducers = int(step.plan().shuffles)
    step.settings.split_size, step.settings.max_bad_records = _UNLIMITED_BYTES, 0
    step.uses_partition = False  # It may count on the job's real number of reducers.
    if step.loop:
        step.loop.rounds = 1
    return step


def _show(title: str, pairs: list[Pair]) -> None:
    print(f"{title}: {len(pairs):,}")
    for key, value in pairs[:_SHOWN_PAIRS]:
        print(f"  {failures.shown(key)}\t{failures.shown(value)}")


class _Report:
    """Watches the tasks, and prints what each phase has yielded as soon as it ends."""

    def __init__(self) -> None:
        self.is_sound = True
        self.steps: list[JobStep[Any]] = []
        # By phase, for the current step. "input" is what the next step will read.
        self.pairs: dict[str, list[Pair]] = {"input": []}

    def before_task(self, task: Task) -> None:
        task.observe = partial(self._observe, task)
        task.observe_tables = partial(self._observe_tables, task)
        if isinstance(task.launch.work, MapWork):
            print(f"== {task.settings.name}")
            _show("input records", self.pairs["input"])
            self.pairs = {}

    def _observe(self, task: Task, phase: str, pairs: Iterable[Pair]) -> Iterator[Pair]:
        if phase == "reduce" and "combine" in self.pairs:
            self._report_combiner(task)  # A combiner may run many times, but now it has ended.
        kept = self.pairs.setdefault(phase, [])
        for pair in pairs:
            kept.append(kernel.unpack_value(kernel.pack_value(pair)))  # The job may change it.
            yield pair
        if phase != "combine":
            self.pairs["input"] = kept
            _show(f"{phase} output", kept)
            for group, amounts in task.context._counters.items():
                print(f"counters of {group}:", *(f"{name}={n}" for name, n in amounts.items()))

    def _observe_tables(self, task: Task, phase: str, tables: Iterable[Any]) -> Iterator[Any]:
        found = list(tables)
        rows = ((None, row) for table in found for row in table.to_pylist())
        deque(self._observe(task, phase, rows), 0)
        for table in found[-1:]:
            print("  columns:", ", ".join(f"{field.name} {field.type}" for field in table.schema))
        yield from found

    def _report_combiner(self, task: Task) -> None:
        _show("combine output", sorted(self.pairs["combine"], key=_key_order))
        # An instance of its own, so that trying the combiner leaves the task's counters alone.
        job = self.steps[task.launch.step].instantiate(
            Context(reducers=1, totals=task.context.totals)
        )
        if not combiner_check.is_needed(job):
            return
        job.setup()
        table = kernel.KeyTable(_UNLIMITED_BYTES)
        table.fill(iter(sorted(self.pairs["map"], key=_key_order)))
        groups = [(key, list(values)) for key, values in table.drain()]
        groups.sort(key=lambda group: -len(group[1]))
        fault = combiner_check.find_fault(job, groups, _CHECKED_KEYS)
        tried = min(_CHECKED_KEYS, sum(len(values) > 1 for _, values in groups))
        print(fault or _combiner_verdict(tried))
        self.is_sound &= not fault


def _combiner_verdict(tried_keys: int) -> str:
    if not tried_keys:
        return "the combiner was not tested, since no key has several values"
    keys = "key" if tried_keys == 1 else f"{tried_keys:,} keys"
    return f"the combiner keeps the answer for the {keys} with several values"


def _key_order(pair: Pair) -> bytes:
    return kernel.encode_key(pair[0])
