"""What the inputs of continuous jobs have in common."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from asyncmr.continuous.pacing import Pace
from asyncmr.continuous.seen_files import Seen
from asyncmr.coordinator.continuous.driver import Driver
from asyncmr.scheduler.model import StageSpec
from asyncmr.wire.tasks import MapWork, PollWork

_POLL_S = 30.0  # A worker that is being drained waits for the poll that it runs.
_BUSY_POLL_INTERVAL_S = 5.0  # During a backlog, a poll only keeps the lag current.


@dataclass
class Portion:
    """The input of one batch. It may be empty."""

    offsets: dict[int, int]  # Of every partition, after it.
    unread: set[int]  # The partitions that have more.
    works: list[MapWork] = field(default_factory=list)
    size: int = 0  # In records, or in bytes for files.
    is_light: bool = True
    seen: dict[str, Seen | None] = field(default_factory=dict)  # Changes to the seen files.
    file_versions: dict[str, str] = field(default_factory=dict)
    holds_watermark: bool = False


class Source(ABC):
    """It moves on as soon as a portion is taken. If that is not committed, make a new source."""

    FIRST_SIZE: int  # Of a portion, before anything is known of the job's speed.
    offsets: dict[int, int]
    exists = True

    @abstractmethod
    async def look(self, wait_s: float) -> None:
        """Find out what has arrived. If nothing is unread, wait up to this long for something."""

    @abstractmethod
    def unread(self) -> int:
        """How many records or files are known to have arrived after `offsets`."""

    async def unread_now(self) -> int:
        """As `unread`, for a source that can cheaply tell what has arrived since it looked."""
        return self.unread()

    @abstractmethod
    async def take(self, pace: Pace) -> Portion: ...


class Poller:
    """Looks at an input outside the cluster through poll tasks."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._known = 0
        self._polled_at = float("-inf")

    async def poll(self, wait_s: float, has_unread: bool) -> bytes:
        """Return the task's report, which is empty if nothing has changed."""
        if has_unread and time.monotonic() < self._polled_at + _BUSY_POLL_INTERVAL_S:
            return b""
        work = PollWork(self._known, 0 if has_unread else min(wait_s, _POLL_S))
        [result] = self._driver.results(await self._driver.run(StageSpec("poll", [work])))
        self._driver.clear()
        self._known, self._polled_at = result.digest, time.monotonic()
        return result.report
