"""The scheduler, which decides which task runs where and what follows when an attempt ends.

The rule that keeps output exact: every running or committed reducer has read the map outputs
that are committed now. Reducers start only when all maps have committed, and when a map that ran
again has a different digest, all reducers start over.
"""

from bisect import insort
from collections.abc import Callable, Container, Iterable
from operator import attrgetter
from random import Random

from asyncmr.base.errors import Conflict, Error
from asyncmr.scheduler import excess, fairness, lookahead, matching, planning, speculation
from asyncmr.scheduler.actions import Action, Finish, Pause, Start, Stop, StoreStage
from asyncmr.scheduler.model import Attempt, Commit, Job, Queued, Stage, StageSpec, Task, Worker
from asyncmr.scheduler.stages import Stages
from asyncmr.scheduler.task_states import TaskStates
from asyncmr.wire.api import AttemptState, AttemptStatus, ErrorInfo
from asyncmr.wire.block_index import BlockIndex
from asyncmr.wire.tasks import (
    CleanupWork,
    Outcome,
    PlanWork,
    Progress,
    TaskFailure,
    TaskResult,
    attempt_id,
    parse_attempt_id,
)

CANCELLED = ErrorInfo("cancelled", "it was cancelled on request")
MACHINE_FAILURES = 12
STRIKES = 3
AVOID_S = 300.0
UNREACHABLE_REPORTS = 2
RESERVED_S = 0.5  # How long a slot waits for the next stage of the continuous job that freed it.


