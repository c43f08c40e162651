"""Stands in for a worker's runner processes, which block and so cannot share a thread.

It takes the real assignments, uses the worker's real routes, and runs only one job. A map adds up
its input's bytes by their remainder, and draws a number. Reducer N writes the sum for remainder N,
and every map's draw. In a job whose name has "random", a map draws anew each time that it runs.
If the name has "short", tasks take milliseconds. The tasks of any other job go to
`real_runner`.
"""

import asyncio
import json
from collections import Counter
from functools import partial
from pathlib import Path

import aiohttp
import msgspec
from simulation import real_runner

from asyncmr.base import errors
from asyncmr.storage.blocks import block_file
from asyncmr.wire import tasks, web
from asyncmr.wire.options import Settings
from asyncmr.wire.protocol import Assignment, FromRunner, Located, ShuffleRequest
from asyncmr.wire.tasks import TaskFailure, TaskResult
from asyncmr.worker import shuffle
from asyncmr.worker.runner.attempts import Attempts

MOST_USER_FAILURES = 2  # Of one task, so that its job can still succeed.


def sums_by_remainder(data, count):
    amounts = Counter(data).items()
    return [sum(byte * n for byte, n in amounts if byte % count == rest) for rest in range(count)]


def _sent(message, kind):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(message), type=kind)


class RunnerPool:
    def __init__(self, *_):
        self._machine = asyncio.get_running_loop().machine
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout())
        self._resident = {}  # Idle runners, by their job and their reducer.

    async def take(self, job, is_resident, reducer, setup):
        runner = self._resident.pop((job, reducer), None)
        runner = runner or Runner(job, self._machine, self._session)
        runner.is_resident, runner.reducer = is_resident, reducer
        return runner

    async def keep_spare(self):
        pass

    def give_back(self, runner):
        if runner.is_resident:
            self._resident[runner.job, runner.reducer] = runner

    def end_job(self, job):
        pass

    async def close(self):
        await self._session.close()


class Runner:
    def __init__(self, job, machine, session):
        self.job = job
        self.pid, self.exit_code = asyncio.Future(), asyncio.Future()
        self._machine, self._session = machine, session
        self._messages = asyncio.Queue()
        self._task = None
        self._attempts = Attempts()

    def assign(self, assignment):
        given = _sent(assignment, Assignment), self._machine, self._session
        if assignment.launch.job.request.job in self._machine.world.job_files:
            work = partial(real_runner.run_attempt, self._attempts, *given)
        else:
            work = partial(Attempt(*given).run, self._messages.put_nowait)
        self._task = self._machine.process.start(self._run(work))

    async def receive(self):
        return await self._messages.get()

    def kill(self, code=-9):
        if self._task:
            self._task.cancel()
        if not self.exit_code.done():
            self.exit_code.set_result(code)
            self._messages.put_nowait(None)

    async def _run(self, work):
        if outcome := await work():
            self._messages.put_nowait(_sent(outcome, FromRunner))
        else:
            self.kill(code=1)


