"""The metadata is slow, full or failing, or the clock is set back.

The coordinator runs in this process, so that a test can hold its database at a chosen moment.
"""

import asyncio
import sqlite3
import threading
import time
from contextlib import contextmanager

import pytest
from aiohttp import web

import asyncmr
from asyncmr.base import clock
from asyncmr.coordinator.config import CoordinatorConfig
from asyncmr.coordinator.jobs import job_store, submission
from asyncmr.engines import local_cluster
from asyncmr.storage.metadata import namespace, trash


@pytest.fixture
async def coordinator(tmp_path):
    config = CoordinatorConfig("token", tmp_path / "coordinator", ("127.0.0.1", 0))
    async with local_cluster.running(config, tmp_path, workers=1, slots=1) as running:
        yield running


@pytest.fixture
async def client(coordinator):
    async with asyncmr.AsyncClient(coordinator.url, "token") as connected:
        await connected.write("/in", "a")
        yield connected


@contextmanager
def held(database):
    released = threading.Event()
    try:
        yield database.run(lambda tx: released.wait())
    finally:
        released.set()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def disk_is_full(*_):
    error = sqlite3.OperationalError("database or disk is full")
    error.sqlite_errorcode = sqlite3.SQLITE_FULL
    raise error


async def test_a_read_that_races_a_deletion_gets_the_file(coordinator, client, monkeypatch):
    def find_and_be_overtaken(tx, path, find=namespace.files_at):
        files = find(tx, path)
        trash.delete(tx, path, skip_trash=True)
        return files

    monkeypatch.setattr(namespace, "files_at", find_and_be_overtaken)

    assert await client.read("/in") == b"a"
    await until(lambda: not coordinator.blocks.map.pins)


async def test_workers_hear_from_a_coordinator_whose_metadata_is_slow(coordinator, monkeypatch):
    sent, send = [], web.WebSocketResponse.send_bytes
    monkeypatch.setattr(
        web.WebSocketResponse, "send_bytes", lambda *a: sent.append(a[1]) or send(*a)
    )
    with held(coordinator.database) as slow:
        coordinator.members.send("worker-1", slow)  # As before each task of a new stage.
        await until(lambda: len(sent) >= 2)

    assert all(b"Pulse" in message for message in sent)


async def test_an_error_of_the_database_during_planning_fails_the_job(client, monkeypatch):
    monkeypatch.setattr(submission, "complete_plan", lambda tx, *_: tx.rows("SELECT nothing_here"))

    with pytest.raises(asyncmr.JobFailed, match="cannot use its metadata"):
        await client.run("wordcount", "/in")


async def test_a_job_whose_end_cannot_be_stored_says_so_and_ends_later(coordinator, client):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job_store, "end", disk_is_full)
        job = await client.submit("wordcount", "/in", "/out")
        await until(lambda: not coordinator.jobs.scheduler.jobs)
        [status] = await client.jobs()

    assert status.state == "running"
    assert "the coordinator's disk is full" in status.waiting_for
    await job.wait()
    assert await client.read("/out") == b"a\t1\n"


async def test_a_cancel_that_cannot_be_stored_is_an_error(client, monkeypatch):
    monkeypatch.setattr(job_store, "end", disk_is_full)
    job = await client.execute(["sleep", "600"])

    with pytest.raises(asyncmr.Unavailable, match=r"cannot be stored.*the job goes on"):
        await job.cancel()


async def test_a_read_succeeds_beside_a_write_that_finds_the_disk_full(coordinator):
    database = coordinator.database
    with held(database):
        write, read = database.run(disk_is_full), database.run(namespace.get, "/")

    assert (await read).is_directory
    with pytest.raises(asyncmr.NoSpace):
        await write


async def test_a_clock_that_is_set_back_changes_no_order(client, monkeypatch):
    await client.write("/in", "newer", overwrite=True)
    before, real = clock.now(), time.time
    monkeypatch.setattr(time, "time", lambda: real() - 3600)
    await client.delete("/in")
    await client.restore("/in")

    assert await client.read("/in") == b"newer"
    assert clock.now() > before
