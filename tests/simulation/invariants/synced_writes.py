"""A write to a shard is acknowledged only once two workers would keep it through a power cut.

This looks at the disks, not at the log's own counts. A request's id is stored with its changes, in
the log and then in checkpoints, so it shows where the write is. A write to a topic or an index is
checked only at its first try, since by a later one it may have been merged or have expired.
"""

from simulation.cluster import WORKER_TIMEOUT_S

from asyncmr.search import messages as search
from asyncmr.tables import messages as tables
from asyncmr.topics import messages as topics


def _request_of(call):
    if isinstance(call, topics.Write):
        return call.append.request
    if isinstance(call, search.Write):
        return call.update.request
    return call.request if isinstance(call, tables.Write) else None


class SyncedWrites:
    def __init__(self, world):
        self._world = world
        self._alone_at = -100.0  # When all workers but one were last dead or draining.
        self._sent_at = {}  # By request.

    def after_step(self, coordinator):
        members = coordinator.members.by_name.values()
        if sum(not (member.is_dead or member.draining) for member in members) < 2:
            self._alone_at = self._world.clock.now

    def shard_called(self, call):
        if request := _request_of(call):
            self._sent_at.setdefault(request, self._world.clock.now)

    def shard_answered(self, tenant, call, arrived):
        if not (request := _request_of(call)):
            return
        sent_at = self._sent_at[request]
        if not isinstance(call, tables.Write) and arrived > sent_at:
            return
        # An owner may not hear that other workers are back until its lease is nearly over.
        promised = 1 if self._alone_at >= sent_at - WORKER_TIMEOUT_S else 2
        copies = sum(
            worker.spoiled_at >= sent_at or worker.disk.has_synced(request)
            for worker in self._world.cluster.workers
        )
        assert copies >= promised, (
            f"{tenant.process.name} acknowledged a write that {copies} of {promised} have synced"
        )
