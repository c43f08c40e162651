"""What goes wrong. Each fault is a function of the world, and mends itself after a while."""

from contextlib import suppress
from pathlib import Path

from simulation.cluster import WORKER_TIMEOUT_S
from simulation.machinery.network import End

from asyncmr.base import errors
from asyncmr.coordinator.standbys.term import SILENCE_S
from asyncmr.storage.blocks import block_file
from asyncmr.worker import shuffle

ALL = []


def fault(function):
    ALL.append(function)
    return function


def _outage(world, machines, mend, *arguments):
    """It ends well before, about when, or well after the coordinator gives a worker up."""
    length_s = world.random.uniform(0.05, world.random.choice([0.5, 1.2, 3]) * WORKER_TIMEOUT_S)
    world.trouble(length_s, machines)
    world.clock.after(length_s, mend, *arguments)


def _crash(world, machine, loses_power):
    if machine.living() or (loses_power and machine.has_power):
        machine.crash(loses_power)
        _outage(world, [machine], machine.boot)


@fault
def kill_a_worker(world):
    _crash(world, world.random.choice(world.cluster.workers), loses_power=False)


@fault
def kill_the_coordinator(world):
    _crash(world, world.cluster.coordinator, loses_power=False)


@fault
def erase_a_coordinator(world):
    """The metadata is promised to survive the loss of one disk, once a standby has joined."""
    cluster = world.cluster
    have_joined = all((m.data / "metadata.sqlite").exists() for m in cluster.coordinators)
    if cluster.etcd and have_joined and not world.has_erased_a_coordinator:
        world.has_erased_a_coordinator = True
        machine = world.random.choice([cluster.coordinator, *cluster.coordinators])
        _crash(world, machine, loses_power=world.random.random() < 0.5)
        world.clock.after(0, machine.disk.erase)


@fault
def lose_touch_with_the_active_coordinator(world):
    """For about as long as etcd waits for it, it freezes, or some of the others cannot reach it."""
    cluster, random, cuts = world.cluster, world.random, world.network.cuts
    if not cluster.etcd:
        return
    machine, length_s = cluster.coordinator, random.uniform(0.8, 1.6) * SILENCE_S
    world.trouble(length_s, [machine])
    if random.random() < 0.5:
        machine.process.is_frozen = True
        world.clock.after(length_s, machine.process.thaw)
        return
    others = [
        m for m in world.network.machines.values() if m in cluster.etcd or random.random() < 0.5
    ]
    links = [link for m in others if m is not machine for link in ((machine, m), (m, machine))]
    cuts.update(links)
    world.clock.after(length_s, cuts.subtract, links)


@fault
def hand_over(world):
    async def ask(client):
        with suppress(errors.Conflict, errors.Unavailable):
            await client.failover()

    if world.cluster.etcd:
        world.trouble(0, [world.cluster.coordinator])
        world.start_client("operator", ask)


@fault
def cut_the_power_of_one(world):
    _crash(world, world.random.choice(world.cluster.servers), loses_power=True)


@fault
def cut_the_power_of_all(world):
    for machine in world.cluster.servers:
        _crash(world, machine, loses_power=True)


@fault
def crash_just_before_a_sync(world):
    """Other faults fall between a process's turns, and so never inside a write."""
    machine, syncs_left = world.random.choice(world.cluster.servers), world.random.randint(1, 6)

    def count_down():
        nonlocal syncs_left
        syncs_left -= 1
        if not syncs_left and world.is_stormy:
            _crash(world, machine, loses_power=world.random.random() < 0.7)

    machine.disk.before_sync = count_down


@fault
def freeze(world):
    """A worker's shard host may freeze with it, or go on."""
    machine = world.random.choice(world.cluster.servers)
    _freeze(world, machine, world.random.choice([[machine.process], machine.living()]))


def _freeze(world, machine, processes):
    def thaw():
        for process in processes:
            process.thaw()

    for process in processes:
        process.is_frozen = True
    _outage(world, [machine], thaw)


def _any_shard_host(world):
    hosts = [worker.shard_host for worker in world.cluster.workers if worker.has_shard_host]
    return world.random.choice(hosts) if hosts else None


