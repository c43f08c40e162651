"""Faults and requests at moments that are too short for a few seeds to hit by chance."""

import asyncio
from contextlib import suppress
from functools import partial
from math import inf

import pytest
from msgspec.msgpack import encode
from msgspec.structs import replace
from simulation import faults, workloads
from simulation.cluster import PORT, WORKER_TIMEOUT_S
from simulation.world import World

from asyncmr.base.errors import DataLost, NotOwner, Unavailable
from asyncmr.coordinator.continuous import claims
from asyncmr.coordinator.continuous.manager import ContinuousJobs
from asyncmr.coordinator.continuous.run import Run
from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.jobs import submission
from asyncmr.coordinator.jobs.manager import JobManager
from asyncmr.coordinator.membership import Membership
from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.search.shard_copy import ShardCopy
from asyncmr.shards import records
from asyncmr.shards.messages import SealSegment
from asyncmr.shards.router import RetryWindow, Router
from asyncmr.storage.metadata.database import Database
from asyncmr.wire import web
from asyncmr.wire.api import JobFailed
from asyncmr.wire.channel import Disconnected, Unreachable


def test_an_owner_that_dies_while_its_seal_is_stored_leaves_a_readable_log(monkeypatch):
    answer, killed = ShardManager._answer_owner, []

    def kill_and_answer(manager, call):
        if isinstance(call.request, SealSegment) and world.is_stormy:
            killed.append(call)
            faults.kill_a_shard_host(world)
        return answer(manager, call)

    monkeypatch.setattr(ShardManager, "_answer_owner", kill_and_answer)
    for seed in range(3):
        world = World(seed, workloads=[workloads.Topics], faults=[], standbys=1)
        world.run()
        assert "cannot be served" not in world.story()

    assert killed


def test_a_seal_is_completed_even_if_whoever_asked_for_it_is_cancelled(monkeypatch):
    load, write, make_block = ShardManager.load, Database.write, ShardManager._make_block
    askers, cancelled, made = [], [], []

    async def keep_sealing(manager):
        while True:
            await asyncio.sleep(1)
            await manager.seal_logs()

    async def load_and_keep_sealing(manager):
        await load(manager)
        askers.append(asyncio.create_task(keep_sealing(manager)))

    def write_and_cancel(database, change, *arguments):
        if change is records.seal_segment and askers[0].cancel():
            cancelled.append(arguments[1])
        return write(database, change, *arguments)

    def note_and_make(manager, segment, *more):
        made.append(segment)
        return make_block(manager, segment, *more)

    monkeypatch.setattr(ShardManager, "load", load_and_keep_sealing)
    monkeypatch.setattr(Database, "write", write_and_cancel)
    monkeypatch.setattr(ShardManager, "_make_block", note_and_make)
    World(0, workloads=[workloads.Topics], faults=[], standbys=0).run()

    assert cancelled and cancelled[0] in made


def test_a_lost_shard_is_not_hopeless_in_the_very_moment_that_a_worker_joins(monkeypatch):
    welcome, verdicts = Coordinator.welcome, []

    def welcome_and_ask(coordinator, member, hello):
        welcome(coordinator, member, hello)
        for state in coordinator.shards.assignment.shards.values():
            with monkeypatch.context() as patch:
                patch.setattr(state, "problem", web.info(DataLost("no good replica")))
                found = coordinator.shards.locate(state.record.resource)
            verdicts.extend(location.is_hopeless for location in found.shards)

    monkeypatch.setattr(Coordinator, "welcome", welcome_and_ask)
    outline = {"workloads": [workloads.Topics], "faults": [faults.kill_a_worker], "strikes": 1}
    for seed in range(5):
        World(seed, **outline, storm_s=10, workers=3, standbys=0).run()

    assert verdicts and not any(verdicts)


def test_shard_hosts_hear_at_once_of_a_worker_that_joins(monkeypatch):
    welcome, were_told = Coordinator.welcome, []

    def welcome_and_look(coordinator, member, hello):
        assignment = coordinator.shards.assignment
        is_new = member.name not in assignment.accepting
        versions = [(host, host.version) for host in assignment.hosts.values() if is_new]
        welcome(coordinator, member, hello)
        were_told.extend(host.version > version for host, version in versions)

    monkeypatch.setattr(Coordinator, "welcome", welcome_and_look)
    outline = {"workloads": [workloads.Topics], "faults": [faults.kill_a_worker], "strikes": 1}
    for seed in range(3):
        World(seed, **outline, storm_s=10, workers=3, standbys=0).run()

    assert were_told and all(were_told)


