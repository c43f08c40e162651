"""Publishes a job's output and records its end, in one transaction."""

from functools import partial

from asyncmr.base import paths
from asyncmr.coordinator.jobs import job_store, resources, submission
from asyncmr.coordinator.jobs.resources import Kinds
from asyncmr.scheduler import planning, status
from asyncmr.scheduler.model import Job
from asyncmr.storage.metadata.database import Database, Transaction


async def store(database: Database, kinds: Kinds, job: Job, replication: int) -> None:
    end = partial(_end, kinds=kinds, job=job, replication=replication)
    if not job.error and (output := paths.resource_of(job.spec.output)):
        kind, files = kinds[output.kind], planning.output_files(job)
        if job.stages[-1].settings.overwrite:
            await kind.prepare_overwrite(output.name, job.spec, resources.without_rejects(files))
        await kind.change_paused(output.name, end)
    else:
        await database.write(end)


def _end(tx: Transaction, kinds: Kinds, job: Job, replication: int) -> None:
    """The scheduler has let go of the job, so it is safe to read on the database's thread."""
    if not job.error and not job.spec.has_external_output:
        files, settings = planning.output_files(job), job.stages[-1].settings
        submission.check_output(tx, job.spec, job.inputs, settings)
        if paths.resource_of(job.spec.output):
            resources.publish(tx, kinds, job, files, replication)
        elif settings.output_mode != "new":
            job_store.add_to_dataset(tx, job, files, replication)
        else:
            job_store.publish(tx, job.spec.output, files, replication)
    elif output := paths.resource_of(job.spec.output):
        kinds[output.kind].abandon(tx, job.spec)
    job_store.end(tx, job.spec, status.job_status(job, ()), status.task_list(job))
