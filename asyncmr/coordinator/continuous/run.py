"""The loop of one continuous job: look for input, run a batch, commit it."""

import asyncio
import logging
import math
import time

from asyncmr.base import errors, paths
from asyncmr.base.background import Background, Signal
from asyncmr.continuous import checkpoints, watermarks
from asyncmr.continuous.checkpoints import Checkpoint
from asyncmr.continuous.messages import PLAN
from asyncmr.continuous.pacing import Pace
from asyncmr.continuous.seen_files import SeenFiles
from asyncmr.coordinator.continuous import gauges
from asyncmr.coordinator.continuous.batches import Batches, Outcome
from asyncmr.coordinator.continuous.commits import Committer, Stores
from asyncmr.coordinator.continuous.driver import Driver, Setback
from asyncmr.coordinator.continuous.file_sources import ClusterFiles, OutsideFiles
from asyncmr.coordinator.continuous.offset_sources import KafkaSource, TopicSource
from asyncmr.coordinator.continuous.sources import Source
from asyncmr.wire import web
from asyncmr.wire.tasks import File

log = logging.getLogger("asyncmr")
_LEAST_PERIOD_S = 0.025  # From one batch's start to the next, so that a trickle leaves CPU over.
_LOOK_S = 60.0
_RETRY_S = 1.0
_PASSING = Setback, *errors.MACHINE_ERRORS


class Run:
    def __init__(self, driver: Driver, stores: Stores, copies: int) -> None:
        assert driver.job.plan
        self.driver = driver
        self.plan = plan = PLAN.decode(driver.job.plan.continuous)
        self.checkpoint: Checkpoint | None = None  # As it has been committed.
        self.source: Source | None = None  # Once it has been looked at.
        self.gauges = gauges.Gauges()
        self.changed = Signal()
        self._stores = stores
        self._batches = Batches(driver, plan, driver.job.plan.steps[0].settings)
        self._committer = Committer(stores, driver, plan, copies)
        self._watched: ClusterFiles | None = None
        self._seen: SeenFiles | None = None
        self.unread: set[int] = set()  # The partitions that had more after the last batch.
        self.holds_watermark = False
        self.trouble: str | None = None  # What it is waiting out.
        self._committing = Background()
        self._background = Background()
        self._background.start(self._run())

    def touched(self, changes: dict[str, bool]) -> None:
        if self._watched:
            self._watched.touched(changes)

    async def stop(self) -> None:
        """A commit that has begun is finished, so that the final status tells what was stored."""
        await self._background.close()
        await self._committing.join()

    async def close(self) -> None:
        await self._background.close()
        await self._committing.close()

    async def lag(self) -> int | None:
        """What has arrived and is not committed. None until the input has been looked at."""
        if not (source := self.source) or not self.checkpoint:
            return None
        unread = await source.unread_now()
        return unread + sum(source.offsets.values()) - sum(self.checkpoint.offsets.values())

    async def _run(self) -> None:
        try:
            while True:
                try:
                    await self._follow()
                    break
                except _PASSING as error:
                    if not self.plan.follow:
                        raise
                    if self.trouble != str(error):
                        log.warning("job %s will try again: %s", self.driver.job.id, error)
                    self.trouble = str(error)
                    self.driver.clear()
                    await asyncio.sleep(_RETRY_S)
        except errors.Error as error:
            self.driver.end(web.info(error))
        except Exception as error:
            self.driver.end(web.info(errors.Error(f"an internal error: {error!r}")))
            raise
        else:
            self.driver.end(None)

    async def _follow(self) -> None:
        """Go on from the checkpoint. This returns only if the job does not follow its input."""
        rules, read = self.plan.rules, self._stores.database.read
        self.checkpoint = checkpoint = await read(checkpoints.get, rules.name)
        source = await self._new_source(checkpoint)
        await source.look(0)
        if not checkpoint.offsets:  # The files that "latest" leaves out are stored at once.
            await self._step(source, Pace(0))
        self.source, pace = source, Pace(source.FIRST_SIZE)
        self.changed.notify()
        while True:
            began, judged_at = time.monotonic(), time.time()
            outcome = await self._step(source, pace)
            self.trouble = None
            if outcome.portion.works:
                pace.note(outcome.portion.size, time.monotonic() - began, outcome.tasks_s)
                self.gauges.note_batch(began, outcome.records)
            if not source.unread():
                if not self.plan.follow:
                    break
                await asyncio.sleep(began + _LEAST_PERIOD_S - time.monotonic())
            if self.plan.follow:
                await source.look(self._patience_s(outcome.checkpoint, judged_at))
        if self.plan.flush:
            await self._step(source, pace, is_flush=True)

    def _patience_s(self, checkpoint: Checkpoint, judged_at: float) -> float:
        """A partition may have become idle while the last batch ran."""
        rules, passed_s = self.plan.rules, time.time() - judged_at
        idle_s = max(0, watermarks.next_change_s(checkpoint, rules, judged_at) - passed_s)
        return min(_LOOK_S, idle_s + 0.01 if rules.has_time else math.inf)

    async def _new_source(self, checkpoint: Checkpoint) -> Source:
        if topic := paths.resource_of(checkpoint.input):
            await self._stores.shards.until_owners_confirmed(checkpoint.input_id)
            return TopicSource(checkpoint, self.driver, self._stores.topics.access(topic.name))
        if paths.is_kafka(checkpoint.input):
            return KafkaSource(checkpoint, self.driver)
        database = self._stores.database
        stored = await database.read(checkpoints.seen_files, checkpoint.name)
        if self._seen:
            self._seen.rewind(stored)
        else:
            self._seen = SeenFiles(stored)
        common = checkpoint, self.plan.rules.start, self.driver, self._seen
        if paths.is_external(checkpoint.input):
            return OutsideFiles(*common)
        self._watched = ClusterFiles(*common, database)
        return self._watched

    async def _step(self, source: Source, pace: Pace, is_flush: bool = False) -> Outcome:
        """Run and commit a batch. Nothing is written if nothing has changed."""
        assert self.checkpoint
        portion = await source.take(pace)
        outcome = await self._batches.run(self.checkpoint, portion, is_flush)
        self.driver.clear()
        self.unread, self.holds_watermark = portion.unread, portion.holds_watermark
        is_changed = outcome.checkpoint != self.checkpoint or portion.seen
        if is_changed and (small := await self._committing.shielded(self._commit(outcome))):
            await self._committer.merge(small)
            self.driver.clear()
        return outcome

    async def _commit(self, outcome: Outcome) -> list[list[File]]:
        small = await self._committer.commit(outcome)
        self.checkpoint = outcome.checkpoint
        return small
