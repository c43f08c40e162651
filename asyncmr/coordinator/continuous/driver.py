"""Runs a continuous job's stages in the scheduler, one after another."""

import asyncio
from collections.abc import Callable
from copy import deepcopy

from asyncmr.base import clock, errors
from asyncmr.scheduler.core import Scheduler
from asyncmr.scheduler.model import Commit, Job, Stage, StageSpec
from asyncmr.scheduler.task_states import WARNINGS
from asyncmr.wire.api import Counters, ErrorInfo
from asyncmr.wire.block_index import BlockIndex
from asyncmr.wire.tasks import File, TaskResult


class Setback(errors.Error):
    """A task has failed again and again through no fault of the job's."""


class Driver:
    def __init__(self, job: Job, scheduler: Scheduler, act: Callable[[], None]) -> None:
        """`act` carries out the scheduler's actions."""
        self.job = job
        self.scheduler = scheduler
        # As they were when the last stage ended. A map may have run again for its reducers.
        self.commits: dict[Stage, list[Commit]] = {}
        self.counters: Counters = {}
        self._act = act
        self._paused: asyncio.Future[None] | None = None

    async def run(self, spec: StageSpec) -> Stage:
        self._paused = asyncio.get_running_loop().create_future()
        if self.job.ended is None:  # Otherwise the caller is about to be cancelled.
            stage = self.scheduler.add_stage(self.job, spec)
            self._act()
        await self._paused
        return stage

    def paused(self, setback: ErrorInfo | None) -> None:
        if not self._paused or self._paused.done():
            return
        if setback:
            failure = Setback(setback.message)
            failure.code = setback.code
            self._paused.set_exception(failure)
        elif not self.job.stages[-1].unfinished:
            self.commits = {s: [t.commit for t in s.tasks if t.commit] for s in self.job.stages[1:]}
            self.counters = deepcopy(self.job.counters)
            self._paused.set_result(None)

    def results(self, stage: Stage) -> list[TaskResult]:
        return [commit.result for commit in self.commits[stage]]

    def may_read(self, files: list[File]) -> None:
        """Let tasks find the blocks of these files, until `clear`."""
        self.job.block_indexes |= {file.path: BlockIndex(file) for file in files if file.blocks}

    def warn(self, warning: str) -> None:
        if len(self.job.warnings) < WARNINGS:
            self.job.warnings[warning] = None

    def clear(self) -> None:
        self.commits, self.counters = {}, {}
        if self.job.ended is None:
            self.scheduler.clear_stages(self.job, clock.now())
            self._act()

    def end(self, error: ErrorInfo | None) -> None:
        if self.job.ended is None:
            if error:
                self.scheduler.fail(self.job, error, clock.now())
            else:
                self.scheduler.finish(self.job, clock.now())
            self._act()
