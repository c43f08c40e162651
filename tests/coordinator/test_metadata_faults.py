"""The metadata is slow, full or failing, or the clock is set back.

The coordinator runs in this process, so that a test can hold its database at a chosen moment.
"""

import asyncio
import threading
import time
from contextlib import contextmanager

import apsw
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
        yield database.write(lambda tx: released.wait())
    finally:
        released.set()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def disk_is_full(*_):
    raise apsw.FullError("database or disk is full")


async def test_a_read_that_a_replacement_overtakes_gets_the_new_file(client, monkeypatch):
    has_found, is_replaced = threading.Event(), threading.Event()

    def find_and_be_overtaken(tx, path, find=namespace.files_at):
        files = find(tx, path)
        has_found.set()
        is_replaced.wait()
        return files

    monkeypatch.setattr(namespace, "files_at", find_and_be_overtaken)
    reading = asyncio.create_task(client.read("/in"))
    await until(has_found.is_set)
    await client.delete("/in", skip_trash=True)
    await client.write("/in", "b")
    is_replaced.set()

    assert await reading == b"b"


async def test_reads_do_not_wait_for_a_write(coordinator, client):
    with held(coordinator.database):
        assert await client.read("/in") == b"a"
        assert [entry.name for entry in await client.ls("/")] == ["in"]
        assert (await client.fsck()).healthy

    await until(lambda: not coordinator.blocks.map.pins)


async def test_a_large_tree_is_gone_at_once_and_cleared_in_slices(coordinator, client, monkeypatch):
    def destroy(tx):
        trash.delete(tx, "/tree", skip_trash=True)
        return namespace.find(tx, "/tree"), len(tx.buried)

    monkeypatch.setattr(namespace, "_CLEARED_AT_ONCE", 10)
    await asyncio.gather(*(client.write(f"/tree/{n % 3}/{n}", "a") for n in range(20)))

    found, buried = await coordinator.database.write(destroy)

    assert found is None and buried < 10
    await until(lambda: len(coordinator.blocks.map.blocks) == 1)
    assert await coordinator.database.read(lambda tx: tx.value("SELECT count() FROM inodes")) == 3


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


async def test_a_write_succeeds_beside_one_that_finds_the_disk_full(coordinator):
    database = coordinator.database
    large, small = database.write(disk_is_full), database.write(namespace.make_directories, "/d")

    assert (await small).is_directory
    with pytest.raises(asyncmr.NoSpace):
        await large


async def test_a_clock_that_is_set_back_changes_no_order(client, monkeypatch):
    await client.write("/in", "newer", overwrite=True)
    before, real = clock.now(), time.time
    monkeypatch.setattr(time, "time", lambda: real() - 3600)
    await client.delete("/in")
    await client.restore("/in")

    assert await client.read("/in") == b"newer"
    assert clock.now() > before
