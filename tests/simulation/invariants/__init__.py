"""What must hold whatever the workload. To add an invariant, list its class below.

It is made with the world, and has any of these methods:

    after_step(coordinator)                      after each turn of the coordinator's process
    attempt_started(attempt)
    attempt_ended(attempt, outcome)
    upload_acknowledged(status, started, held)   `held` has each worker's blocks at that moment
    async at_rest(client)                        at the end, in the order of the list
"""

from simulation.invariants.attempts import Attempts
from simulation.invariants.copies import Copies
from simulation.invariants.leaks import Leaks
from simulation.invariants.scheduling import Scheduling

ALL = [Scheduling, Attempts, Copies, Leaks]  # Leaks is last, since it deletes every file.