class Attempt:
    def __init__(self, assignment, machine, session):
        self.launch, self.machine, self.process = assignment.launch, machine, machine.process
        self.task = tasks.parse_attempt_id(self.launch.attempt)
        self._assignment, self._session = assignment, session
        self._world, self._random = machine.world, machine.random
        self._own_routes = f"{assignment.worker_url}/internal/attempts/{self.launch.attempt}"

    async def run(self, report):
        """Returns the outcome, or None if the runner is to crash."""
        world, launch = self._world, self.launch
        await asyncio.sleep(self._random.uniform(0, 0.01))
        if isinstance(launch.work, tasks.PlanWork):
            step = tasks.StepPlan(Settings.of(launch.job.request), True, "anywhere")
            return TaskResult(plan=tasks.Plan([step], {}))
        world.tell("attempt_started", self)
        outcome = None
        try:
            outcome = await self._work(report)
        except errors.Error as error:
            outcome = TaskFailure("machine", error.code, str(error))
        finally:
            world.tell("attempt_ended", self, outcome)
        return outcome

    async def _work(self, report):
        random, failures = self._random, self._world.user_failures
        await self._compute()
        report(tasks.Progress(0.5))
        if failures[self.task] < MOST_USER_FAILURES and random.random() < 0.05:
            failures[self.task] += 1
            return random.choice([None, TaskFailure("user", "task_error", "it raised")])
        self._scratch = Path(self._assignment.job_directory, self.launch.attempt)
        self._scratch.mkdir(parents=True)
        return await (
            self._map() if isinstance(self.launch.work, tasks.MapWork) else self._reduce()
        )

    async def _compute(self):
        is_slow = self.machine.is_slow or self._random.random() < 0.03
        usual_s, slow_s = (0.004, 0.5) if "short" in self.launch.settings.name else (0.8, 5)
        await asyncio.sleep(self._random.uniform(0, slow_s if is_slow else usual_s))

    async def _call(self, method, url, timeout_s=None, **options):
        headers = {"Authorization": f"Bearer {self._assignment.credential}"}
        try:
            async with (
                asyncio.timeout(timeout_s),
                self._session.request(method, url, headers=headers, **options) as response,
            ):
                await web.raise_for_error(response)
                return await response.read()
        except (*web.NETWORK_ERRORS, errors.NotFound) as error:
            raise errors.Unavailable(errors.describe(error)) from None

    async def _map(self):
        launch = self.launch
        data = b"".join([await self._read(piece) for piece in launch.work.slices])
        draw = self._random.getrandbits(32) if "random" in launch.settings.name else launch.index
        frames = [json.dumps([part, draw]) for part in sums_by_remainder(data, launch.partitions)]
        path = Path(self._assignment.job_directory, launch.attempt + shuffle.SUFFIX)
        digest = shuffle.write_output(path, [[(1, frame.encode())] for frame in frames])
        return TaskResult(counters={"own": {"draws": draw}}, digest=digest)

    async def _read(self, piece):
        data, chunk_bytes = b"", block_file.CHUNK_BYTES
        while (at := piece.start + len(data)) < piece.end:
            known = self.launch.blocks[piece.path]
            located = next(each for each in known if at < each.offset + each.block.size)
            index, skipped = divmod(at - located.offset, chunk_bytes)
            try:
                chunk = await self._read_chunk(located, index)
            except errors.DataLost:  # The replicas may have moved.
                query = {"path": piece.path, "offset": at}
                found = await self._call("GET", f"{self._own_routes}/blocks", params=query)
                chunk = await self._read_chunk(web.parse(found, list[Located])[0], index)
            data += chunk[skipped:]
        return data[: piece.size]

    async def _read_chunk(self, located, index):
        for peer in sorted(located.peers, key=lambda peer: peer.name != self.machine.name):
            url = f"{peer.url}/internal/blocks/{located.block.id}/{index}"
            try:
                return await self._call("GET", url, self._assignment.stall_s)
            except errors.Error:
                continue
        raise errors.DataLost(f"no good replica of block {located.block.id}")

    async def _reduce(self):
        records = {}
        for source in self.launch.map_outputs:
            try:
                records |= await self._fetch(source)
            except errors.Unavailable as error:
                return TaskFailure("machine", "fetch_failed", str(error), [], source.peer.name)
            if lost := [name for place, name in source.attempts if place not in records]:
                return TaskFailure("machine", "fetch_failed", f"{lost[0]} is lost", lost)
        await self._compute()  # Meanwhile, a map that it has read may run again.
        sums, draws = zip(*(records[place] for place in sorted(records)), strict=True)
        text = json.dumps({"sum": sum(sums), "draws": draws}).encode() + b"\n"
        stored = await self._call("PUT", f"{self._own_routes}/output", data=text)
        blocks = web.parse(stored, list[tasks.Block])
        part = tasks.Written(f"part-{self.launch.index:05}", len(text), blocks)
        # The scheduler has no use for a reducer's digest, so it tells an invariant what was read.
        return TaskResult(counters={"own": {"parts": 1}}, files=[part], digest=sum(draws))

    async def _fetch(self, source):
        """The records of one worker's maps, by their places. Those that are lost are left out."""
        wanted = ShuffleRequest(self.launch.index, [name for _, name in source.attempts])
        url, request = f"{source.peer.url}/internal/shuffle", msgspec.json.encode(wanted)
        body = await self._call("POST", url, self._assignment.stall_s, data=request)
        spool, at, records = self._scratch / source.peer.name, 0, {}
        spool.write_bytes(body)
        for place, _ in source.attempts:
            size, at = shuffle.SIZE.unpack_from(body, at)[1], at + shuffle.SIZE.size
            try:
                [frame] = shuffle.read_partition(shuffle.Segment(spool, at, size))
                records[place] = json.loads(frame)
            except shuffle.DamagedRun:
                pass
            at += size
        return records
