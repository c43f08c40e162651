"""Runs task attempts in the current process, and turns any exception into a failure report."""

from collections.abc import Callable

import msgspec

from asyncmr.wire.tasks import (
    CleanupWork,
    ConformWork,
    DivideWork,
    MapWork,
    MergeWork,
    Outcome,
    PlanWork,
    PollWork,
    PublishWork,
    ReduceWork,
    SampleWork,
    ScanWork,
    TaskFailure,
    TaskResult,
    UnifyWork,
)
from asyncmr.worker.runner import failures, phases
from asyncmr.worker.runner.code import loading, requirements, shipped
from asyncmr.worker.runner.files import external
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.task import Task
from asyncmr.worker.shuffle import Segment

Fetch = Callable[[Task], list[Segment]]


class Attempts:
    """Runs the attempts of one job. The first one loads the job, and later ones reuse it."""

    def __init__(
        self,
        load: Callable[[Task], tuple[str, list[Step]]] = loading.load,
        explain: Callable[[BaseException, Task], TaskFailure] = failures.explain,
    ) -> None:
        self._load = load
        self._explain = explain
        self._loaded: tuple[str, list[Step]] | None = None
        self._packages: requirements.Resolved = [], ""

    def run(self, task: Task, fetch: Fetch) -> Outcome:
        """`fetch` brings a reducer's input to its own disk."""
        try:
            task.enter()
            result = self._perform(task, fetch)
            result.counters, result.files, result.report = (
                task.counters(),
                task.written,
                task.report,
            )
            result.warnings = list(map(failures.printable, dict.fromkeys(task.warnings)))
            msgspec.msgpack.encode(result)  # A counter that cannot be sent is the task's failure.
            return result
        except BaseException as error:
            return self._explain(error, task)
        finally:
            task.leave()

    def _perform(self, task: Task, fetch: Fetch) -> TaskResult:
        launch = task.launch
        match launch.work:
            case PublishWork() as publish:
                task.warnings += external.publish(launch.job, task.settings, publish, task.beat)
                return TaskResult()
            case CleanupWork():
                external.destination(launch.job, task.beat).discard()
                return TaskResult()
        shipped.link_side_files(task)
        if not self._loaded:
            self._packages = requirements.prepare(task)
            self._loaded = self._load(task)
        name, steps = self._loaded
        step = steps[launch.step]
        shipped.unpack_archives(task, step.archives)
        for link, target in step.links.items():
            (task.directory / link).symlink_to(target)
        if launch.step and isinstance(launch.work, MapWork | SampleWork):
            step.format_of("")._expect(launch.work.schemas)
        match launch.work:
            case PlanWork():
                lock = requirements.lock_of(task, steps, self._packages)
                return phases.plan(task, name, steps, lock)
            case ScanWork() as scan:
                return phases.scan(task, step, scan)
            case DivideWork(inputs):
                return TaskResult(slices=step.divide(task, inputs))
            case SampleWork(slices, partitions):
                return TaskResult(boundaries=step.sample(task, slices, partitions))
            case MapWork(slices):
                return phases.run_map(task, step, slices)
            case ReduceWork():
                return phases.run_reduce(task, step, fetch)
            case PollWork() as poll:
                return step.poll(task, poll)
            case MergeWork() as merge:
                step.merge(task, merge)
                return TaskResult()
            case UnifyWork() as unify:
                return phases.unify(task, step, unify)
            case ConformWork() as work:
                step.conform(task, work)
                return TaskResult()
