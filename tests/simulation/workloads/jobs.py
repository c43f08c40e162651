"""Runs the job that `simulation.runner` describes, and checks its answer."""

import json
from contextlib import suppress

from simulation.runner import sums_by_remainder
from simulation.workloads.base import Workload

from asyncmr.base import errors
from asyncmr.wire.api import JobFailed


class Jobs(Workload):
    NAMES = ("random", "random", "steady")
    MOST_BYTES = 4000  # Of input. Each 1,024 make one map.

    def __init__(self, world, folder):
        super().__init__(world, folder)
        self._submitted = []  # Each job's id, input, number of reducers and time of submission.

    async def run(self, client):
        number = 0
        while self.world.is_stormy:
            number += 1
            with self.may_fail("a job's request"):
                await self._run_job(client, f"{self.folder}/{number}")
            await self.pause(0.5)

    async def verify(self, client):
        for job in self._submitted:
            await self._check(client, *job)
        outputs = [job.output for job in await client.jobs() if job.output.startswith(self.folder)]
        assert len(outputs) == len(set(outputs)), "a job was submitted twice"

    async def _run_job(self, client, home):
        random = self.random
        data = random.randbytes(random.randint(1100, self.MOST_BYTES))
        reducers = random.randint(1, 4)
        await client.write(f"{home}/in", data, block_size=1024, replication=random.randint(2, 3))
        submitted = self.clock.now
        job = await client.submit(
            "wordcount",
            f"{home}/in",
            f"{home}/out",
            name=random.choice(self.NAMES),
            reducers=reducers,
            split_size=1024,
            speculative=random.random() < 0.5,
            replication=2,
        )
        self._submitted.append((job.id, data, reducers, submitted))
        if random.random() < 0.4:  # The job holds on to the blocks.
            await client.delete(f"{home}/in", skip_trash=True)
        if random.random() < 0.05:
            await self.pause(2)
            self._submitted.pop()
            with suppress(errors.Conflict):
                await job.cancel()
            return
        await self._check(client, *self._submitted[-1])

    async def _check(self, client, job_id, data, reducers, submitted):
        try:
            status = await client.job(job_id).wait()
        except JobFailed as failed:
            self.check_failure(failed, submitted)
            self._submitted = [job for job in self._submitted if job[0] != job_id]
            return
        parts = list(map(json.loads, (await client.read(status.output)).splitlines()))
        sums, draws = [part["sum"] for part in parts], parts[0]["draws"]
        assert sums == sums_by_remainder(data, reducers), f"job {job_id} gave a wrong answer"
        is_agreed = all(part["draws"] == draws for part in parts)
        assert is_agreed, f"a reducer of job {job_id} read a replaced map output"
        is_counted = status.counters["own"] == {"draws": sum(draws), "parts": reducers}
        assert is_counted, f"the counters are not those of the output of job {job_id}"
        self.world.done["jobs"] += 1


class ShortJobs(Jobs):
    """Jobs with maps so many and so short that workers are sent them in advance."""

    NAMES = ("short random", "short steady")
    MOST_BYTES = 80_000
