"""Bugs to put into the real code, each with a scenario that suits it and the complaint to expect.

Several are bugs that asyncmr once had.
"""

import os
import re
import stat
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass

from msgspec.structs import replace
from simulation import faults
from simulation.machinery.seams import path_of
from simulation.workloads import Continuous, Files, Indexes, Jobs, Tables, Topics, Upkeep
from simulation.workloads.resource_jobs import IndexJobs, TableJobs, TopicJobs

from asyncmr.base import clock, durable, paths
from asyncmr.base.errors import NotOwner
from asyncmr.client.sources import UploadSource
from asyncmr.coordinator import block_manager
from asyncmr.coordinator.idempotency import Once
from asyncmr.coordinator.jobs import ending, resources, submission
from asyncmr.coordinator.resources.manager import ResourceManager
from asyncmr.coordinator.routes.files import downloads
from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.coordinator.standbys import journal, term
from asyncmr.scheduler import planning, task_states
from asyncmr.scheduler.core import Scheduler
from asyncmr.scheduler.model import Stage, Worker
from asyncmr.search.shard import IndexShard
from asyncmr.shards import assignment, records
from asyncmr.shards.inbox import Inbox
from asyncmr.shards.receipts import Receipts
from asyncmr.storage.blocks import checksums
from asyncmr.storage.blocks.peers import Peers
from asyncmr.storage.log import recovery, segment_store, writer
from asyncmr.storage.metadata.database import Database
from asyncmr.storage.replication.repair import Repair
from asyncmr.storage.replication.replica_map import ReplicaMap
from asyncmr.tables import requests, upkeep
from asyncmr.tables.region import Region
from asyncmr.wire.protocol import Stored
from asyncmr.wire.tasks import TaskResult, add_counters
from asyncmr.worker.runner.continuous.stateful import Reducer

ALL = {}


@dataclass
class Bug:
    plant: object  # A function of pytest's `monkeypatch`.
    complaint: str
    scenario: dict
    is_slow: bool  # Finding it takes too long for the quick suite.


def bug(complaint, workloads, faults, is_slow=False, **scenario):
    usual = {"workers": 3, "min_copies": 1, "storm_s": 6, "strikes": 6, "standbys": 0}
    scenario = usual | scenario | {"workloads": workloads, "faults": faults}

    def register(plant):
        ALL[plant.__name__] = Bug(plant, complaint, scenario, is_slow)
        return plant

    return register


async def _do_nothing(*_):
    pass


@bug("with 1 of 2 copies", [Files, Files], [faults.drop_connections], workers=2, strikes=12)
def one_copy_is_acknowledged_while_a_worker_is_only_away(patch):
    patch.setattr(block_manager, "LEAST_COPIES", 1)


@bug("runs twice at once", [Jobs], [faults.drop_connections], workers=5, strikes=20)
def a_dropped_link_starts_its_tasks_again(patch):
    def worker_away(self, name):
        if name in self.workers:
            self.worker_left(name, clock.now())

    patch.setattr(Scheduler, "worker_away", worker_away)


@bug("reading .* failed with no fault", [Files] * 4, [faults.slow_down], workers=2, storm_s=10)
def a_delete_takes_the_blocks_from_under_a_read(patch):
    @asynccontextmanager
    async def found_but_not_pinned(call, find):
        yield await call.coordinator.database.read(find, call.path)

    patch.setattr(downloads, "pinned", found_but_not_pinned)


@bug("reads as", [Files, Files], [faults.drop_connections], workers=2, strikes=20)
def a_retried_upload_goes_on_from_where_its_source_was_left(patch):
    patch.setattr(UploadSource, "_read_at", lambda self, position, size: self._file.read(size))
    patch.setattr(checksums, "check_whole", lambda *_: None)


@bug("twice", [Files, Files], [faults.lose_answers], workers=2)
def a_retried_change_is_made_again(patch):
    patch.setattr(Once, "apply", lambda self, tx, change: change(tx))


def _skip_syncs(patch, is_of_kind):
    """Only for replicas, since a server that has lost its identity does not even start."""
    sync = durable.sync_descriptor

    def sync_some(descriptor):
        is_for_replica = re.search("/data/(blocks|journal)", path_of(descriptor))
        if not (is_for_replica and is_of_kind(os.fstat(descriptor).st_mode)):
            sync(descriptor)

    patch.setattr(durable, "sync_descriptor", sync_some)


_LOST = "no good replica|has 0 copies"


@bug(_LOST, [Files], [faults.cut_the_power_of_all], workers=2, storm_s=2, strikes=1)
def a_replica_is_not_synced(patch):
    _skip_syncs(patch, stat.S_ISREG)


@bug(_LOST, [Files], [faults.cut_the_power_of_all], workers=2, storm_s=2, strikes=1)
def the_name_of_a_replica_is_not_synced(patch):
    _skip_syncs(patch, stat.S_ISDIR)


