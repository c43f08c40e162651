"""Runs attempts on runners, watches their limits, and removes what they leave.

An outcome is kept until the coordinator acknowledges it, so work that ends while the coordinator
is away is not lost.
"""

import asyncio
import logging
import os
import shutil
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from asyncmr.base import errors
from asyncmr.base.background import Background
from asyncmr.storage.blocks.block_store import BlockStore
from asyncmr.wire.protocol import Assignment, AttemptEnded, Launch
from asyncmr.wire.tasks import Outcome, Progress, ReduceWork, TaskFailure, TaskResult
from asyncmr.worker import shuffle, task_limits, task_logs
from asyncmr.worker.gpus import Gpus
from asyncmr.worker.runner_pool import RunnerHandle, RunnerPool, Setup

log = logging.getLogger("asyncmr")
_WATCH_INTERVAL_S = 0.2
_SCRATCH_BYTES = 256 << 20
_TIDY_DELAY_S = 0.05  # So that short tasks share one trip to a thread.


@dataclass
class Attempt:
    launch: Launch
    task: asyncio.Task[None] = field(init=False)
    progress: Progress = field(default_factory=lambda: Progress(0.0))
    progressed_at: float = field(default_factory=time.monotonic)
    outcome: Outcome | None = None


class Supervisor:
    def __init__(
        self,
        pool: RunnerPool,
        store: BlockStore,
        assign: Callable[[Launch, str, str, str | None], Assignment],
        report: Callable[[AttemptEnded, bool], None],
        gpus: Gpus,
    ) -> None:
        """`assign` gets the job's directory, log and GPUs. `report` is told if it may wait."""
        self.attempts: dict[str, Attempt] = {}
        self.map_outputs: dict[str, Path] = {}
        self.jobs: set[str] = set()
        self.ended = Counter(succeeded=0, failed=0)
        self._queued: dict[str, Launch] = {}  # By the attempt whose end each waits for.
        self._untidy: list[tuple[list[str], str | None]] = []  # Ended attempts' files and logs.
        self._pool = pool
        self._store = store
        self._assign = assign
        self._report = report
        self._gpus = gpus
        self._background = Background()

    def load(self) -> None:
        """Take over the map outputs of an earlier run. Blocks, so it runs before serving.

        Nothing in a job's directory is synced, so a power cut may have emptied any of it. Only map
        outputs have checksums. The job's code and side files are therefore fetched again.
        """
        for disk in self._store.disks:
            for folder in disk.directory.path.glob("jobs/*"):
                self.jobs.add(folder.name)
                for path in list(folder.glob("*")):
                    if path.suffix == shuffle.SUFFIX and shuffle.seems_whole(path):
                        self.map_outputs[path.stem] = path
                    else:
                        _remove(path)

    async def prepare_runner(self) -> None:
        with suppress(OSError):  # The next task will meet the same error, and report it.
            await self._pool.keep_spare()

    def launch(self, launch: Launch) -> None:
        self.jobs.add(launch.job.id)
        if launch.after and self._is_unfinished(launch.after):
            self._queued[launch.after] = launch
        else:
            self._start(launch)

    def _is_unfinished(self, name: str) -> bool:
        if attempt := self.attempts.get(name):
            return not attempt.outcome
        return any(launch.attempt == name for launch in reversed(self._queued.values()))

    def _start(self, launch: Launch) -> None:
        self.attempts[launch.attempt] = attempt = Attempt(launch)
        attempt.task = self._background.start(self._run(attempt))

    def drop_queued(self, which: Callable[[Launch], bool] = lambda _: True) -> None:
        self._queued = {after: each for after, each in self._queued.items() if not which(each)}

    def acknowledge(self, names: list[str]) -> None:
        for name in names:
            self.attempts.pop(name, None)

    def kill(self, name: str) -> None:
        self.drop_queued(lambda launch: launch.attempt == name)
        if (attempt := self.attempts.pop(name, None)) and not attempt.outcome:
            attempt.task.cancel()
        if path := self.map_outputs.pop(name, None):
            self._background.start(asyncio.to_thread(_remove, path))

    def end_job(self, job: str) -> None:
        self.drop_queued(lambda launch: launch.job.id == job)
        attempts = {name: a for name, a in self.attempts.items() if a.launch.job.id == job}
        for name in attempts:
            self.kill(name)
        self._pool.end_job(job)
        if job in self.jobs:
            self.jobs.remove(job)
            self.map_outputs = {
                name: path for name, path in self.map_outputs.items() if path.parent.name != job
            }
            self._background.start(self._clear_job(job, [a.task for a in attempts.values()]))

    async def _clear_job(self, job: str, stopping: list[asyncio.Task[None]]) -> None:
        await asyncio.gather(*stopping, return_exceptions=True)
        await asyncio.sleep(_TIDY_DELAY_S)  # The job's client is waiting for its answer just now.
        await self.prepare_runner()
        await self._tidy_up()
        for disk in self._store.working_disks():
            await asyncio.to_thread(_remove, disk.directory.path / "jobs" / job)
            with suppress(OSError):
                await asyncio.to_thread((disk.directory.path / "logs" / job).rmdir)

    async def _run(self, attempt: Attempt) -> None:
        async with self._gpus.lent(attempt.launch.gpu_thousandths) as devices:
            attempt.progressed_at = time.monotonic()
            await self._run_on(attempt, devices)

    async def _run_on(self, attempt: Attempt, devices: str | None) -> None:
        launch = attempt.launch
        name, job = launch.attempt, launch.job.id
        reducer = (
            launch.index if launch.is_continuous and isinstance(launch.work, ReduceWork) else None
        )
        try:
            directory = self._store.next_disk(_SCRATCH_BYTES).directory.path
            setup = Setup(launch.settings.task_cpus, devices, launch.lock, launch.uses_arrow)
            if devices:
                self._pool.free_devices(job, devices)
            runner = await self._pool.take(job, launch.is_continuous, reducer, setup)
        except (OSError, errors.Error) as error:
            self._end(attempt, TaskFailure("machine", "unavailable", f"cannot start: {error}"))
            return
        job_directory, log_path = f"{directory}/jobs/{job}", task_logs.path_in(directory, launch)
        leftovers = [f"{job_directory}/{name}", f"{job_directory}/{name}.tmp"]
        try:
            runner.assign(self._assign(attempt.launch, job_directory, log_path, devices))
            outcome = await self._supervise(attempt, runner, log_path)
            await _trim_log(runner, log_path)
            if isinstance(outcome, TaskResult):
                self._pool.give_back(runner)
                if attempt.launch.partitions:
                    self.map_outputs[name] = shuffle.output_path(directory, name)
            self._end(attempt, outcome)
        except Exception as error:  # Unreported, the attempt would seem to run for ever.
            self._end(attempt, TaskFailure("machine", "unavailable", f"cannot run: {error!r}"))
            raise
        finally:
            if not isinstance(attempt.outcome, TaskResult):
                runner.kill()
                await asyncio.wait([runner.exit_code], timeout=5)
                leftovers.append(str(shuffle.output_path(directory, name)))
            if not self._untidy:
                self._background.start(self._tidy_up(_TIDY_DELAY_S))
            # The next batch may have opened a continuous job's log already.
            self._untidy.append((leftovers, None if launch.is_continuous else log_path))

    async def _tidy_up(self, delay_s: float = 0) -> None:
        await asyncio.sleep(delay_s)
        untidy, self._untidy = self._untidy, []
        await asyncio.to_thread(_tidy, untidy)

    def _end(self, attempt: Attempt, outcome: Outcome) -> None:
        attempt.outcome, name = outcome, attempt.launch.attempt
        how = f"failed: {outcome.code}" if isinstance(outcome, TaskFailure) else "succeeded"
        is_routine = attempt.launch.is_continuous and isinstance(outcome, TaskResult)
        level = logging.DEBUG if is_routine else logging.INFO
        log.log(level, "job %s attempt %s %s", attempt.launch.job.id, name, how)
        self.ended[how.partition(":")[0]] += 1
        if following := self._queued.pop(name, None):
            self._start(following)
        has_work = following is not None and following.attempt in self._queued
        self._report(AttemptEnded(name, outcome), has_work and isinstance(outcome, TaskResult))

    async def _supervise(self, attempt: Attempt, runner: RunnerHandle, log_path: str) -> Outcome:
        watchers: list[asyncio.Task[TaskFailure | None]] = []

        def start_watching() -> None:
            watchers.append(self._background.start(self._watch(attempt, runner, log_path)))

        # Most short tasks have ended before there is anything to watch.
        timer = asyncio.get_running_loop().call_later(_WATCH_INTERVAL_S, start_watching)
        try:
            while isinstance(message := await runner.receive(), Progress):
                attempt.progress, attempt.progressed_at = message, time.monotonic()
        finally:
            timer.cancel()
            breaches = [watcher.result() for watcher in watchers if not watcher.cancel()]
        if outcome := next(filter(None, [*breaches, message]), None):
            return outcome
        await asyncio.wait([runner.exit_code], timeout=5)
        code = runner.exit_code.result() if runner.exit_code.done() else None
        return _death(code, await asyncio.to_thread(task_logs.tail, log_path))

    async def _watch(
        self, attempt: Attempt, runner: RunnerHandle, log_path: str
    ) -> TaskFailure | None:
        """Kill a runner that breaks a limit, and hang up on one that has exited.

        A process that the task started may keep the runner's end of the connection open.
        """
        breach = None
        while not (runner.exit_code.done() or breach):
            breach = await task_limits.breach(attempt.launch, attempt.progressed_at, runner)
            await _trim_log(runner, log_path)
            await asyncio.sleep(0 if breach else _WATCH_INTERVAL_S)
        runner.kill()
        return breach

    async def close(self) -> None:
        await self._background.close()
        await self._pool.close()


