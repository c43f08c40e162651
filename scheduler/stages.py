"""Adds stages to a job, with the places of their input, and lets go of what they wrote."""

from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from asyncmr.base import paths
from asyncmr.scheduler import planning
from asyncmr.scheduler.actions import Release
from asyncmr.scheduler.model import Job, Stage, StageSpec, Task, Worker
from asyncmr.scheduler.task_states import TaskStates
from asyncmr.wire.block_index import BlockIndex
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import ConformWork, MapWork, MergeWork, ScanWork, Slice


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
        if job.is_continuous:  # The attempt that lost would be killed, and its runner's state too.
            settings = replace(settings, speculative=False)
        stage = Stage(job, len(job.stages), spec, settings, unfinished=len(spec.works))
        if job.stages and spec.kind in ("sample", "map", "unify"):
            self._hand_on(job.stages[-1])
        for index, work in enumerate(spec.works):
            size = sum(piece.size for piece in _slices(work))
            stage.tasks.append(Task(stage, index, work, size + 1, {}))
            self._add_pending(stage.tasks[-1])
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
                    self._add_pending(task)

    def _add_pending(self, task: Task) -> None:
        """Its hosts are the workers that hold much of its input, or the one with its state."""
        stage = task.stage
        held = Counter(stage.spec.hosts[task.index : task.index + 1])
        for piece in _slices(task.work):
            if index := stage.job.block_indexes.get(piece.path):
                for _, block in index.overlapping(piece.start, piece.end):
                    held.update(dict.fromkeys(self._locate(block.id), block.size))
        most = max(held.values(), default=0)
        names = [name for name, size in held.items() if 2 * size > most and name in self._workers]
        task.hosts = {name: self._workers[name].rack for name in names}
        stage.pending.add(task)

    def clear(self, job: Job, now: float) -> None:
        """Forget all but a continuous job's plan, so that nothing grows from batch to batch."""
        self._states.kill(list(job.running.values()), "its batch was dropped", now)
        for stage in job.stages[1:]:
            if stage.spec.partitions:
                self._states.drop_shuffle_output(stage)
        del job.stages[1:]
        job.latest, job.unspent, job.block_indexes = {(0, "plan"): job.stages[0]}, [], {}
        job.counters, job.unreachable, job.shunned = {}, Counter(), set()

    def revoke_unreadable(self, stage: Stage) -> bool:
        """Revoke the commits whose output has no live replica. Return whether tasks must rerun."""
        for task in stage.tasks:
            files = task.commit.result.files if task.commit else []
            if not all(self._locate(block.id) for file in files for block in file.blocks):
                self._states.revoke_commit(task, "its output had no live replica")
                self._states.offer_all()
        return stage.unfinished > 0


def _slices(work: object) -> list[Slice]:
    return work.slices if isinstance(work, MapWork | ScanWork | ConformWork | MergeWork) else []
