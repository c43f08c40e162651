"""The shell around the scheduler: it feeds it events, stores its decisions and carries them out."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from random import Random
from typing import TypeVar

from asyncmr.base import clock, errors, paths
from asyncmr.base.background import Background, Signal
from asyncmr.coordinator.block_manager import BlockManager
from asyncmr.coordinator.config import CoordinatorConfig
from asyncmr.coordinator.continuous import gauges
from asyncmr.coordinator.continuous.commits import Stores
from asyncmr.coordinator.continuous.manager import ContinuousJobs
from asyncmr.coordinator.idempotency import Once
from asyncmr.coordinator.jobs import admission, ending, job_store, launches, submission
from asyncmr.coordinator.membership import Member, Membership
from asyncmr.jobs import datasets
from asyncmr.scheduler import status
from asyncmr.scheduler.actions import (
    Enqueue,
    Finish,
    Pause,
    Start,
    Stop,
    Store,
    StoreAttempt,
    StoreCommit,
    StoreStage,
)
from asyncmr.scheduler.core import Scheduler
from asyncmr.scheduler.model import Attempt, Job, Task, Worker
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire import protocol, web
from asyncmr.wire.api import JobRequest, JobStatus, QueueStatus, TaskList, TaskStatus
from asyncmr.wire.options import Settings
from asyncmr.wire.protocol import AttemptEnded, Heartbeat, Hello
from asyncmr.wire.tasks import Outcome, Plan, TaskFailure, TaskResult
from asyncmr.wire.users import Keyring, User

log = logging.getLogger("asyncmr")
Summary = TypeVar("Summary")
_REJOIN_S = 3.0  # How long recovered jobs wait for workers that had been there.
_PLANNING_S = 10.0
_CANCELLING_S = 30.0
_PATH_ERRORS = [
    kind.code for kind in (errors.NotFound, errors.AlreadyExists, errors.Conflict, errors.Forbidden)
]


class JobManager:
    def __init__(
        self,
        config: CoordinatorConfig,
        members: Membership,
        blocks: BlockManager,
        stores: Stores,
    ) -> None:
        self.scheduler = Scheduler(blocks.holder_names, Random(), config.queues)
        self.continuous = ContinuousJobs(stores, self.scheduler, self.act)
        self.active: dict[str, Job] = {}  # Until their end is durable.
        self.ended = Counter(succeeded=0, failed=0, cancelled=0)
        self._claims: dict[str, tuple[str, Settings]] = {}  # The outputs of jobs that are planned.
        self._config = config
        self._database = stores.database
        self._members = members
        self._blocks = blocks
        self._kinds = stores.kinds
        self._changed = Signal()
        self._unstored_ends: dict[str, str] = {}  # Jobs whose end cannot be stored yet, and why.
        self._stages_stored = self._all_stored = self._database.flush()
        self._unacknowledged: dict[Member, list[str]] = {}  # Attempts that have ended.
        self._background = Background()

    async def load(self) -> None:
        self.scheduler.is_paused = True
        for stored in await self._database.read(job_store.unfinished):
            self._take_up(stored)
        self._background.start(self._resume())
        self._background.every(gauges.SAMPLE_S, self.continuous.record_samples)

    async def _resume(self) -> None:
        # A task that must not run twice at once may be running on a worker that has not reported.
        may_hurry = all(job.stages[-1].settings.speculative for job in self.active.values())
        await self._members.changed.until(
            self._members.has_settled, _REJOIN_S if may_hurry else None
        )
        self.scheduler.resume(clock.now())
        self.act()

    def _take_up(self, stored: job_store.StoredJob) -> None:
        if stored.job.id not in self.active:
            self.active[stored.job.id] = stored.job
            self.scheduler.take_up(stored.job, stored.stages, stored.commits, stored.attempts)
            if plan := stored.job.plan:
                with suppress(errors.Conflict):  # An earlier release let such jobs run.
                    self._claim_output(stored.job, plan)
            if stored.job.is_continuous:
                self.continuous.start(stored.job, self.replication_of(stored.job))
            self.act()

    async def submit(self, request: JobRequest, user: User, once: Once) -> str:
        return await self._submit(
            request, user, once, lambda tx: submission.submit(tx, request, user, self._kinds)
        )

    async def retry(self, job_id: str, keyring: Keyring, once: Once) -> str:
        """The new job belongs to the old one's token, also if an administrator retries it."""
        spec = await self._database.read(job_store.spec_to_retry, job_id)
        if keyring.is_revoked(spec.user):
            raise errors.Conflict(f"job {job_id} is of {spec.user.name}, whose token is revoked")

        def insert(tx: Transaction) -> str:
            return submission.resubmit(tx, job_id, self._kinds, self._config.replication)

        return await self._submit(spec.request, spec.user, once, insert)

    async def _submit(
        self, request: JobRequest, user: User, once: Once, insert: Callable[[Transaction], str]
    ) -> str:
        def insert_and_describe(tx: Transaction) -> str:
            job_id = insert(tx)
            once.deed.targets = [job_id, *once.deed.targets, *submission.described(request)]
            return job_id

        def store(tx: Transaction) -> tuple[str, list[job_store.StoredJob]]:
            job_id = once.apply(tx, insert_and_describe)
            return job_id, job_store.unfinished(tx, job_id)

        admission.check(Settings.of(request), self._config, self._members)
        for resource in filter(None, map(paths.resource_of, dict.fromkeys(request.inputs()))):
            user.check_reach(f"{resource.kind}://{resource.name}")
            await self._kinds[resource.kind].seal_logs(resource.name)
        job_id, found = await self._database.write(store)
        for stored in found:
            log.info("job %s submitted", job_id)
            self._take_up(stored)
            await self._await_plan(self.active[job_id])
        return job_id

    def _claim_output(self, job: Job, plan: Plan) -> None:
        """Refuse a job that would collide with one that is running."""
        if plan.continuous or paths.resource_of(job.spec.output):
            return
        claim = job.spec.output.rstrip("/"), plan.steps[-1].settings
        for other, theirs in self._claims.items():
            # One that has failed publishes nothing more.
            if other != job.id and not self.active[other].error and datasets.collide(claim, theirs):
                raise errors.Conflict(
                    f"the output {paths.display(claim[0])} collides with that of job {other}, "
                    "which is running"
                )
        self._claims[job.id] = claim

    def queues(self) -> list[QueueStatus]:
        busy = self.scheduler.shares().by_queue
        jobs = Counter(job.queue for job in self.scheduler.jobs.values())
        weights = self._config.queues.items()
        return [QueueStatus(name, weight, jobs[name], busy[name]) for name, weight in weights]

    async def _await_plan(self, job: Job) -> None:
        """Only a worker can load the job or see outside files, so its verdict is waited for."""

        def is_judged() -> bool:
            return bool(job.plan) or job.id not in self.active or not self.scheduler.workers

        await self._changed.until(is_judged, _PLANNING_S)
        if job.error and not job.plan and job.error.code in _PATH_ERRORS:
            raise errors.from_code(job.error.code, job.error.message)
        await self.continuous.until_started(job)

    async def cancel(self, job_id: str) -> JobStatus:
        if job := self.scheduler.jobs.get(job_id):
            self.scheduler.cancel(job, clock.now())
            self.act()
        await self._changed.until(partial(self._has_tried_to_end, job_id), _CANCELLING_S)
        if reason := self._unstored_ends.get(job_id):
            raise errors.Unavailable(
                f"job {job_id} has stopped, but that cannot be stored: {reason}. "
                "If the coordinator is restarted before it can be, the job goes on"
            )
        return await self.status(job_id)

    def _has_tried_to_end(self, job_id: str) -> bool:
        return job_id not in self.active or job_id in self._unstored_ends

    async def wind_up(self) -> None:
        """Leave no job half done, in a cluster that will never be started again."""
        for job_id in list(self.active):
            with suppress(errors.Error):  # One that is publishing its output may finish that.
                await self.cancel(job_id)
            await self.wait(job_id, _CANCELLING_S)

    async def wait(self, job_id: str, timeout_s: float | None = None) -> None:
        await self._changed.until(lambda: job_id not in self.active, timeout_s)

    async def status(self, job_id: str) -> JobStatus:
        """Shows nothing that is not yet durable."""
        if job := self.scheduler.jobs.get(job_id):
            with_figures = await self.continuous.figures(job)
            if job.ended is None:
                found = with_figures(status.job_status(job, self.scheduler.workers.values()))
                await self._until_stored()
                return found
        await self._changed.until(partial(self._has_tried_to_end, job_id))
        if job := self.active.get(job_id):
            found = status.job_status(job, ())
            found.waiting_for = (
                f"its end ({found.state}) to be stored: {self._unstored_ends[job_id]}"
            )
            found.state, found.ended, found.error = "running", None, None
            return found
        return await self._database.read(job_store.final_status, job_id)

    async def _until_stored(self) -> None:
        if not self._all_stored.done():
            await asyncio.wait([self._all_stored])

    async def tasks(self, job_id: str) -> TaskList:
        if job := self.active.get(job_id):
            found = status.task_list(job)
            await self._until_stored()
            return found
        return await self._database.read(job_store.final_tasks, job_id)

    async def summarize_tasks(
        self, job_id: str, summarize: Callable[[Iterator[TaskStatus]], Summary]
    ) -> Summary:
        """Go through a job's tasks on another thread, since there may be millions.

        A running job goes on meanwhile, so each task is seen as it is when its turn comes.
        """
        if job := self.active.get(job_id):
            found = await asyncio.to_thread(summarize, status.task_statuses(job))
            await self._until_stored()
            return found
        tasks = await self._database.read(job_store.each_final_task, job_id)
        return await asyncio.to_thread(summarize, tasks)

    def attempt(self, name: str) -> Attempt | None:
        job = self.active.get(name.partition(".")[0])
        return job.running.get(name) if job else None

    def replication_of(self, job: Job) -> int:
        return job.stages[-1].settings.replication or self._config.replication

    def welcome(self, member: Member, hello: Hello) -> None:
        worker = Worker(
            member.name,
            member.rack,
            member.slots,
            member.memory_bytes,
            member.draining,
            True,
            member.gpus,
        )
        self.scheduler.worker_joined(worker, hello.attempts, hello.map_outputs, clock.now())
        self.act()

    def lost(self, member: Member) -> None:
        if member.name in self.scheduler.workers:
            self.scheduler.worker_left(member.name, clock.now())
            self.act()

    def heard(self, member: Member, message: Heartbeat | AttemptEnded) -> None:
        """Call `act` afterwards, once for all messages that arrived together."""
        if isinstance(message, Heartbeat):
            for name, progress in message.progress.items():
                self.scheduler.progressed(member.name, name, progress)
            return
        attempt, outcome = self.scheduler.running(member.name, message.attempt), message.outcome
        if attempt and isinstance(outcome, TaskResult) and outcome.plan:
            self._background.start(self._complete_plan(member, attempt, outcome))
        else:
            self._ended(member, message.attempt, outcome)

    async def _complete_plan(self, member: Member, attempt: Attempt, result: TaskResult) -> None:
        job, plan = attempt.task.stage.job, result.plan
        assert plan, "only the result of a plan is completed"
        outcome: Outcome = result
        try:
            for step in plan.steps:
                admission.check(step.settings, self._config, self._members)
            if job.id in self.active:
                self._claim_output(job, plan)
            if plan.continuous:
                result.plan = await self.continuous.complete_plan(job, plan)
            else:
                complete = submission.complete_plan
                result.plan = await self._database.write(complete, job.spec, job.inputs, plan)
        except Exception as error:  # Unreported, the plan would seem to run for ever.
            known = _as_ours(error)
            outcome = TaskFailure("job", known.code, str(known))
        self._ended(member, attempt.status.id, outcome)
        self.act()

    def _ended(self, member: Member, name: str, outcome: Outcome) -> None:
        if isinstance(outcome, TaskFailure):
            log.warning("attempt %s failed on %s: %s", name, member.name, outcome.code)
        self.scheduler.attempt_ended(member.name, name, outcome, clock.now())
        self._unacknowledged.setdefault(member, []).append(name)
        self._changed.notify()

    def tick(self) -> None:
        self.scheduler.tick(clock.now())
        self.act()

    def act(self) -> None:
        actions = self.scheduler.actions(clock.now())
        if changes := [action for action in actions if isinstance(action, Store)]:
            self._all_stored = stored = self._database.write(job_store.apply, changes)
            stored.add_done_callback(partial(self._check_stored, changes))
            if any(isinstance(change, StoreStage) for change in changes):
                self._stages_stored = stored
        for action in actions:
            match action:
                case Start(attempt):
                    self._launch(attempt.worker.name, attempt.task, attempt.status.id, None)
                case Enqueue(worker, (task, name), after):
                    self._launch(worker, task, name, after)
                case Stop(worker, name):
                    self._members.send(worker, protocol.Kill(name))
                case Pause(job, setback):
                    self.continuous.start(job, self.replication_of(job)).driver.paused(setback)
                case Finish(job):
                    self._background.start(self._finish(job))
        if ended := self._unacknowledged:
            self._unacknowledged = {}
            self._all_stored.add_done_callback(lambda _: _acknowledge(ended))

    def _launch(self, worker: str, task: Task, attempt: str, after: str | None) -> None:
        launch = launches.launch_of(task, attempt, self._blocks.holders, self._peer_of)
        launch.after = after
        if not self._stages_stored.done():
            self._members.send(worker, self._stages_stored)
        self._members.send(worker, launch)

    def _peer_of(self, name: str) -> protocol.Peer:
        return self._members.by_name[name].peer

    def _check_stored(self, changes: list[Store], stored: asyncio.Future[None]) -> None:
        """A job whose record has a gap could not be recovered, so it may not go on."""
        if not stored.cancelled() and (error := stored.exception()):
            failure = web.info(errors.Error(f"the coordinator cannot store the job: {error}"))
            for change in changes:
                if isinstance(change, StoreAttempt):  # Recovery does not depend on it.
                    continue
                job = (change.task.stage if isinstance(change, StoreCommit) else change.stage).job
                if job.ended is None:
                    self.scheduler.fail(job, failure, clock.now())
            self.act()

    async def _finish(self, job: Job) -> None:
        await self.continuous.stop(job)
        while job.id in self.active:
            try:
                await self._end(job)
                del self.active[job.id]
                self._claims.pop(job.id, None)
            except Exception as error:
                # An output that is refused fails the job. A bad disk only delays its end.
                if job.error or isinstance(error, errors.NoSpace | errors.Unavailable):
                    self._unstored_ends[job.id] = str(error)
                    self._changed.notify()
                    await asyncio.sleep(1)
                else:
                    job.error = web.info(_as_ours(error))
        self._unstored_ends.pop(job.id, None)
        self.continuous.runs.pop(job.id, None)
        log.info("job %s %s", job.id, f"ended: {job.error.code}" if job.error else "succeeded")
        self.ended[status.state_of(job)] += 1
        self._changed.notify()
        for member in self._members.by_name.values():
            member.send(protocol.EndJob(job.id))

    async def _end(self, job: Job) -> None:
        if job.is_continuous:  # Its batches have committed all that there is.
            final = (await self.continuous.figures(job))(status.job_status(job, ()))
            await self._database.write(job_store.end, job.spec, final, status.task_list(job))
        else:
            await ending.store(self._database, self._kinds, job, self.replication_of(job))

    async def close(self) -> None:
        self.scheduler.is_paused = True
        await self._background.close()
        await self.continuous.close()


def _acknowledge(ended: dict[Member, list[str]]) -> None:
    for member, attempts in ended.items():
        member.send(protocol.Acknowledge(attempts))


def _as_ours(error: Exception) -> errors.Error:
    return error if isinstance(error, errors.Error) else errors.Error(repr(error))