def test_a_continuous_job_that_is_cancelled_while_it_is_planned_claims_nothing(monkeypatch):
    complete, claim, cancelled, claimants = ContinuousJobs.complete_plan, claims.claim, [], []

    async def cancel_and_complete(continuous, job, plan):
        if not cancelled:
            cancelled.append(job.id)
            await world.cluster.coordinator.service.jobs.cancel(job.id)
        return await complete(continuous, job, plan)

    def note_and_claim(tx, spec, *more):
        claimants.append(spec.id)
        claim(tx, spec, *more)

    monkeypatch.setattr(ContinuousJobs, "complete_plan", cancel_and_complete)
    monkeypatch.setattr(claims, "claim", note_and_claim)
    (world := World(0, workloads=[workloads.Continuous], faults=[], standbys=0)).run()

    assert claimants and cancelled[0] not in claimants


def test_a_continuous_job_waits_for_a_block_whose_only_good_replica_is_away(monkeypatch):
    step, runs = Run._step, []

    async def miss_the_block_once(run, *arguments, **options):
        runs.append(run)
        if len(runs) == 1:
            raise DataLost("no good replica")
        return await step(run, *arguments, **options)

    monkeypatch.setattr(Run, "_step", miss_the_block_once)
    (world := World(0, workloads=[workloads.Continuous], faults=[], standbys=0)).run()

    assert "will try again: no good replica" in world.story()
    assert runs[1] is runs[0]


@pytest.mark.parametrize("moment", ["after a cancel", "a second time"])
def test_a_plan_that_is_reported_too_late_is_not_acted_on(monkeypatch, moment):
    complete, add_files = JobManager._complete_plan, submission.with_side_files
    late, completed = [], []

    async def complete_late(jobs, member, attempt, result):
        if not late:
            late.append((job := attempt.task.stage.job).id)
            if moment == "after a cancel":
                await jobs.cancel(job.id)
            else:
                await complete(jobs, member, attempt, result)
                await jobs._database.flush()
            completed.clear()
        await complete(jobs, member, attempt, result)

    def note_and_add_files(tx, spec, plan):
        completed.append(spec.id)
        return add_files(tx, spec, plan)

    async def run_two_jobs(_workload, client):
        await client.write("/in", bytes(2000))
        for output in "/first", "/second":
            with suppress(JobFailed):
                await (await client.submit("wordcount", "/in", output, reducers=1)).wait()

    monkeypatch.setattr(JobManager, "_complete_plan", complete_late)
    monkeypatch.setattr(submission, "with_side_files", note_and_add_files)
    monkeypatch.setattr(workloads.Jobs, "run", run_two_jobs)
    World(0, workloads=[workloads.Jobs], faults=[], standbys=0).run()

    assert completed and late[0] not in completed


@pytest.mark.parametrize("kind", ["table", "topic"])
@pytest.mark.parametrize("is_relayed", [False, True])
@pytest.mark.parametrize("failure", [Disconnected, Unreachable])
def test_a_write_is_repeated_in_a_successor_only_if_it_cannot_have_been_made(
    monkeypatch, kind, is_relayed, failure
):
    call, replacements = Router.call, []

    async def fail_and_replace(router, location, *arguments):
        if not replacements:
            return await call(router, location, *arguments)
        is_client = bool(router._coordinators)
        try:
            if is_client and is_relayed:
                router._detours[location.owner] = inf
                return await call(router, location, *arguments)
            raise failure("there is no answer")
        finally:
            if is_client:
                await replacements.pop()()

    async def write_while_it_is_replaced(_workload, client):
        own = await getattr(client, f"create_{kind}")("own")
        write = (
            partial(own.increment, "k", "sum", 1) if kind == "table" else partial(own.append, [1])
        )
        await write()
        replacements.append(partial(_replace, client, kind))
        if failure is Disconnected:
            with pytest.raises(Unavailable, match="may have been stored in the earlier one"):
                await write()
            await _replace(client, kind)
        await write()
        found = own.scan() if kind == "table" else (record.value async for record in own.read())
        assert [each async for each in found] == [("k", {"sum": 1}) if kind == "table" else 1]

    monkeypatch.setattr(Router, "call", fail_and_replace)
    monkeypatch.setattr(workloads.Jobs, "run", write_while_it_is_replaced)
    World(0, workloads=[workloads.Jobs], faults=[], standbys=0).run()


