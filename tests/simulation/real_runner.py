"""Runs the real task code, which blocks, for the jobs in `world.job_files`.

It runs in a thread that takes turns with the simulation: at each request to a worker it stops, and
the simulation makes that request. So only one of them ever runs, and a seed still decides all.
"""

import asyncio
import io
import os
import threading
from contextlib import contextmanager
from queue import SimpleQueue

import aiohttp
from simulation.machinery import search_engine

from asyncmr.base import errors, limits, merging
from asyncmr.coordinator.continuous import file_sources, offset_sources, run
from asyncmr.wire import web
from asyncmr.worker.runner import worker_requests
from asyncmr.worker.runner.code import loading
from asyncmr.worker.runner.continuous import state
from asyncmr.worker.runner.search import index_output
from asyncmr.worker.runner.sorting import fetch
from asyncmr.worker.runner.task import Task

_own = threading.local()


class _Killed(BaseException):
    pass


class _Response(io.BytesIO):
    def __init__(self, status, headers, body):
        super().__init__(body)
        self.status, self.headers = status, headers


@contextmanager
def _request(assignment, method, url, timeout_s, body=None):
    _own.requests.put((method, url, timeout_s, body))
    if isinstance(response := _own.responses.get(), BaseException):
        raise response
    if response.status >= 300:
        raise worker_requests._refusal(response)
    yield response


class _Upload:
    """The real one streams from a thread of its own."""

    def __init__(self, assignment, url):
        self._where, self._pieces = (assignment, "PUT", url), []
        self.send, self.abandon = self._pieces.append, self._pieces.clear

    def finish(self):
        with _request(*self._where, None, b"".join(self._pieces)) as response:
            return response.read()


class _Task(Task):
    def enter(self):
        os.makedirs(self.directory)  # The working directory is the whole simulation's.


def _fetch_in_turn(task):
    placed = (each for source in task.launch.map_outputs for each in fetch._fetch(task, source))
    return [segment for _, segment in sorted(placed)]


async def run_attempt(attempts, assignment, machine, session):
    requests, responses = SimpleQueue(), SimpleQueue()

    def work():
        _own.requests, _own.responses = requests, responses
        requests.put(attempts.run(_Task(assignment), _fetch_in_turn))

    await asyncio.sleep(machine.random.uniform(0, 3 if machine.is_slow else 0.1))
    (thread := threading.Thread(target=work, daemon=True)).start()
    while isinstance(message := requests.get(), tuple):
        try:
            responses.put(await _send(session, assignment.credential, *message))
        except BaseException:
            while isinstance(message, tuple):
                responses.put(_Killed())
                message = requests.get()
            thread.join()
            raise
    thread.join()
    await asyncio.sleep(machine.random.uniform(0, 0.05))
    return message


async def _send(session, credential, method, url, timeout_s, body):
    headers = {"Authorization": f"Bearer {credential}"}
    try:
        async with (
            asyncio.timeout(timeout_s),
            session.request(method, url, headers=headers, data=body) as response,
        ):
            return _Response(response.status, response.headers, await response.read())
    except (*web.NETWORK_ERRORS, aiohttp.ClientError) as error:
        return errors.Unavailable(errors.describe(error))


def install(world, patches):
    """The constants shrink, so that a history has backlogs, snapshots and merged parts."""
    random = world.random
    patches.set(loading, "_find", lambda task: (world.job_files[task.launch.job.request.job], {}))
    patches.set(index_output, "Engine", search_engine.Engine)
    patches.set(worker_requests, "request", _request)
    patches.set(worker_requests, "Upload", _Upload)
    for (owner, name), value in {
        (limits, "INLINE_BYTES"): random.choice([0, 200, 1 << 15]),
        (state, "_MOST_DELTAS"): random.choice([1, 4, 256]),
        (merging, "_LEAST_FILES"): random.choice([3, 8]),
        (run, "_LEAST_PERIOD_S"): random.choice([0.025, 0.5]),
        (offset_sources._OffsetSource, "FIRST_SIZE"): random.choice([1, 1000]),
        (file_sources, "_MOST_FILES"): random.choice([1, 2000]),
    }.items():
        assert hasattr(owner, name), f"{owner.__name__} has no constant {name}"
        patches.set(owner, name, value)
