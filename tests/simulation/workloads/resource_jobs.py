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


class Load(asyncmr.Job):
    input_format = "jsonl"

    def map(self, _, pair):
        yield tuple(pair)


class ShuffledLoad(Load):
    """Into a table, it needs a second step."""

    reducers = 2

    def reduce(self, key, values):
        for value in values:
            yield key, value


class Export(asyncmr.Job):
    output_format = "jsonl"

    def map(self, key, value):
        yield None, [key, value]


class JobsOnResource(Workload):
    """Adds jobs to the workload that follows it among a class's bases."""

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
                    self.check_failure(failed, started)
                await self.pause(1)

    async def _load(self, client, pairs, **options):
        home, job = self._new_home(), self.random.choice([Load, ShuffledLoad])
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
        await client.job(status.id).wait()


class TableJobs(JobsOnResource, Tables):
    DROP_CHANCE = 0  # A job would make the table again, and it could then not be restored.

    async def use_jobs(self, load, export):
        if self.random.random() < 0.3:
            await self._rows.export(export)
        else:
            await self._rows.load(load, overwrite=self.random.random() < 0.2)

    async def _operate(self, operation, table):
        try:
            await super()._operate(operation, table)
        except errors.Conflict as error:
            assert "replaced during the scan" in str(error)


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
