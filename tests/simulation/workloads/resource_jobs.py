"""Ordinary jobs read and write a table, a topic or an index, while its clients go on using it."""

import asyncio
import json
from contextlib import suppress
from functools import partial

from simulation.workloads.base import Workload
from simulation.workloads.indexes import Indexes
from simulation.workloads.tables import Tables
from simulation.workloads.topics import Topics

import asyncmr
from asyncmr.base import errors
from asyncmr.wire.api import JobFailed, JobRequest, JobStatus

POISON = "poison"  # A key that fails one reducer, while the other writes its output.


class Load(asyncmr.Job):
    input_format = "jsonl"

    def map(self, _, pair):
        yield tuple(pair)


class ShuffledLoad(Load):
    """Into a table, it needs a second step."""

    reducers = 2

    def reduce(self, key, values):
        if key == POISON:
            raise ValueError(POISON)
        for value in values:
            yield key, value


class Export(asyncmr.Job):
    output_format = "jsonl"

    def map(self, key, value):
        yield None, [key, value]


class JobsOnResource(Workload):
    """A mixin: list it before `Tables`, `Topics` or `Indexes`."""

    _cancelled = None  # The id of the last job that it has tried to cancel.

    async def use_jobs(self, load, export):
        """Run one job. `load(pairs)` writes the resource, and `export()` returns its pairs."""
        raise NotImplementedError

    async def run(self, client):
        await self._create(client)  # Before a job can make it with the default settings.
        await asyncio.gather(super().run(client), self._repeat_jobs())

    async def verify(self, client):
        for job in await client.jobs():  # A submission that seemed to fail may still be running.
            with suppress(JobFailed):
                await client.job(job.id).wait()
        await super().verify(client)

    async def _repeat_jobs(self):
        async with self.world.cluster.client() as client:
            while self.world.is_stormy:
                started = self.clock.now
                try:
                    with self.may_fail(f"a job on {self.url}"):
                        await self.use_jobs(
                            partial(self._load, client), partial(self._export, client)
                        )
                        self.world.done["jobs on resources"] += 1
                except JobFailed as failed:
                    status = failed.status
                    was_cancelled = (status.id, status.state) == (self._cancelled, "cancelled")
                    if not was_cancelled and POISON not in str(failed):
                        self.check_failure(failed, started)
                await self.pause(1)

    async def _load(self, client, pairs, **options):
        home, job = self._new_home(), self.random.choice([Load, ShuffledLoad])
        if job is ShuffledLoad and self.random.random() < 0.3:
            pairs = [*pairs, (POISON, None)]
        await client.write(f"{home}/in", "\n".join(map(json.dumps, pairs)))
        await self._run_job(client, job, home, input=f"{home}/in", output=self.url, **options)

    async def _export(self, client):
        home = self._new_home()
        await self._run_job(client, Export, home, input=self.url, output=f"{home}/out")
        return list(map(json.loads, (await client.read(f"{home}/out")).splitlines()))

    def _new_home(self):
        return f"{self.folder}/{self.random.getrandbits(32)}"

    async def _run_job(self, client, job, home, **request):
        self.world.job_files[file := f"{home}/job.py"] = job
        await client.write(file, "# The simulation has the job.")
        status = await client._call("POST", "/v1/jobs", JobStatus, JobRequest(job=file, **request))
        self.note("submitted", status.id, job.__name__, request)
        if self.random.random() < 0.3:
            await self.pause(0.5)  # About as long as the job takes, so that some meet its commit.
            self._cancelled = status.id
            with suppress(errors.Conflict):
                await client.job(status.id).cancel()
        await client.job(status.id).wait()


class TableJobs(JobsOnResource, Tables):
    DROP_CHANCE = 0  # A job would make the table again, and it could then not be restored.
    _may_be_replaced = False

    async def use_jobs(self, load, export):
        if self.random.random() < 0.3:
            await self._rows.export(export)
        else:
            overwrite = self.random.random() < 0.2
            self._may_be_replaced |= overwrite
            await self._rows.load(load, overwrite)

    async def _operate(self, operation, table):
        try:
            await super()._operate(operation, table)
        except errors.Conflict as error:
            assert self._may_be_replaced and "replaced during the scan" in str(error)


class TopicJobs(JobsOnResource, Topics):
    RETENTION_SIZES = (None,)  # So that a record which is missing is lost.

    async def use_jobs(self, load, export):
        if self.random.random() < 0.3:
            await self._records.export(export)
        else:
            await self._records.load(load)


class IndexJobs(JobsOnResource, Indexes):
    async def use_jobs(self, load, export):
        await self._documents.load(load, overwrite=self.random.random() < 0.3)
