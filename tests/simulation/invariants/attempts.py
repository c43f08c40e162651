"""No worker runs more tasks than it has slots, and a task that may not run twice at once does not.

The second is promised unless the coordinator gave the worker up for dead, or has ordered the first
attempt to stop. It gives that order to make room for another job, or about a map that ran before.
"""

from asyncmr.wire.tasks import MapWork, TaskResult


class Attempts:
    def __init__(self, world):
        self._world = world
        self._running = []
        self._succeeded = set()
        self._shared_jobs = set()  # Those that have run beside another.
        self._dead_during = set()  # Pairs of a worker and a job.

    def after_step(self, coordinator):
        if jobs := coordinator.jobs.scheduler.jobs:
            if len(jobs) > 1:
                self._shared_jobs.update(jobs)
            for member in coordinator.members.by_name.values():
                if member.is_dead:
                    self._dead_during.update((member.name, job) for job in jobs)

    def attempt_started(self, attempt):
        machine, job = attempt.machine, attempt.launch.job.id
        self._world.note(f"{machine.name}: runs", attempt.launch.attempt)
        self._running = [other for other in self._running if other.process.is_alive]
        busy = sum(other.machine is machine for other in self._running)
        assert busy < machine.slots, f"{machine.name} is overbooked"
        for other in self._running:
            if other.task == attempt.task and self._must_run_alone(attempt):
                workers = machine.name, other.machine.name
                was_dead = any((name, job) in self._dead_during for name in workers)
                assert was_dead, f"a task runs twice at once, on {' and '.join(workers)}"
        self._running.append(attempt)

    def _must_run_alone(self, attempt):
        launch = attempt.launch
        is_first_map = isinstance(launch.work, MapWork) and attempt.task not in self._succeeded
        is_shared = launch.job.id in self._shared_jobs
        return is_first_map and not (launch.settings.speculative or is_shared)

    def attempt_ended(self, attempt, outcome):
        self._running = [other for other in self._running if other is not attempt]
        if isinstance(outcome, TaskResult):
            self._succeeded.add(attempt.task)
