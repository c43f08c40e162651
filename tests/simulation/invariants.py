"""What must hold after every step, when a job ends, and once the faults are over."""

import json

from asyncmr.scheduler import planning


def after_step(world):
    for block in world.promised_blocks():
        assert world.good_copies(block), f"the last good copy of {block} is gone"
    scheduler = world.coordinator.scheduler
    for worker in scheduler.workers.values():
        booked = sum(attempt.task.stage.cpus for attempt in worker.attempts.values())
        assert worker.busy_slots == booked
    for machine in world.machines.values():
        assert machine.worker.busy_slots() <= machine.slots, f"{machine.name} is overbooked"
    for job in scheduler.jobs.values():
        for stage in job.stages:
            assert stage.unfinished == sum(not task.is_done for task in stage.tasks)
        for stage in job.open_stages():
            for task in stage.tasks:
                is_in_hand = task.is_done or task.running or task in stage.pending
                assert is_in_hand, f"task {task.index} of stage {stage.index} is forgotten"
        _reducers_read_the_committed_maps(job)


def _reducers_read_the_committed_maps(job):
    for part in planning.output_files(job):
        committed = [result.digest for result in job.stages[1].results()]
        assert json.loads(part.staged) == committed, f"{part.name} read a replaced map output"


def at_end_of(job):
    assert not job.error, f"job {job.id} failed: {job.error}"
    _reducers_read_the_committed_maps(job)
    parts, reducers = planning.output_files(job), job.spec.request.reducers
    assert [part.name for part in parts] == [f"part-{index}" for index in range(reducers)]
    expected = {"sum": sum(json.loads(parts[0].staged)), "parts": reducers}
    assert job.counters["own"] == expected, "the counters are not those of the output"


def unrest(world):
    """The first thing that is still to be done, if any."""
    machines = world.machines.values()
    if world.running_jobs:
        return f"job {min(world.running_jobs)} has not ended"
    wanted = dict(world.metadata.execute("SELECT id, replication FROM blocks"))
    for machine in machines:
        if left := machine.map_outputs or machine.worker.launches:
            return f"{machine.name} still has {min(left)}"
        if left := machine.replicas.keys() - wanted:
            return f"{machine.name} still has block {min(left)}"
    racks = {machine.rack for machine in machines}
    for block, replication in wanted.items():
        holders = world.good_copies(block)
        if len(holders) != min(replication, len(machines)):
            return f"block {block} has {len(holders)} copies, not {replication}"
        if len({holder.rack for holder in holders}) < min(2, replication, len(racks)):
            return f"block {block} is on one rack"
    return None