class Scheduler:
    """A state machine without I/O. Report events through its methods, then call `actions`."""

    def __init__(
        self, locate: Callable[[str], list[str]], random: Random, weights: dict[str, float]
    ) -> None:
        """`locate` names the live workers that hold a block. `weights` has each queue's weight."""
        self._weights = weights
        self.jobs: dict[str, Job] = {}
        self.workers: dict[str, Worker] = {}
        self.is_paused = False  # After a restart, while workers report what they have.
        self._locate = locate
        self._random = random
        self._states = TaskStates(self.workers)
        self._stages = Stages(self._states, self.workers, locate)
        # Attempts to queue tasks behind, at the next `actions`. Those that a worker joins with are
        # left out: many may have ended while it was away, and their queues would all start at once.
        self._opened: list[Attempt] = []

    def actions(self, now: float) -> list[Action]:
        """Start tasks on workers that have room, and return all actions since the last call."""
        freed = self._states.freed
        while freed and not self.is_paused:
            worker = next(iter(freed))
            del freed[worker]
            jobs = self.shares().by_need() if self.workers.get(worker.name) is worker else []
            if task := matching.choose(worker, jobs, self.workers, now):
                self._start(task, worker, now)
        for attempt in () if self.is_paused else self._opened:
            if attempt.worker.can_queue and attempt.status.state == "running":
                self._fill_queue(attempt, now)
        self._opened.clear()
        actions, self._states.actions = self._states.actions, []
        return actions

    def slots(self) -> int:
        """How many tasks a stage should be planned for."""
        return max(1, sum(worker.slots for worker in self.workers.values() if not worker.draining))

    def shares(self) -> fairness.Shares:
        return fairness.Shares(self.jobs.values(), self._weights)

    def _new_attempt_id(self, task: Task) -> str:
        nonce = f"{self._random.getrandbits(32):08x}"
        return attempt_id(task.stage.job.id, task.stage.index, task.index, nonce)

    def _start(self, task: Task, worker: Worker, now: float) -> None:
        attempt = self._open(task, worker, self._new_attempt_id(task), now)
        self._opened.append(attempt)
        self._states.actions.append(Start(attempt))
        self._states.freed[worker] = None

    def _fill_queue(self, attempt: Attempt, now: float) -> None:
        for task in lookahead.tasks_to_queue(attempt, self.jobs.values(), self.workers, now):
            self._states.enqueue(attempt, Queued(task, self._new_attempt_id(task)))

    def _close_as_reported(
        self, attempt: Attempt, state: AttemptState, why: str, now: float
    ) -> None:
        """Close an attempt that has ended, and open the next one that its worker had queued."""
        self._states.close_attempt(attempt, state, why, now)
        if attempt.queue and attempt.queue[0].task.is_done:  # By a worker that joined late.
            self._states.take_back_queue(attempt)
        elif attempt.queue:
            task, name = attempt.queue.popleft()
            following = self._open(task, attempt.worker, name, now)
            following.queue = attempt.queue
            self._opened.append(following)

    def take_up(
        self,
        job: Job,
        stages: list[StageSpec],
        commits: dict[tuple[int, int], Commit],
        attempts: Iterable[AttemptStatus] = (),
    ) -> None:
        """Add a new or stored job. Stored map outputs count as lost until a worker reports them.

        `attempts` are those of its `StoreAttempt` actions.
        """
        for other in self.jobs.values():
            if other.is_continuous:  # Or its months of work would put it last for good.
                other.used_slot_s = 0
        self.jobs[job.id] = job
        files = [file for files in job.inputs.values() for file in files]
        job.block_indexes = {file.path: BlockIndex(file) for file in files}
        for spec in stages or [StageSpec("plan", [PlanWork()])]:
            stage = self._stages.add(job, spec)
            for task in stage.tasks:
                if commit := commits.get((stage.index, task.index)):
                    task.history.append(commit.attempt)
                    self._states.set_commit(task, commit)
                    self._states.set_lost(task, spec.partitions > 0)
                    job.started = job.started or commit.attempt.started
        for status in attempts:
            # One that was given up for lost may have come back, and have become the commit.
            if (owner := self._task_of(status.id)) and not owner.has_committed(status.id):
                insort(owner.history, status, key=attrgetter("started"))
        if not stages:
            self._states.actions.append(StoreStage(job.stages[0]))

    def add_stage(self, job: Job, spec: StageSpec) -> Stage:
        """Give a continuous job a stage that has tasks. A `Pause` tells when it has ended."""
        spec.nonce, job.reserved_until = self._random.getrandbits(64), 0.0
        return self._stages.add(job, spec)

    def clear_stages(self, job: Job, now: float) -> None:
        self._stages.clear(job, now)

    def resume(self, now: float) -> None:
        self.is_paused = False
        for job in list(self.jobs.values()):
            self._stages.locate_again(job)  # It was planned before any block had been reported.
            self._advance(job, now)
        self._states.offer_all()

    def cancel(self, job: Job, now: float) -> None:
        if job.stages[-1].spec.kind in ("publish", "cleanup") and not job.error:
            raise Conflict(f"job {job.id} is already publishing its output")
        self.fail(job, CANCELLED, now)

    def fail(self, job: Job, error: ErrorInfo, now: float) -> None:
        if job.error:
            return
        if job.stages[-1].spec.kind == "cleanup":  # Its output has been published.
            self.finish(job, now)
            return
        self._states.kill(list(job.running.values()), "the job ended", now)
        if job.spec.has_external_output and self.workers:
            cleanup = StageSpec("cleanup", [CleanupWork()], job.stages[-1].spec.step, error=error)
            self._states.actions.append(StoreStage(self._stages.add(job, cleanup)))
        else:
            job.error = error
            self.finish(job, now)

    def worker_joined(
        self, worker: Worker, attempts: dict[str, int], map_outputs: Iterable[str], now: float
    ) -> None:
        """Add a worker, adopt its attempts and map outputs that are needed, and stop the rest.

        `attempts` maps each attempt that it is running to the `Stage.basis` that it started with.
        """
        if worker.name in self.workers:
            self.worker_left(worker.name, now, still_running=attempts)
        self.workers[worker.name] = worker
        for name in map_outputs:
            task = self._task_of(name)
            if task and task.has_committed(name):
                self._states.regain_output(task, now)
            elif name not in attempts:
                self._states.actions.append(Stop(worker.name, name))
        for name, basis in attempts.items():
            task = self._task_of(name)
            # A worker reports an attempt until it hears that the outcome has been stored.
            if task and (task.has_committed(name) or task.has_failed(name)):
                continue
            if task and self._is_wanted(task) and basis == task.stage.basis:
                task.history = [earlier for earlier in task.history if earlier.id != name]
                self._open(task, worker, name, now)
            else:
                self._states.actions.append(Stop(worker.name, name))
        for job in list(self.jobs.values()):
            self._advance(job, now)
        self._states.offer_all()

    def worker_away(self, name: str) -> None:
        """Give no new tasks to a worker whose connection has closed. It may still rejoin."""
        if name in self.workers:
            self.workers[name].is_away = True

    def worker_left(self, name: str, now: float, still_running: Container[str] = ()) -> None:
        """Remove a worker, and run its tasks and the maps whose output it held elsewhere.

        If it returns before they finish, its own results are used after all.
        """
        worker = self.workers.pop(name)
        tasks = [a.task for a in worker.attempts.values() if a.status.id not in still_running]
        for attempt in list(worker.attempts.values()):
            # A worker drops its queues when it joins again, and reports what it has started.
            self._states.take_back_queue(attempt, tell_worker=False)
            attempt.status.lost = True
            self._states.close_attempt(attempt, "killed", f"worker {name} went away", now)
        for task in tasks:  # The task itself may be what kills its workers.
            task.machine_failures += 1
            if task.machine_failures >= MACHINE_FAILURES and task.stage.job.id in self.jobs:
                self._give_up(task, name, ErrorInfo("unavailable", "the worker went away"), now)
        for job in list(self.jobs.values()):
            self._lose_outputs(job, name)
        self._states.offer_all()

    def set_draining(self, name: str, draining: bool) -> None:
        if name in self.workers:
            self.workers[name].draining = draining
            self._states.offer_all()

    def needs_outputs_of(self, name: str) -> bool:
        return any(stage.held_by.get(name) for job in self.jobs.values() for stage in job.stages)

    def progressed(self, worker: str, name: str, progress: Progress) -> None:
        if attempt := self.running(worker, name):
            attempt.status.progress, attempt.status.message = progress.fraction, progress.message

    def running(self, worker: str, name: str) -> Attempt | None:
        return self.workers[worker].attempts.get(name) if worker in self.workers else None

    def attempt_ended(self, worker: str, name: str, outcome: Outcome, now: float) -> None:
        """Record an attempt's outcome. A repeated or late report is ignored."""
        if attempt := self.running(worker, name):
            if isinstance(outcome, TaskResult):
                self._succeeded(attempt, outcome, now)
            else:
                self._failed(attempt, outcome, now)

    def tick(self, now: float) -> None:
        """Make the decisions that depend on time: speculation, locality waits and preemption."""
        for job in list(self.jobs.values()):
            for attempt in job.running.values():
                if attempt.queue and lookahead.is_overdue(attempt, now):
                    self._states.take_back_queue(attempt)
            is_fed = all(stage.pending for stage in job.open_stages())
            for attempt in () if is_fed else job.running.values():
                if not attempt.task.stage.pending and speculation.is_straggling(attempt, now):
                    attempt.task.stage.pending.add(attempt.task, urgent=True)
            if job.error and not self.is_paused and all(w.draining for w in self.workers.values()):
                self.finish(job, now)  # No worker is left to run its cleanup.
        waiting = [s for job in self.jobs.values() for s in job.open_stages() if s.pending]
        if any(stage.is_light for stage in waiting):
            self._states.offer_all()
        elif waiting:
            idle = (worker for worker in self.workers.values() if worker.busy_slots < worker.slots)
            self._states.freed |= dict.fromkeys(idle)
        if len(self.jobs) > 1 and not self.is_paused:
            self._preempt(now)

    def _preempt(self, now: float) -> None:
        shares = self.shares()
        for job in shares.by_need():
            stage, workers = job.open_stages()[0], self.workers.values()
            if not stage.pending or stage.is_light:
                job.starved_since = None
                continue
            job.starved_since = job.starved_since or now
            has_room = any(w.could_run(stage) and w.has_room_for(stage, now) for w in workers)
            if has_room or now - job.starved_since < fairness.STARVED_S:
                continue
            while room := shares.room_for(stage, workers, now):
                worker, victims = room
                if not (task := matching.at_once(stage, worker, self.workers, now)):
                    break
                for victim in victims:
                    victim.task.preemptions += 1
                self._states.kill(victims, f"preempted for job {job.id}", now)
                self._start(task, worker, now)
                shares = self.shares()

    def _task_of(self, name: str) -> Task | None:
        job_id, stage, index = parse_attempt_id(name)
        job = self.jobs.get(job_id)
        tasks = job.stages[stage].tasks if job and stage < len(job.stages) else []
        return tasks[index] if index < len(tasks) else None

    def _is_wanted(self, task: Task) -> bool:
        last = task.stage.job.stages[-1]
        return not task.is_done and task.stage in (last, *last.sources)

    def _open(self, task: Task, worker: Worker, name: str, now: float) -> Attempt:
        status = AttemptStatus(
            id=name,
            worker=worker.name,
            state="running",
            started=now,
            locality=matching.locality(task, worker),
            speculative=bool(task.running) and task in task.stage.pending,
        )
        return self._states.open_attempt(task, worker, status)

    def _succeeded(self, attempt: Attempt, result: TaskResult, now: float) -> None:
        task, status = attempt.task, attempt.status
        stage, job = task.stage, task.stage.job
        self._close_as_reported(attempt, "succeeded", "", now)
        self._states.kill(task.running, "another attempt finished first", now)
        status.progress = 1.0
        status.shuffled = result.shuffle_s and status.started + result.shuffle_s
        stage.finished_bytes += task.size_bytes
        stage.finished_s += now - status.started
        for name in sorted(task.failed_on - {status.worker}):
            self._strike(name, now)
        task.failed_on.clear()

        last, was_whole = job.stages[-1], not stage.unfinished
        if task.commit and task.commit.result.digest != result.digest and stage in last.sources:
            why = "a map ran again with different output"
            for reader in last.tasks:
                self._states.kill(reader.running, why, now)
                self._states.revoke_commit(reader, why)
        self._states.store_commit(task, Commit(status, result))
        # A job that has failed is still over the limit when its cleanup succeeds.
        if not job.error and (error := excess.of_stage(stage)):
            self.fail(job, error, now)
        elif not was_whole and not stage.unfinished:
            self._states.offer_all()
            self._advance(job, now)

    def _strike(self, name: str, now: float) -> None:
        """Count a failure against a worker, and avoid it for a while after several."""
        if worker := self.workers.get(name):
            worker.strikes += 1
            if worker.strikes >= STRIKES:
                worker.strikes, worker.avoided_until = 0, now + AVOID_S

    def _failed(self, attempt: Attempt, failure: TaskFailure, now: float) -> None:
        task, worker = attempt.task, attempt.worker.name
        stage, job = task.stage, task.stage.job
        self._close_as_reported(attempt, "failed", failure.message, now)
        self._states.offer_all()
        lost = self._revoke_outputs(failure.lost_outputs)
        if failure.unreachable:
            self._fetch_failed(task, worker, failure.unreachable)
        elif not failure.lost_outputs:
            task.failed_on.add(worker)
        task.user_failures += failure.blame == "user"
        # However many outputs were lost, each is a failure of its own map, not of their reader.
        blamed = lost if failure.lost_outputs else [task] * (failure.blame == "machine")
        for each in blamed:
            each.machine_failures += 1
        task = max(blamed, key=lambda each: each.machine_failures, default=task)

        if job.error or stage.spec.kind == "cleanup":
            self.finish(job, now)  # Cleaning up gets one try.
        elif failure.blame == "job":
            self.fail(job, ErrorInfo(failure.code, _step_of(stage) + failure.message), now)
        elif (
            task.user_failures >= stage.settings.max_attempts
            or task.machine_failures >= MACHINE_FAILURES
        ):
            self._give_up(task, worker, ErrorInfo(failure.code, failure.message), now)

    def _give_up(self, task: Task, worker: str, last: ErrorInfo, now: float) -> None:
        """Fail the job. If machines are to blame, a continuous job only drops its batch."""
        job, tries = task.stage.job, task.user_failures + task.machine_failures
        what = f"{task.stage.spec.kind} task {task.index} failed {tries} time{'s' * (tries > 1)}"
        message = f"{_step_of(task.stage)}{what}, last on {worker}:\n{last.message}"
        error = ErrorInfo(last.code, message)
        if job.is_continuous and not job.error and task.machine_failures >= MACHINE_FAILURES:
            self._stages.clear(job, now)
            self._states.actions.append(Pause(job, error))
        else:
            self.fail(job, error, now)

    def _revoke_outputs(self, attempts: list[str]) -> list[Task]:
        """Mark these attempts' map outputs as lost, and return the tasks that must run again."""
        found = zip(map(self._task_of, attempts), attempts, strict=True)
        lost = [t for t, name in found if t and t.has_committed(name)]
        lost = [task for task in lost if task.is_done]
        for task in lost:
            self._states.set_lost(task, True)
        return lost

    def _fetch_failed(self, task: Task, worker: str, source: str) -> None:
        job = task.stage.job
        if source in self.workers:
            # Both are live, so the link between them is bad. Move the reducer, and then the maps.
            task.failed_on.add(worker)
            job.unreachable[source] += 1
            if job.unreachable[source] >= UNREACHABLE_REPORTS and worker not in job.shunned:
                job.shunned.add(source)
                self._lose_outputs(job, source)

    def _lose_outputs(self, job: Job, worker: str) -> None:
        for stage in job.stages:
            for task in list(stage.held_by.get(worker, ())):
                self._states.set_lost(task, True)

    def _advance(self, job: Job, now: float) -> None:
        """If the job's last stage is complete, plan the next stage or finish the job."""
        while job.ended is None and not self.is_paused and not job.stages[-1].unfinished:
            if self._stages.revoke_unreadable(job.stages[-1]):
                return
            self._states.kill(list(job.running.values()), "its output is no longer needed", now)
            if job.is_continuous and not job.error:
                job.reserved_until = 0.0 if job.stages[-1].is_light else now + RESERVED_S
                self._states.actions.append(Pause(job))
                return
            try:
                spec = None if job.error else planning.next_stage(job, self.slots(), self._locate)
            except Error as error:
                self.fail(job, ErrorInfo(error.code, str(error)), now)
                return
            if spec is None:
                self.finish(job, now)
            else:
                self._states.actions.append(StoreStage(self._stages.add(job, spec)))

    def finish(self, job: Job, now: float) -> None:
        self._states.kill(list(job.running.values()), "the job ended", now)
        job.ended = now
        if job.reserved_until:
            self._states.offer_all()
        del self.jobs[job.id]
        self._states.actions.append(Finish(job))


def _step_of(stage: Stage) -> str:
    """The start of an error's message, which in a pipeline says where it arose."""
    steps, spec = plan.steps if (plan := stage.job.plan) else [], stage.spec
    if len(steps) < 2 or spec.kind in ("publish", "cleanup"):
        return ""
    turn = f", round {spec.round + 1}" if steps[spec.step].loop else ""
    return f"in step {spec.step + 1} of {len(steps)} ({stage.settings.name}{turn}): "