@fault
def freeze_a_shard_host(world):
    if host := _any_shard_host(world):
        _freeze(world, host.machine, [host])


@fault
def kill_a_shard_host(world):
    """It is no outage: the regions must be served again before a client gives up."""
    if host := _any_shard_host(world):
        world.note("  on", host.machine.name)
        host.kill()


@fault
def slow_down(world):
    """Slow a machine's disk and tasks. It is no outage, and excuses no failure."""
    machine = world.random.choice(world.cluster.servers)
    world.note("  on", machine.name)
    machine.is_slow = True
    world.clock.after(world.random.uniform(0, 5), setattr, machine, "is_slow", False)


@fault
def partition(world):
    """Cut one machine off from some or all others, one way or both. Each link mends by itself."""
    random, cuts = world.random, world.network.cuts
    one, *others = random.sample(machines := list(world.network.machines.values()), len(machines))
    directions = random.choice([[1], [-1], [1, -1], [1, -1]])
    for other in others[: random.choice([1, 2, len(others)])]:
        links = [(one, other)[::direction] for direction in directions]
        cuts.update(links)
        _outage(world, [one, other], cuts.subtract, links)


@fault
def drop_connections(world):
    """Reset a machine's connections, as a firewall that restarts would. New ones work at once."""
    machine = world.random.choice(list(world.network.machines.values()))
    unnoticed_s = world.random.choice([0.01, 0.01, 0.5, 2 * WORKER_TIMEOUT_S])
    world.trouble(unnoticed_s, [machine])
    for process in machine.living():
        for end in process.sockets:
            if isinstance(end, End):
                end.drop(unnoticed_s)


@fault
def lose_answers(world):
    """Break connections just as a server writes, when its clients cannot know what it has done."""
    cluster = world.cluster
    machine = world.random.choice(
        [cluster.coordinator, *cluster.etcd, world.random.choice(cluster.workers)]
    )
    machine.drops_writes = True
    _outage(world, [machine], setattr, machine, "drops_writes", False)


def _has_good_copy_elsewhere(world, block, machine):
    """Data is promised to last only while one good replica does, so faults always spare one."""
    coordinator = world.cluster.coordinator
    if not coordinator.is_serving:
        return False
    blocks = coordinator.service.blocks
    state = blocks.map.blocks.get(block)
    # Repair may just have verified this replica, and be about to delete the other.
    if state is None or state.size is None or block in blocks.repair._busy:
        return False
    holders = {node.name for node in state.holders} - {machine.name}
    return any(w.name in holders and block not in w.spoiled for w in world.cluster.workers)


@fault
def damage_replicas(world):
    machine = world.random.choice(world.cluster.workers)
    for block in sorted(machine.replicas() - machine.spoiled):
        path = Path(block_file.path_in(machine.data, block))
        if path.exists() and _has_good_copy_elsewhere(world, block, machine):
            world.note("  on", machine.name, block)
            machine.spoil([block])
            machine.disk.damage(path)


def _may_lose(world, block, machine):
    """An open segment is promised to survive the loss of one copy, if its writes need two."""
    if not world.cluster.coordinator.is_serving:
        return False
    coordinator = world.cluster.coordinator.service
    for state in coordinator.shards.assignment.shards.values():
        if (segment := state.record.open_segment) and segment.id == block:
            is_whole = not any(block in worker.spoiled for worker in world.cluster.workers)
            return is_whole and segment.quorum > 1
    is_unwanted = (
        block in coordinator.blocks.map.tombstones and block not in coordinator.blocks.map.pins
    )
    return is_unwanted or _has_good_copy_elsewhere(world, block, machine)


@fault
def replace_a_disk(world):
    machine = world.random.choice(world.cluster.workers)
    blocks = machine.replicas() | machine.segments()
    if machine.is_serving and all(_may_lose(world, block, machine) for block in blocks):
        machine.spoil(blocks)
        _crash(world, machine, loses_power=True)
        world.clock.after(0, machine.disk.erase)


@fault
def remove_map_outputs(world):
    machine = world.random.choice(world.cluster.workers)
    world.note("  on", machine.name)
    for path in machine.data.glob(f"jobs/*/*{shuffle.SUFFIX}"):
        path.unlink()
