"""Adds stages to a job, with the places of their input, and lets go of what they wrote."""

from collections import Counter
from collections.abc import Callable

from asyncmr.base import paths
from asyncmr.scheduler import planning
from asyncmr.scheduler.actions import Release
from asyncmr.scheduler.model import Job, Stage, StageSpec, Task, Worker
from asyncmr.scheduler.task_states import TaskStates
from asyncmr.wire.block_index import BlockIndex
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import ConformWork, MapWork, ScanWork, Slice


class Stages:
    def __init__(
        self, states: TaskStates, workers: dict[str, Worker], locate: Callable[[str], list[str]]
    ) -> None:
        self._states = states
        self._workers = workers
        self._locate = locate

    def add(self, job: Job, spec: StageSpec) -> Stage:
        plan = job.plan
        settings = plan.steps[spec.step].settings if plan else Settings.of(job.spec.request)
        stage = Stage(job, len(job.stages), spec, settings, unfinished=len(spec.works))
        if job.stages and spec.kind in ("sample", "map", "unify"):
            self._hand_on(job.stages[-1])
        for index, work in enumerate(spec.works):
            size = sum(piece.size for piece in _slices(work))
            stage.tasks.append(Task(stage, index, work, size + 1, self._hosts(job, work)))
            stage.pending.add(stage.tasks[-1])
        job.stages.append(stage)
        job.latest[spec.step, spec.kind] = stage
        job.error = spec.error
        for spent in planning.spent_parts(job):
            job.unspent.remove(spent)
            self._states.actions.append(Release(spent))
        self._states.offer_all()
        return stage

    def _hand_on(self, finished: Stage) -> None:
        """If this stage ended a step, keep its output as input and drop the step's shuffle data."""
        if finished.spec.kind in ("map", "reduce"):
            finished.job.unspent.append(finished)
            parts = [file for file in finished.parts() if not paths.is_external(file.path)]
            finished.job.block_indexes |= {file.path: BlockIndex(file) for file in parts}
            for source in finished.sources:
                self._states.drop_shuffle_output(source)

    def locate_again(self, job: Job) -> None:
        """Look up where the input of each waiting task is now."""
        for stage in job.stages:
            for task in stage.tasks:
                if task in stage.pending:
                    stage.pending.discard(task)
                    task.hosts = self._hosts(job, task.work)
                    stage.pending.add(task)

    def _hosts(self, job: Job, work: object) -> dict[str, str]:
        """Return the workers that hold much of a task's input, each with its rack."""
        held: Counter[str] = Counter()
        for piece in _slices(work):
            if index := job.block_indexes.get(piece.path):
                for _, block in index.overlapping(piece.start, piece.end):
                    held.update(dict.fromkeys(self._locate(block.id), block.size))
        most = max(held.values(), default=0)
        names = [name for name, size in held.items() if 2 * size > most and name in self._workers]
        return {name: self._workers[name].rack for name in names}

    def revoke_unreadable(self, stage: Stage) -> bool:
        """Revoke the commits whose output has no live replica. Return whether tasks must rerun."""
        for task in stage.tasks:
            files = task.commit.result.files if task.commit else []
            if not all(self._locate(block.id) for file in files for block in file.blocks):
                self._states.store_commit(task, None)
                self._states.offer_all()
        return stage.unfinished > 0


def _slices(work: object) -> list[Slice]:
    return work.slices if isinstance(work, MapWork | ScanWork | ConformWork) else []
