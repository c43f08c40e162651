"""Lists jobs a page at a time: the ended ones from the metadata, the others as they are now."""

import asyncio

from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.jobs import job_store
from asyncmr.coordinator.jobs.job_store import Headline, JobFilter
from asyncmr.scheduler import status
from asyncmr.scheduler.model import Job
from asyncmr.wire.api import JobList
from asyncmr.wire.users import User

_EVERY_JOB = JobFilter()


async def page(
    coordinator: Coordinator,
    user: User,
    after: str | None,
    limit: int,
    wanted: JobFilter = _EVERY_JOB,
) -> JobList:
    manager, database = coordinator.jobs, coordinator.database
    unwanted = {job.id for job in manager.active.values() if not wanted.matches(_headline(job))}
    rows = await database.read(job_store.page, user, after, limit + 1, wanted, unwanted)
    if not all(ended or job in manager.active for job, ended in rows):
        await database.flush()  # The read has seen a job whose submission is unanswered.
    found = await asyncio.gather(*(manager.status(job) for job, ended in rows[:limit] if not ended))
    running = {job.id: job for job in found}
    jobs = [ended or running[job_id] for job_id, ended in rows[:limit]]
    # A job may have been submitted, or have changed its state, during the read.
    matching = [j for j in jobs if wanted.matches(Headline(j.id, j.name, j.state, j.user))]
    return JobList(matching, jobs[-1].id if len(rows) > limit else None)


def _headline(job: Job) -> Headline:
    return Headline(job.id, status.name_of(job), status.state_of(job), job.spec.user.name)