@bug("reads as|was lost", [Files], [faults.cut_the_power_of_all], workers=2, storm_s=2, strikes=1)
def a_commit_of_the_metadata_is_not_synced(patch):
    write = Database.write

    def write_without_sync(self, *arguments):
        self._sql.execute("PRAGMA synchronous = OFF")
        return write(self, *arguments)

    patch.setattr(Database, "write", write_without_sync)


@bug("no good replica", [Jobs], [], workers=2)
def a_jobs_input_is_deleted_under_it(patch):
    patch.setattr(submission, "_hold", lambda *_: None)


@bug("counters are not those", [Jobs], [faults.remove_map_outputs], workers=2)
def a_map_that_ran_twice_counts_twice(patch):
    def only_add(total, more, sign):
        add_counters(total, more, max(sign, 0))

    patch.setattr(task_states, "add_counters", only_add)


@bug("Cannot connect", [Jobs], [faults.kill_a_worker], is_slow=True)
def a_dead_workers_maps_are_not_run_again(patch):
    patch.setattr(Scheduler, "_lose_outputs", lambda *_: None)


@bug("replaced map output", [Jobs], [faults.remove_map_outputs], is_slow=True, workers=2)
def reducers_outlive_a_map_that_changed(patch):
    attempt_ended = Scheduler.attempt_ended

    def without_digest(self, worker, name, outcome, now):
        if isinstance(outcome, TaskResult) and not outcome.files:
            outcome.digest = 0
        attempt_ended(self, worker, name, outcome, now)

    patch.setattr(Scheduler, "attempt_ended", without_digest)


@bug(
    "replaced map output|counters are not those",
    [Jobs],
    [faults.freeze],
    is_slow=True,
    workers=4,
    storm_s=12,
    strikes=4,
)
def a_stale_reducer_is_adopted(patch):
    patch.setattr(Stage, "basis", 0)


@bug(_LOST, [Files, Files, Upkeep], [faults.damage_replicas], is_slow=True, strikes=20)
def surplus_goes_before_the_kept_copies_are_read(patch):
    copy = Peers.copy

    async def copy_or_trust(self, source, block, targets):
        return await copy(self, source, block, targets) if targets else Stored([source.name])

    patch.setattr(Peers, "copy", copy_or_trust)


@bug("on one rack", [Files, Files], [faults.kill_a_worker], is_slow=True, racks=2, storm_s=3)
def racks_are_ignored(patch):
    def counts_only(self, state):
        return sum(node.counts for node in state.holders) < self._map.wanted(state)

    patch.setattr(Repair, "_needs_copy", counts_only)


@bug("still has", [Files], [], is_slow=True, workers=2, storm_s=2)
def a_read_keeps_its_blocks_for_ever(patch):
    patch.setattr(ReplicaMap, "unpin", lambda *_: None)


@bug("overbooked", [Jobs], [], workers=2)
def slots_are_ignored(patch):
    patch.setattr(Worker, "has_room_for", lambda *_: True)


_NOT_LINEARIZABLE = "not linearizable"


@bug(
    "answers for keys that|not linearizable",
    [Tables],
    [faults.freeze_a_shard_host, faults.partition],
    is_slow=True,
    strikes=10,
)
def a_read_does_not_check_the_lease(patch):
    """Only the answers show this one, since the lease itself ends when it should."""

    def check_only_splits(self):
        if self._is_stopped:
            raise NotOwner("it is being moved or split")

    patch.setattr(Region, "_check", check_only_splits)


@bug("both have a lease", [Tables], [faults.freeze_a_shard_host])
def a_shard_is_reassigned_before_its_lease_ends(patch):
    patch.setattr(assignment, "_DRIFT", 0.5)


@bug("1 of 2 have synced", [Tables], [], storm_s=6)
def a_write_is_acknowledged_with_one_copy(patch):
    create = writer._OpenSegment.create

    async def create_then_relax(self):
        is_created, self.quorum = await create(self), 1
        return is_created

    patch.setattr(writer._OpenSegment, "create", create_then_relax)


@bug("0 of . have synced", [Tables], [], storm_s=2)
def a_write_is_acknowledged_before_its_sync(patch):
    def write_without_sync(path, offset, data):
        with open(path, "r+b") as file:
            os.pwrite(file.fileno(), data, offset)

    patch.setattr(segment_store, "_write", write_without_sync)


@bug(
    _NOT_LINEARIZABLE,
    [Tables],
    [faults.slow_down, faults.partition, faults.cut_the_power_of_all],
    is_slow=True,
    strikes=10,
)
def recovery_fences_too_few(patch):
    recover = recovery.recover

    def as_if_all_had_synced(channels, segment, *others):
        return recover(channels, replace(segment, quorum=len(segment.members)), *others)

    patch.setattr(recovery, "recover", as_if_all_had_synced)