def test_a_write_is_not_sent_to_a_table_that_the_client_knows_to_be_replaced(monkeypatch):
    send, replacements, sent_to = RetryWindow.send, [], []

    async def replace_and_send(window, shards, location, *arguments):
        if replacements:
            await replacements.pop()()
            await shards.refresh()
            monkeypatch.setattr(shards.router, "call", partial(note_and_call, shards))
        return await send(window, shards, location, *arguments)

    def note_and_call(shards, location, *arguments):
        sent_to.append(location.shard == shards.shards[0].shard)
        return Router.call(shards.router, location, *arguments)

    async def write_while_it_is_replaced(_workload, client):
        own = await client.create_table("own")
        replacements.append(partial(_replace, client, "table"))
        await own.increment("k", "sum", 1)

    monkeypatch.setattr(RetryWindow, "send", replace_and_send)
    monkeypatch.setattr(workloads.Jobs, "run", write_while_it_is_replaced)
    World(0, workloads=[workloads.Jobs], faults=[], standbys=0).run()

    assert set(sent_to) == {True}


async def _replace(client, kind):
    await getattr(client, f"drop_{kind}")("own")
    await getattr(client, f"create_{kind}")("own")


def test_a_closed_shard_of_an_index_refuses_a_change_as_not_its_owner(monkeypatch):
    close, refusals = ShardCopy.close, []

    async def close_and_change(copy):
        await close(copy)
        with pytest.raises(NotOwner) as refusal:
            await copy.change(copy.engine.apply, [])
        refusals.append(refusal)

    monkeypatch.setattr(ShardCopy, "close", close_and_change)
    World(0, workloads=[workloads.Indexes], faults=[], storm_s=1, standbys=0).run()

    assert refusals


def test_a_worker_that_reboots_joins_although_the_coordinator_has_kept_connections(monkeypatch):
    async def keep_connections(coordinator, url):
        await asyncio.gather(*(web.greet(coordinator.session, url, 1) for _ in range(5)))

    async def reboot(_workload, _client):
        coordinator, worker = world.cluster.coordinator, world.cluster.workers[0]
        worker.config.listen = worker.address, PORT
        for _ in range(2):  # The first gives it that port.
            worker.crash(loses_power=True)
            worker.boot()
            await asyncio.sleep(3)
            url = f"http://{worker.address}:{PORT}"
            coordinator.process.start(keep_connections(coordinator.service, url))
            await asyncio.sleep(1)

    monkeypatch.setattr(workloads.Jobs, "run", reboot)
    (world := World(0, workloads=[workloads.Jobs], faults=[], standbys=0)).run()

    assert world.story().count("w0: worker w0 joined") == 3
    assert "cannot reach worker" not in world.story()


def test_a_worker_that_reboots_serves_shards_although_its_old_host_seems_connected(monkeypatch):
    async def write_after_reboot(_workload, client):
        worker, table = world.cluster.workers[0], await client.create_table("t")
        await table.put("a", {"n": 1})
        worker.shard_host.is_frozen = True  # So the coordinator has nothing more to send it.
        await asyncio.sleep(1)
        worker.crash(loses_power=True)
        worker.boot()
        started = world.clock.now
        await table.put("a", {"n": 2})
        waits_s.append(world.clock.now - started)

    waits_s = []
    monkeypatch.setattr(workloads.Jobs, "run", write_after_reboot)
    (world := World(0, workloads=[workloads.Jobs], faults=[], workers=1, standbys=0)).run()

    assert waits_s[0] < 2 * WORKER_TIMEOUT_S


def test_a_worker_that_has_joined_is_not_warned_of_for_a_hello_refused_meanwhile(monkeypatch):
    admit, refused = Membership._admit, []

    async def admit_and_refuse_an_older_hello(members, request, greeting):
        hello = await admit(members, request, greeting)
        older = replace(hello, identity="from before a reboot")
        with pytest.raises(Unavailable):
            await admit(members, request, encode(older))
        refused.append(hello.name)
        return hello

    monkeypatch.setattr(Membership, "_admit", admit_and_refuse_an_older_hello)
    World(0, workloads=[workloads.Files], faults=[], standbys=0).run()  # It fails on any warning.

    assert refused
