"""Fair sharing: queues share the slots by weight, and each queue's jobs share its part evenly."""

from collections import Counter
from collections.abc import Collection, Iterable

from asyncmr.scheduler.model import Attempt, Job, Stage, Worker

STARVED_S = 0.3  # A job waits this long for a slot before it preempts another job.
PROTECTED_S = 1.0  # A younger attempt is not preempted, since it may be about to end.
PREEMPTIONS = 3  # A task that has been preempted this often runs to its end.


class Shares:
    """A snapshot of the slots that each job and queue is using."""

    def __init__(self, jobs: Collection[Job], weights: dict[str, float]) -> None:
        self._jobs = jobs
        self._weights = weights
        self.by_queue: Counter[str] = Counter()
        for job in jobs:
            self.by_queue[job.queue] += job.busy_slots

    def _load(self, queue: str, change: int = 0) -> float:
        return (self.by_queue[queue] + change) / self._weights.get(queue, 1)

    def by_need(self) -> list[Job]:
        """Return the jobs in the order in which they should be offered a slot.

        Among equals, the job that has used the least slot time goes first, so a small one ends
        soon.
        """
        return sorted(
            self._jobs, key=lambda job: (self._load(job.queue), job.busy_slots, job.used_slot_s)
        )

    def room_for(
        self, stage: Stage, workers: Iterable[Worker], now: float
    ) -> tuple[Worker, list[Attempt]] | None:
        """Find the worker and attempts to preempt for a task of `stage`, losing the least work."""
        choices = [
            (worker, victims)
            for worker in workers
            if worker.could_run(stage) and (victims := self._victims(stage, worker, now))
        ]
        return min(choices, key=lambda c: sum(now - a.status.started for a in c[1]), default=None)

    def _victims(self, stage: Stage, worker: Worker, now: float) -> list[Attempt]:
        slots = worker.busy_slots + stage.cpus - worker.slots
        memory = worker.busy_memory_bytes + stage.memory_bytes - worker.memory_bytes
        victims: list[Attempt] = []
        for attempt in sorted(worker.attempts.values(), key=lambda a: -a.status.started):
            held = attempt.task.stage
            is_protected = (
                held.is_light
                or attempt.task.preemptions >= PREEMPTIONS
                or now - attempt.status.started < PROTECTED_S
            )
            frees_gpu = held.gpu_thousandths and not worker.has_gpus_for(stage, victims)
            helps = slots > 0 or (memory > 0 and held.memory_bytes) or frees_gpu
            if helps and not is_protected and self._yields(held.job, [*victims, attempt], stage):
                victims.append(attempt)
                slots, memory = slots - held.cpus, memory - held.memory_bytes
        return victims if slots <= 0 and memory <= 0 and worker.has_gpus_for(stage, victims) else []

    def _yields(self, holder: Job, victims: list[Attempt], stage: Stage) -> bool:
        """Whether `holder` must give up these attempts to the job of `stage`.

        It must if it would still have as large a share as that job, so that it cannot preempt in
        return. A job that has never run also gets its first slot from an older job, however few
        slots there are.
        """
        claimant, lost = stage.job, [attempt.task.stage for attempt in victims]
        is_new = claimant.started is None and claimant.spec.submitted > holder.spec.submitted
        if holder.queue == claimant.queue:
            left = holder.busy_slots - sum(held.cpus for held in lost if held.job is holder)
            return is_new or left >= claimant.busy_slots + stage.cpus
        taken = sum(held.cpus for held in lost if held.job.queue == holder.queue)
        is_fair = self._load(holder.queue, -taken) >= self._load(claimant.queue, stage.cpus)
        return is_fair or (is_new and not self.by_queue[claimant.queue])
