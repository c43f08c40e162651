"""Faults and requests at moments that are too short for a few seeds to hit by chance."""

from simulation import faults, workloads
from simulation.world import World

from asyncmr.base.errors import DataLost
from asyncmr.coordinator.continuous import claims
from asyncmr.coordinator.continuous.manager import ContinuousJobs
from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.shards.messages import SealSegment
from asyncmr.wire import web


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
