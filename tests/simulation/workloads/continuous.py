"""A continuous job follows events as they arrive, and is cancelled and resumed now and then."""

import asyncio
import json
from collections import Counter
from contextlib import suppress
from itertools import count

from simulation.workloads.base import Workload

import asyncmr
from asyncmr.base import errors
from asyncmr.wire.api import JobRequest, JobStatus
from support.continuous import Amounts, time_of

WINDOW_S = 4


class Counts(Amounts):
    reduce = asyncmr.aggregate.count


class Numbered(Amounts):
    def reduce(self, key, amounts):
        for _ in amounts:
            self.context.state["seen"] = seen = self.context.state.get("seen", 0) + 1
            yield (key, seen), 1


class Lengths(Amounts):
    def reduce(self, key, amounts):
        yield key, len(list(amounts))


def numbered(events):
    totals = Counter(key for key, _, _ in events)
    return {(key, seen + 1): 1 for key in totals for seen in range(totals[key])}


def windowed(events):
    return Counter((key, time - time % WINDOW_S) for key, time, _ in events)


WINDOWS = {"time": time_of, "window": WINDOW_S, "idle": None}
# Each job, its keywords, and what an ordinary job would make of the same events.
KINDS = [
    (Counts, {}, lambda events: Counter(key for key, _, _ in events)),
    (Numbered, {"stateful": True}, numbered),
    (Counts, WINDOWS, windowed),
    (Lengths, WINDOWS, windowed),
]


class Continuous(Workload):
    def __init__(self, world, folder):
        super().__init__(world, folder)
        random, self._name = self.random, folder.lstrip("/")
        job, self._keywords, self._expected = random.choice(KINDS)
        self._input = random.choice([f"topic://{self._name}-in"] * 2 + [f"{folder}/in"])
        self._output = random.choice(
            [f"table://{self._name}", f"topic://{self._name}", f"{folder}/out"]
        )
        self._file = f"{folder}/code/job.py"
        world.job_files[self._file] = asyncmr.Continuous(
            job, name=self._name, reducers=random.randint(1, 3), **self._keywords
        )
        self._times = count()

    async def run(self, client):
        for prepare in self._write_code, self._make_input, self._make_output:
            while not await self._attempt("preparing", prepare, client):
                await self.pause(0.5)
        await asyncio.gather(
            self._repeat(self._send, self.random.choice([0.1, 0.5])),
            self._repeat(self._resubmit, 6),
            self._repeat(self._check_visible, 1),
        )

    async def _attempt(self, what, operation, client):
        with self.may_fail(f"{what} {self._name}"):
            with suppress(errors.AlreadyExists):  # An earlier try failed, but took effect.
                await operation(client)
            return True

    async def _repeat(self, operation, pause_s):
        async with self.world.cluster.client() as client:
            while self.world.is_stormy:
                await self._attempt("using", operation, client)
                await self.pause(pause_s)

    async def _write_code(self, client):
        await client.write(self._file, "# The simulation has the job.")

    async def _make_input(self, client):
        if self._input.startswith("/"):
            await client.mkdir(self._input)
        else:
            await client.create_topic(f"{self._name}-in", partitions=self.random.randint(1, 2))

    async def _make_output(self, client):
        if self._output.startswith("table"):
            await client.create_table(self._name, region_size=self.random.choice([300, 1 << 20]))
        elif self._output.startswith("topic"):
            await client.create_topic(self._name, partitions=self.random.randint(1, 2))

    async def _send(self, client):
        events = [
            [self.random.randrange(6), next(self._times), 1]
            for _ in range(self.random.randint(1, 5))
        ]
        if self._input.startswith("/"):
            name = f"{self._input}/{self.random.getrandbits(32)}"
            await client.write(name, "\n".join(map(json.dumps, events)))
        else:
            await client.topic(f"{self._name}-in").append(events)

    async def _resubmit(self, client, **options):
        with suppress(errors.NotFound):
            ended = await client.job((await client.checkpoint(self._name)).job).cancel()
            assert ended.state == "cancelled", f"the continuous job failed: {ended.error}"
        files = {"input_format": "jsonl"} if self._input.startswith("/") else {}
        files |= {"output_format": "jsonl"} if self._output.startswith("/") else {}
        request = JobRequest(
            job=self._file, input=self._input, output=self._output, **files, **options
        )
        with suppress(errors.Conflict):  # A submission that seemed to fail has come first.
            return await client._call("POST", "/v1/jobs", JobStatus, request)

    async def _check_visible(self, client):
        """Without windows, the output has all that the checkpoint has."""
        with suppress(errors.NotFound, errors.Conflict):  # A directory grew during a retried read.
            committed = sum((await client.checkpoint(self._name)).offsets.values())
            if "window" not in self._keywords and not self._input.startswith("/"):
                found = sum(dict(await self._read_output(client)).values())
                assert found >= committed, f"{self._output} lacks what has been committed"

    async def _read_output(self, client):
        if self._output.startswith("table"):
            return [(key, row["value"]) async for key, row in client.table(self._name).scan()]
        if self._output.startswith("topic"):
            return [(record.key, record.value) async for record in client.topic(self._name).read()]
        rows = map(json.loads, (await client.read(self._output)).splitlines())
        return [
            (tuple(k) if isinstance(k := row["key"], list) else k, row["value"]) for row in rows
        ]

    async def _read_input(self, client):
        if not self._input.startswith("/"):
            return [record.value async for record in client.topic(f"{self._name}-in").read()]
        texts = [await client.read(path) for path in await client.glob(f"{self._input}/*")]
        return [json.loads(line) for text in texts for line in text.splitlines()]

    async def verify(self, client):
        for job in await client.jobs():
            if job.output == self._output and not job.has_ended:
                await client.job(job.id).cancel()
        last = await self._resubmit(client, follow=False, flush="window" in self._keywords)
        status = await client.job(last.id).wait()
        # An append that seemed to fail may have arrived after later ones.
        rejects = (await client.read(status.rejects)).splitlines() if status.rejects else []
        late = [json.loads(json.loads(line)["record"]) for line in rejects]
        events = [event for event in await self._read_input(client) if event not in late]
        found = await self._read_output(client)
        assert dict(found) == self._expected(events), f"{self._output} has a wrong result"
        is_once = len(found) == len(set(found))
        assert is_once, f"{self._output} has a result twice"
        self.world.done["batches"] += (await client.checkpoint(self._name)).batches
