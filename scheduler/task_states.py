"""The state transitions of tasks and attempts.

attempt:  running -> succeeded | failed | killed
task:     pending <-> running -> done -> lost -> done (its worker came back, or it ran again)
                                 done -> pending (revoked)
          pending <-> queued -> running
"""

from asyncmr.scheduler.actions import Action, Enqueue, Stop, StoreAttempt, StoreCommit
from asyncmr.scheduler.model import Attempt, Commit, Queued, Stage, Task, Worker
from asyncmr.wire.api import AttemptState, AttemptStatus
from asyncmr.wire.tasks import add_counters

WARNINGS = 10


class TaskStates:
    """Makes every transition, updates the counts that depend on it, and collects the actions."""

    def __init__(self, workers: dict[str, Worker]) -> None:
        self._workers = workers
        self.actions: list[Action] = []
        self.freed: dict[Worker, None] = {}  # Workers that may have room for a task.

    def offer_all(self) -> None:
        self.freed |= dict.fromkeys(self._workers.values())

    def open_attempt(self, task: Task, worker: Worker, status: AttemptStatus) -> Attempt:
        attempt = Attempt(task, worker, status)
        stage, job = task.stage, task.stage.job
        stage.pending.discard(task)
        if task.commit:  # Lost output that nothing needs is never made again, and is no setback.
            earlier = task.commit.attempt
            earlier.lost, earlier.message = True, f"its output on {earlier.worker} was lost"
        task.running.append(attempt)
        task.history.append(status)
        job.running[status.id] = worker.attempts[status.id] = attempt
        job.busy_slots += stage.cpus
        worker.count_load(stage, +1)
        if job.started is None and not stage.is_light:
            job.started = status.started
        return attempt

    def close_attempt(self, attempt: Attempt, state: AttemptState, why: str, now: float) -> None:
        task, status = attempt.task, attempt.status
        stage, job = task.stage, task.stage.job
        status.state, status.ended, status.message = state, now, why or status.message
        task.running.remove(attempt)
        del job.running[status.id], attempt.worker.attempts[status.id]
        job.busy_slots -= stage.cpus
        job.used_slot_s += stage.cpus * (now - status.started)
        attempt.worker.count_load(stage, -1)
        self.freed[attempt.worker] = None
        if state != "succeeded":  # Its commit follows at once.
            self._requeue(task)
            self._store(StoreAttempt(task, status))

    def _store(self, action: StoreAttempt | StoreCommit) -> None:
        """The batches of a continuous job are not stored."""
        if not (action.task.stage.index and action.task.stage.job.is_continuous):
            self.actions.append(action)

    def enqueue(self, attempt: Attempt, queued: Queued) -> None:
        after = attempt.queue[-1].attempt if attempt.queue else attempt.status.id
        queued.task.stage.pending.discard(queued.task)
        attempt.queue.append(queued)
        self.actions.append(Enqueue(attempt.worker.name, queued, after))

    def take_back_queue(self, attempt: Attempt, tell_worker: bool = True) -> None:
        """Return the tasks that are queued behind an attempt to the pending ones."""
        while attempt.queue:
            task, name = attempt.queue.pop()
            self._requeue(task, urgent=False)
            if tell_worker:
                self.actions.append(Stop(attempt.worker.name, name))

    def kill(self, attempts: list[Attempt], why: str, now: float) -> None:
        for attempt in list(attempts):
            self.take_back_queue(attempt)
            self.close_attempt(attempt, "killed", why, now)
            self.actions.append(Stop(attempt.worker.name, attempt.status.id))

    def _requeue(self, task: Task, urgent: bool = True) -> None:
        if task.is_done:
            task.stage.pending.discard(task)
        elif not task.running:
            task.stage.pending.add(task, urgent)

    def store_commit(self, task: Task, commit: Commit | None) -> None:
        """Replace a task's commit, or revoke it with None."""
        if task.commit and task.stage.spec.partitions:
            self.actions.append(Stop(task.commit.attempt.worker, task.commit.attempt.id))
        if task.commit:
            self._store(StoreAttempt(task, task.commit.attempt))
        self.set_commit(task, commit)
        self._store(StoreCommit(task, commit))

    def revoke_commit(self, task: Task, why: str) -> None:
        if task.commit:
            task.commit.attempt.lost, task.commit.attempt.message = True, why
            self.store_commit(task, None)

    def regain_output(self, task: Task, now: float) -> None:
        """Use a commit's shuffle output again, since its worker has come back with it."""
        if task.commit and task.commit.attempt.lost:
            task.commit.attempt.lost, task.commit.attempt.message = False, ""
        self.set_lost(task, False)
        self.kill(task.running, "the lost output came back", now)

    def set_commit(self, task: Task, commit: Commit | None) -> None:
        self.set_lost(task, True)
        stage, job = task.stage, task.stage.job
        for sign, counted in (-1, task.commit), (+1, commit):
            if counted:
                stage.digest += sign * counted.result.digest
                add_counters(job.counters, counted.result.counters, sign)
                add_counters(stage.counters, counted.result.counters, sign)
                if stage.spec.kind == "map":
                    where = counted.attempt.locality
                    maps = {"data_local_maps": where == "local", "rack_local_maps": where == "rack"}
                    add_counters(job.counters, {"job": {"maps": 1, **maps}}, sign)
                elif stage.spec.kind == "reduce":
                    add_counters(job.counters, {"job": {"reduces": 1}}, sign)
        task.commit, task.is_lost = commit, commit is not None
        if commit:
            job.warnings |= dict.fromkeys(commit.result.warnings[: WARNINGS - len(job.warnings)])
            self.set_lost(task, False)

    def drop_shuffle_output(self, stage: Stage) -> None:
        for task in stage.tasks:
            if task.commit and not task.is_lost:
                self.actions.append(Stop(task.commit.attempt.worker, task.commit.attempt.id))
            self.set_lost(task, True)

    def set_lost(self, task: Task, is_lost: bool) -> None:
        """Mark a committed task's output as lost, so that it runs again, or as available."""
        if task.commit is None or task.is_lost == is_lost:
            return
        stage = task.stage
        task.is_lost = is_lost
        stage.unfinished += 1 if is_lost else -1
        if stage.spec.partitions:
            held = stage.held_by.setdefault(task.commit.attempt.worker, {})
            if is_lost:
                del held[task]
            else:
                held[task] = None
        self._requeue(task)
