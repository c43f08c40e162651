"""Runs attempts on runners, watches their limits, and removes what they leave.

An outcome is kept until the coordinator acknowledges it, so work that ends while the coordinator
is away is not lost.
"""

import asyncio
import logging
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
from asyncmr.base.units import format_size
from asyncmr.storage.blocks.block_store import BlockStore
from asyncmr.wire.protocol import Assignment, AttemptEnded, Launch
from asyncmr.wire.tasks import CleanupWork, Outcome, Progress, PublishWork, TaskFailure, TaskResult
from asyncmr.worker import shuffle, task_logs
from asyncmr.worker.runner_pool import RunnerHandle, RunnerPool

log = logging.getLogger("asyncmr")
_WATCH_INTERVAL_S = 0.2
_SCRATCH_BYTES = 256 << 20
# Publishing runs none of the user's code, and a store tells nothing until it has copied a part.
_PUBLISH_TIMEOUT_S = 3600.0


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
        assign: Callable[[Launch, Path, Path], Assignment],
        report: Callable[[AttemptEnded], None],
    ) -> None:
        self.attempts: dict[str, Attempt] = {}
        self.map_outputs: dict[str, Path] = {}
        self.jobs: set[str] = set()
        self.ended = Counter(succeeded=0, failed=0)
        self._pool = pool
        self._store = store
        self._assign = assign
        self._report = report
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

    def launch(self, launch: Launch) -> None:
        self.jobs.add(launch.job.id)
        self.attempts[launch.attempt] = attempt = Attempt(launch)
        attempt.task = self._background.start(self._run(attempt))

    def acknowledge(self, name: str) -> None:
        self.attempts.pop(name, None)

    def kill(self, name: str) -> None:
        if (attempt := self.attempts.pop(name, None)) and not attempt.outcome:
            attempt.task.cancel()
        if path := self.map_outputs.pop(name, None):
            self._background.start(asyncio.to_thread(_remove, path))

    def end_job(self, job: str) -> None:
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
        for disk in self._store.working_disks():
            await asyncio.to_thread(_remove, disk.directory.path / "jobs" / job)
            with suppress(OSError):
                await asyncio.to_thread((disk.directory.path / "logs" / job).rmdir)

    async def _run(self, attempt: Attempt) -> None:
        name = attempt.launch.attempt
        try:
            directory = self._store.next_disk(_SCRATCH_BYTES).directory.path
            runner = await self._pool.take(attempt.launch.job.id)
        except (OSError, errors.Error) as error:
            self._end(attempt, TaskFailure("machine", "unavailable", f"cannot start: {error}"))
            return
        output, log_path = shuffle.output_path(directory, name), task_logs.path_in(directory, name)
        leftovers = [output.with_suffix(""), output.with_suffix(".tmp")]
        try:
            runner.assign(self._assign(attempt.launch, output.parent, log_path))
            outcome = await self._supervise(attempt, runner, log_path)
            if isinstance(outcome, TaskResult):
                self._pool.give_back(runner)
                if attempt.launch.partitions:
                    self.map_outputs[name] = output
            self._end(attempt, outcome)
        except Exception as error:  # Unreported, the attempt would seem to run for ever.
            self._end(attempt, TaskFailure("machine", "unavailable", f"cannot run: {error!r}"))
            raise
        finally:
            if not isinstance(attempt.outcome, TaskResult):
                runner.kill()
                await asyncio.wait([runner.exit_code], timeout=5)
                leftovers.append(output)
            await asyncio.to_thread(_tidy, leftovers, log_path)

    def _end(self, attempt: Attempt, outcome: Outcome) -> None:
        attempt.outcome = outcome
        how = f"failed: {outcome.code}" if isinstance(outcome, TaskFailure) else "succeeded"
        log.info("job %s attempt %s %s", attempt.launch.job.id, attempt.launch.attempt, how)
        self.ended[how.partition(":")[0]] += 1
        self._report(AttemptEnded(attempt.launch.attempt, outcome))

    async def _supervise(self, attempt: Attempt, runner: RunnerHandle, log_path: Path) -> Outcome:
        listening = asyncio.create_task(self._listen(attempt, runner))
        try:
            while not listening.done() and not runner.exit_code.done():
                await asyncio.wait([listening], timeout=_WATCH_INTERVAL_S)
                if not listening.done() and (
                    breach := await self._breach(attempt, runner, log_path)
                ):
                    return breach
            if listening.done() and (outcome := listening.result()):
                return outcome
        finally:
            listening.cancel()
        await asyncio.wait([runner.exit_code], timeout=5)
        code = runner.exit_code.result() if runner.exit_code.done() else None
        return _death(code, await asyncio.to_thread(task_logs.tail, log_path))

    async def _listen(self, attempt: Attempt, runner: RunnerHandle) -> Outcome | None:
        while isinstance(message := await runner.receive(), Progress):
            attempt.progress, attempt.progressed_at = message, time.monotonic()
        return message

    async def _breach(
        self, attempt: Attempt, runner: RunnerHandle, log_path: Path
    ) -> TaskFailure | None:
        settings = attempt.launch.settings
        timeout_s = settings.task_timeout
        if timeout_s and isinstance(attempt.launch.work, PublishWork | CleanupWork):
            timeout_s = max(timeout_s, _PUBLISH_TIMEOUT_S)
        if 0 < timeout_s < time.monotonic() - attempt.progressed_at:
            message = f"it hung: no progress for {timeout_s:g} s (task_timeout)"
            return TaskFailure("user", "timeout", f"the task was killed because {message}")
        if settings.task_memory and runner.pid.done():
            pid = runner.pid.result()
            used = await asyncio.to_thread(_memory_of_family, pid, settings.task_memory)
            if used > settings.task_memory:
                return TaskFailure(
                    "user",
                    "out_of_memory",
                    f"the task was killed for using {format_size(used)} of memory, "
                    f"over its limit of {format_size(settings.task_memory)} (task_memory)",
                )
        await asyncio.to_thread(task_logs.trim, log_path)
        return None

    async def close(self) -> None:
        await self._background.close()
        await self._pool.close()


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


def _memory_of_family(pid: int, limit_bytes: int) -> int:
    """Of a process and its descendants. Pages that they share, as after a fork, count once."""
    import psutil

    def total(measure: Callable[[psutil.Process], int]) -> int:
        used = 0
        with suppress(psutil.Error):
            parent = psutil.Process(pid)
            for process in parent, *parent.children(recursive=True):
                with suppress(psutil.Error):
                    used += measure(process)
        return used

    def own_share(process: psutil.Process) -> int:
        found = process.memory_full_info()
        return int(getattr(found, "pss", found.uss))  # macOS has no PSS.

    resident = total(lambda process: process.memory_info().rss)
    # Shares are slow to measure. They are measured twice, since a fork in between inflates them.
    return min(total(own_share), total(own_share)) if resident > limit_bytes else resident


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()


def _tidy(leftovers: list[Path], log_path: Path) -> None:
    task_logs.close(log_path)
    for path in leftovers:
        _remove(path)
