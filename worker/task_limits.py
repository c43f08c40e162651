"""Checks a running attempt against its `task_timeout` and `task_memory`."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from asyncmr.base.units import format_size
from asyncmr.wire.protocol import Launch
from asyncmr.wire.tasks import CleanupWork, PublishWork, TaskFailure
from asyncmr.worker.runner_pool import RunnerHandle

# Publishing runs none of the user's code, and a store tells nothing until it has copied a part.
_PUBLISH_TIMEOUT_S = 3600.0


async def breach(launch: Launch, progressed_at: float, runner: RunnerHandle) -> TaskFailure | None:
    settings = launch.settings
    timeout_s = settings.task_timeout
    if timeout_s and isinstance(launch.work, PublishWork | CleanupWork):
        timeout_s = max(timeout_s, _PUBLISH_TIMEOUT_S)
    if 0 < timeout_s < time.monotonic() - progressed_at:
        message = f"it hung: no progress for {timeout_s:g} s (task_timeout)"
        return TaskFailure("user", "timeout", f"the task was killed because {message}")
    if settings.task_memory and runner.pid.done():
        used = await asyncio.to_thread(_memory_of_family, runner.pid.result(), settings.task_memory)
        if used > settings.task_memory:
            return TaskFailure(
                "user",
                "out_of_memory",
                f"the task was killed for using {format_size(used)} of memory, "
                f"over its limit of {format_size(settings.task_memory)} (task_memory)",
            )
    return None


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