async def _trim_log(runner: RunnerHandle, log_path: str) -> None:
    if task_logs.is_over_limit(log_path):
        with runner.paused():  # What it printed meanwhile would be lost, and may be its last words.
            await asyncio.to_thread(task_logs.trim, log_path)


def _death(code: int | None, log_tail: str) -> TaskFailure:
    if code is None:
        return TaskFailure("machine", "unavailable", "the task's process was lost")
    if code >= 0:
        message = f"the task's process exited with status {code} before it had finished"
    else:
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        message = f"the task's process died of {name} ({signal.strsignal(-code)})"
        if -code == signal.SIGKILL:
            message += ", perhaps because the machine ran out of memory"
    return TaskFailure("user", "crashed", message + (log_tail and f"; its log ends:\n{log_tail}"))


def _remove(path: str | Path) -> None:
    try:
        os.rmdir(path)  # Most are empty directories, or do not exist.
    except NotADirectoryError:
        with suppress(OSError):
            os.unlink(path)
    except FileNotFoundError:
        pass
    except OSError:
        shutil.rmtree(path, ignore_errors=True)


def _tidy(ended: list[tuple[list[str], str | None]]) -> None:
    for leftovers, log_path in ended:
        if log_path:
            task_logs.close(log_path)
        for path in leftovers:
            _remove(path)
