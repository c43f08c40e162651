"""Runs the tasks of one batch, and works out the checkpoint that follows from their results."""

import time
from copy import deepcopy
from dataclasses import dataclass, field

from msgspec.msgpack import encode
from msgspec.structs import replace

from asyncmr.base import errors, paths
from asyncmr.continuous import watermarks
from asyncmr.continuous.checkpoints import Checkpoint
from asyncmr.continuous.messages import MAPPED, REDUCED, STATE_FOLDER, Batch, ContinuousPlan
from asyncmr.coordinator.continuous.driver import Driver
from asyncmr.coordinator.continuous.sources import Portion
from asyncmr.scheduler import excess, planning
from asyncmr.scheduler.model import Stage, StageSpec
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import File, ReduceWork, UnifyWork, Written, add_counters


@dataclass
class StateChange:
    added: dict[str, File]
    kept: list[str] | None  # After a snapshot, the earlier files that stay.


@dataclass
class Outcome:
    """All that a batch commits."""

    checkpoint: Checkpoint
    portion: Portion
    output: list[Written] = field(default_factory=list)
    rejects: list[Written] = field(default_factory=list)
    states: dict[int, StateChange] = field(default_factory=dict)  # By reducer.
    records: int = 0
    tasks_s: float = 0.0


class Batches:
    def __init__(self, driver: Driver, plan: ContinuousPlan, settings: Settings) -> None:
        self._driver = driver
        self._rules = plan.rules
        self._settings = settings
        self._hosts: list[str] = []  # Where each reducer ran last.

    async def run(self, before: Checkpoint, portion: Portion, is_flush: bool) -> Outcome:
        driver, rules = self._driver, self._rules
        after = replace(before, offsets=portion.offsets, greatest=dict(before.greatest))
        outcome, now = Outcome(after, portion), time.time()
        moved = [p for p, offset in portion.offsets.items() if offset != before.offsets.get(p)]
        after.heard = before.heard | dict.fromkeys(moved, now)
        batch = Batch(
            number=before.batches,
            input_id=before.input_id,
            file_versions=portion.file_versions,
            closed_until=watermarks.or_earliest(before.watermark),
        )
        writer = await self._map(outcome, batch) if portion.works else None
        if rules.has_time and not portion.holds_watermark:
            after.watermark = watermarks.advanced(after, portion.unread, rules, now)
        batch.watermark, batch.is_flush = watermarks.or_earliest(after.watermark), is_flush
        if after.states and (writer or self._has_windows_to_close(after, batch)):
            writer = await self._reduce(outcome, batch, writer)
        if writer:
            await self._gather(outcome, writer)
            outcome.tasks_s = sum(
                (commit.attempt.ended or 0) - commit.attempt.started
                for commits in driver.commits.values()
                for commit in commits
            )
            self._count(after, now)
        return outcome

    def _stage(self, spec: StageSpec, outcome: Outcome, batch: Batch | None = None) -> StageSpec:
        """A task that has asked for memory or CPUs gets them, however short it is."""
        is_modest = self._settings.task_cpus == 1 and not self._settings.task_memory
        spec.is_light = outcome.portion.is_light and is_modest and not (batch and batch.is_flush)
        spec.batch, spec.totals = encode(batch), outcome.checkpoint.counters
        return spec

    async def _map(self, outcome: Outcome, batch: Batch) -> Stage:
        after = outcome.checkpoint
        spec = StageSpec("map", [*outcome.portion.works], partitions=len(after.states))
        stage = await self._driver.run(self._stage(spec, outcome, batch))
        for result in self._driver.results(stage):
            mapped = MAPPED.decode(result.report)
            outcome.records += mapped.records
            for partition, greatest in mapped.greatest.items():
                after.greatest[partition] = max(greatest, after.greatest.get(partition, greatest))
        return stage

    def _has_windows_to_close(self, checkpoint: Checkpoint, batch: Batch) -> bool:
        dues = [mark.due for mark in checkpoint.states if mark.due is not None]
        return self._rules.has_windows and any(batch.is_flush or d <= batch.watermark for d in dues)

    async def _reduce(self, outcome: Outcome, batch: Batch, maps: Stage | None) -> Stage:
        driver, after = self._driver, outcome.checkpoint
        workers, count = sorted(driver.scheduler.workers) or [""], len(after.states)
        hosts = self._hosts or [workers[index % len(workers)] for index in range(count)]
        spec = StageSpec("reduce", [ReduceWork()] * count, hosts=hosts)
        spec.sources = [maps.index] if maps else []
        batch = replace(batch, states=after.states, file_versions={})
        stage = await driver.run(self._stage(spec, outcome, batch))
        self._hosts, after.states = [commit.attempt.worker for commit in driver.commits[stage]], []
        for reducer, result in enumerate(driver.results(stage)):
            reduced = REDUCED.decode(result.report)
            after.states.append(reduced.state)
            if added := {
                name: file.as_file(f"{paths.SYSTEM}/state/{reducer}/{name}")
                for file in result.files
                if (name := file.name.removeprefix(STATE_FOLDER)) != file.name
            }:
                outcome.states[reducer] = StateChange(added, reduced.kept)
            # What comes for a window that a flush has closed is late.
            if reduced.last_end > watermarks.or_earliest(after.watermark):
                after.watermark = reduced.last_end
        return stage

    async def _gather(self, outcome: Outcome, writer: Stage) -> None:
        driver = self._driver
        files = [
            file for commits in driver.commits.values() for c in commits for file in c.result.files
        ]
        outcome.rejects = [file for file in files if file.name == paths.REJECTS]
        own = (f for f in files if f.name != paths.REJECTS and not f.name.startswith(STATE_FOLDER))
        outcome.output = [file for file in own if file.size]
        if any(file.schema for file in outcome.output):
            await self._conform(outcome, writer)

    async def _conform(self, outcome: Outcome, writer: Stage) -> None:
        """Give the parts one schema. That of the first batch stays, since its parts do."""
        driver, after = self._driver, outcome.checkpoint
        known = [after.schema] if after.schema else []
        schema, *others = dict.fromkeys(known + [file.schema for file in outcome.output])
        if others:
            unify = StageSpec("unify", [UnifyWork([schema, *others])])
            [unified] = driver.results(await driver.run(self._stage(unify, outcome)))
            if known and unified.schema != schema:
                raise errors.InvalidRequest(
                    "a batch has columns or types that the earlier parts of the output lack. "
                    "Declare them all, with Csv(columns=...) or Parquet(schema=...), and start "
                    "afresh with reset and overwrite"
                )
            schema = unified.schema
            if works := list(planning.conforming(writer, schema)):
                stage = await driver.run(self._stage(StageSpec("conform", [*works]), outcome))
                again = {
                    file.name: file for result in driver.results(stage) for file in result.files
                }
                outcome.output = [again.get(file.name, file) for file in outcome.output]
        after.schema = schema

    def _count(self, after: Checkpoint, now: float) -> None:
        counted, most = self._driver.counters, self._settings.max_bad_records
        after.batches, after.counters = after.batches + 1, deepcopy(after.counters)
        add_counters(after.counters, counted)
        add_counters(after.counters, {"job": {"batches": 1}})
        if error := excess.of_counters(after.counters):
            raise errors.from_code(error.code, error.message)
        if bad := counted.get("job", {}).get("bad_records", 0):
            minute = int(now // 60)
            after.bad_records = {at: n for at, n in after.bad_records.items() if at > minute - 60}
            after.bad_records[minute] = after.bad_records.get(minute, 0) + bad
            if sum(after.bad_records.values()) > most:
                heading = f"more than {most:,} records were bad within an hour (max_bad_records)"
                raise errors.BadInput("\n".join([heading, *self._driver.job.warnings]))