@bug(
    _NOT_LINEARIZABLE,
    [Tables],
    [faults.replace_a_disk, faults.kill_a_worker],
    is_slow=True,
    workers=2,
    min_copies=2,
)
def a_wiped_disk_counts_as_a_witness(patch):
    patch.setattr(recovery, "_count_intact", len)


@bug(_NOT_LINEARIZABLE, [Tables], [faults.lose_answers], is_slow=True, strikes=12)
def a_retried_write_is_made_again(patch):
    get = requests.Draft.get

    def get_only_rows(self, key):
        return None if key.startswith(requests._PREFIX) else get(self, key)

    patch.setattr(requests.Draft, "get", get_only_rows)


@bug(_NOT_LINEARIZABLE, [Tables], [faults.kill_a_shard_host], is_slow=True, strikes=12)
def a_checkpoint_drops_a_segment_that_it_does_not_contain(patch):
    checkpoint = records.checkpoint

    def drop_all(tx, call, taken):
        shard = records.find(tx, call.shard)
        later = [segment.id for segment in shard.log] if shard else []
        return checkpoint(tx, call, replace(taken, segments=later))

    patch.setattr(records, "checkpoint", drop_all)


@bug("made twice", [Topics], [faults.lose_answers], is_slow=True, strikes=12)
def a_retried_append_is_made_again(patch):
    patch.setattr(Receipts, "get", lambda *_: None)


@bug("wrong result", [Continuous], [faults.kill_the_coordinator], is_slow=True)
def a_runner_keeps_state_that_was_not_committed(patch):
    state_at = Reducer._state_at
    patch.setattr(
        Reducer, "_state_at", lambda self, *wanted: self._state or state_at(self, *wanted)
    )


@bug("result twice", [Continuous], [faults.kill_a_shard_host], is_slow=True)
def a_new_owner_takes_a_delivery_again(patch):
    catch_up = Inbox.catch_up

    async def from_the_start(self):
        self.taken *= self._notices > 0
        await catch_up(self)

    patch.setattr(Inbox, "catch_up", from_the_start)


@bug("lacks what has been committed", [Continuous], [faults.slow_down], is_slow=True)
def a_shard_answers_before_it_has_taken_a_delivery(patch):
    patch.setattr(Inbox, "until_current", _do_nothing)


@bug("stale or lost", [Indexes], [faults.kill_a_shard_host])
def an_indexs_new_owner_does_not_replay_its_log(patch):
    note = IndexShard._note
    patch.setattr(IndexShard, "_note", lambda self, entry: self._is_running and note(self, entry))


@bug(
    _NOT_LINEARIZABLE,
    [TableJobs],
    [faults.slow_down, faults.kill_a_shard_host],
    is_slow=True,
    strikes=12,
)
def a_write_follows_a_load_that_no_checkpoint_has(patch):
    patch.setattr(upkeep.Upkeep, "admit_write", _do_nothing)


@bug("misread", [TopicJobs], [], is_slow=True)
def a_job_does_not_read_the_open_segment(patch):
    patch.setattr(ResourceManager, "seal_logs", _do_nothing)


@bug("stale or lost", [IndexJobs], [], is_slow=True)
def a_job_commits_while_the_shards_are_served(patch):
    patch.setattr(ShardManager, "paused", lambda *_: nullcontext())


@bug("never appended|misread", [TopicJobs], [], is_slow=True)
def a_failed_job_commits_what_it_has_written(patch):
    store = ending.store

    async def commit_first(database, kinds, job, replication):
        output, files = paths.resource_of(job.spec.output), planning.output_files(job)
        if job.error and output and files:
            await kinds[output.kind].change_paused(
                output.name, lambda tx: resources.publish(tx, kinds, job, files, replication)
            )
        await store(database, kinds, job, replication)

    patch.setattr(ending, "store", commit_first)


@bug("records are lost|misread", [TopicJobs], [], is_slow=True)
def a_job_commits_only_its_first_file(patch):
    patch.setattr(resources, "without_rejects", lambda files: files[:1])


@bug("still has", [Tables], [], is_slow=True, storm_s=2)
def a_deleted_shard_keeps_its_blocks(patch):
    release = records.block_references.release
    lasting = records.block_references.LASTING

    def release_others(tx, owner):
        if not owner.startswith(lasting):
            release(tx, owner)

    patch.setattr(records.block_references, "release", release_others)


@bug("are both active", [Files], [faults.lose_touch_with_the_active_coordinator], standbys=1)
def a_coordinator_trusts_its_last_look_at_etcd_for_too_long(patch):
    patch.setattr(term, "_LEASE_S", 20)
    patch.setattr(term, "_DRIFT", 0)


@bug("not level|differs", [Files], [faults.slow_down], standbys=1)
def some_changes_never_reach_the_journal(patch):
    append = journal.Journal.append

    async def append_most(self, number, head, entry):
        if entry.after.commits % 10:
            return await append(self, number, head, entry)
        return await append(self, number, head, replace(entry, changeset=b""))

    patch.setattr(journal.Journal, "append", append_most)
