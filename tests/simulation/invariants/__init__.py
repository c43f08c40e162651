"""What must hold whatever the workload. To add an invariant, list its class below.

It is made with the world, and has any of these methods:

    after_step(coordinator)                      after each turn of the coordinator's process
    after_step_in_group()                        after each turn of one of several coordinators
    attempt_started(attempt)
    attempt_ended(attempt, outcome)
    upload_acknowledged(status, started, held)   `held` has each worker's blocks at that moment
    shard_opening(tenant)
    shard_called(call)
    shard_answered(tenant, call, arrived)        only if the call succeeded
    async at_rest(client)                        at the end, in the order of the list
"""

from simulation.invariants.attempts import Attempts
from simulation.invariants.coordinators import Coordinators
from simulation.invariants.copies import Copies
from simulation.invariants.leaks import Leaks
from simulation.invariants.owners import Owners
from simulation.invariants.scheduling import Scheduling
from simulation.invariants.synced_writes import SyncedWrites

# Leaks is last, since it deletes every file, table, topic and index.
ALL = [Scheduling, Attempts, Owners, SyncedWrites, Copies, Coordinators, Leaks]
