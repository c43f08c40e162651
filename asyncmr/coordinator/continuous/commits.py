"""Commits a batch: its input's position, its state and its output, in one transaction."""

import time
from dataclasses import dataclass
from functools import partial
from posixpath import dirname

from asyncmr.base import limits, paths
from asyncmr.base.errors import Conflict, TooLarge
from asyncmr.continuous import checkpoints
from asyncmr.continuous.messages import ContinuousPlan
from asyncmr.coordinator.continuous import claims, directories
from asyncmr.coordinator.continuous.batches import Outcome
from asyncmr.coordinator.continuous.driver import Driver
from asyncmr.coordinator.jobs import launches
from asyncmr.coordinator.jobs.resources import Kinds
from asyncmr.coordinator.resources.topics import TopicManager
from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.scheduler.model import StageSpec
from asyncmr.storage.metadata import block_references, namespace
from asyncmr.storage.metadata.database import Database, Transaction
from asyncmr.wire.tasks import File, MergeWork, Written

_LIGHT_MERGE_BYTES = 8 * limits.MIB


@dataclass
class Stores:
    """The parts of the coordinator that hold what a continuous job reads and writes."""

    database: Database
    shards: ShardManager
    topics: TopicManager
    kinds: Kinds


class Committer:
    def __init__(self, stores: Stores, driver: Driver, plan: ContinuousPlan, copies: int) -> None:
        self._stores = stores
        self._driver = driver
        self._job = driver.job
        self._copies = copies
        # Whoever is printing the results of a job without an output removes its parts.
        self._merges_output = plan.can_merge and bool(self._job.spec.request.output)
        self._is_printed = plan.follow and not self._job.spec.request.output
        self._shipped = launches.full_spec(self._job).shipped_blocks()

    async def commit(self, outcome: Outcome) -> list[list[File]]:
        """Return the groups of parts that should now be merged. Never cancel this."""
        after, output = outcome.checkpoint, self._job.spec.output
        resource = paths.resource_of(output)
        placed = [(after.rejects, file) for file in outcome.rejects]
        placed += [] if resource else [(output, file) for file in outcome.output]
        parts = {
            directories.part_path(directory, file, number): file
            for number, (directory, file) in enumerate(placed, after.parts)
        }
        after.parts, after.committed = after.parts + len(parts), time.time()
        after.has_rejects |= bool(outcome.rejects)
        store = partial(self._store, outcome=outcome, parts=parts)
        if resource and outcome.output:
            kind = self._stores.kinds[resource.kind]
            return await kind.deliver(after.output_id, outcome.output, store)
        await self._stores.shards.until_no_backup()
        return await self._stores.database.write(store)

    def _store(
        self, tx: Transaction, outcome: Outcome, parts: dict[str, Written]
    ) -> list[list[File]]:
        after, spec, kinds = outcome.checkpoint, self._job.spec, self._stores.kinds
        if claims.id_of(tx, kinds, after.output) != after.output_id:
            raise Conflict(f"the output {after.output} was removed or replaced while the job ran")
        checkpoints.save(tx, after)
        checkpoints.change_seen_files(tx, after.name, outcome.portion.seen)
        for reducer, change in outcome.states.items():
            checkpoints.change_state(tx, after.name, reducer, change.added, change.kept)
        for path, file in parts.items():
            directories.add_part(tx, path, file, self._copies)
        if self._is_printed and parts and _files_in(tx, spec.output) > limits.UNREAD_PARTS:
            raise TooLarge("nobody is taking this job's results; give it an output")
        if outcome.rejects:
            directories.expire_rejects(tx, after.rejects)
        if resource := paths.resource_of(spec.output):  # A table's regions split as it grows.
            spec.output_layout = kinds[resource.kind].output_layout(tx, resource.name)
        self._release(tx)
        folders = dict.fromkeys(map(dirname, parts))
        merged = (folder for folder in folders if self._merges_output or folder == after.rejects)
        return list(filter(None, (directories.hold_parts_to_merge(tx, f, spec.id) for f in merged)))

    def _release(self, tx: Transaction) -> None:
        """Let go of the input that was read, and of what attempts wrote in vain."""
        block_references.hold_only(tx, self._job.id, self._shipped)

    async def merge(self, groups: list[list[File]]) -> None:
        def replace_all(tx: Transaction, merged: list[Written]) -> None:
            for small, written in zip(groups, merged, strict=True):
                directories.replace_parts(tx, small, written, self._copies)
            self._release(tx)

        driver, files = self._driver, [file for group in groups for file in group]
        driver.may_read(files)
        works = [
            MergeWork(
                [file.slice() for file in group],
                group[0].header,
                are_rejects=paths.is_within(group[0].path, paths.CONTINUOUS_REJECTS),
            )
            for group in groups
        ]
        is_light = sum(file.size for file in files) <= _LIGHT_MERGE_BYTES
        stage = await driver.run(StageSpec("merge", [*works], is_light=is_light))
        await self._stores.shards.until_no_backup()
        await self._stores.database.write(replace_all, [r.files[0] for r in driver.results(stage)])


def _files_in(tx: Transaction, directory: str) -> int:
    return namespace.usage(tx, directory).files if namespace.find(tx, directory) else 0
