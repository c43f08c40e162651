"""Chunks, seals and deletions that overtake each other on the way to the disk."""

import asyncio
import threading
from contextlib import closing

import pytest

from asyncmr.base import durable
from asyncmr.base.errors import DataLost, Unavailable
from asyncmr.storage.blocks import block_file, block_store
from asyncmr.storage.blocks.block_file import CHUNK_BYTES, DAMAGED, PARTIAL
from asyncmr.storage.data_directory import DataDirectory
from asyncmr.storage.log import entries
from asyncmr.storage.log.messages import Append, Create
from asyncmr.storage.log.segment_store import SegmentStore
from asyncmr.wire.protocol import SmallBlock

BLOCK, OTHER = "a" * 32, "b" * 32
CHUNKS = b"x" * CHUNK_BYTES, b"y" * 10
SIZE = CHUNK_BYTES + 10
ENTRY = entries.entry(BLOCK, 0, b"entry")


@pytest.fixture
def store(tmp_path):
    with closing(DataDirectory(tmp_path, "worker")) as directory:
        directory.bind("cluster")
        store = block_store.BlockStore([directory], lambda report: None)
        store.load()
        yield store


@pytest.fixture
def hold(monkeypatch):
    """Starts some work, and stops its thread before the first call that `is_wanted`."""
    gates = []

    async def hold(work, module, name, is_wanted=lambda *_: True):
        original, arrived, released = getattr(module, name), threading.Event(), threading.Event()
        gates.append(released)

        def held(*arguments):
            if is_wanted(*arguments) and not arrived.is_set():
                arrived.set()
                released.wait(30)
            original(*arguments)

        async def release():
            released.set()
            await task

        monkeypatch.setattr(module, name, held)
        task = asyncio.create_task(work)
        assert await asyncio.to_thread(arrived.wait, 30)
        return release

    yield hold
    for gate in gates:
        gate.set()


async def send(store, index):
    checksum = block_file.checksum(BLOCK, index, CHUNKS[index])
    await store.write(BLOCK, index, CHUNKS[index], checksum, SIZE, SIZE if index else None)


async def abandon(store):
    store.delete([BLOCK + PARTIAL])
    await asyncio.gather(*store._removals.values())


async def write_large(store):
    await send(store, 0)
    await send(store, 1)


async def assert_whole(store, folder):
    assert [(await store.read(BLOCK, index))[0] for index in (0, 1)] == list(CHUNKS)
    assert [path.name for path in folder.glob("blocks/*/*")] == [BLOCK]


async def test_a_repeated_chunk_that_lands_after_the_rename_leaves_no_draft(store, hold, tmp_path):
    await send(store, 0)
    repeat = await hold(send(store, 0), block_store, "_write_at")
    seal = await hold(send(store, 1), durable, "sync", lambda path: path.is_dir())
    await repeat()
    await seal()

    await assert_whole(store, tmp_path)


async def test_a_seal_that_has_begun_is_not_abandoned(store, hold, tmp_path):
    await send(store, 0)
    seal = await hold(send(store, 1), block_store, "_write_at", lambda _, at, __: at == SIZE)
    await abandon(store)
    await seal()

    await assert_whole(store, tmp_path)


async def test_an_abandoned_write_is_never_sealed(store, hold, tmp_path):
    await send(store, 0)
    last = await hold(send(store, 1), block_store, "_write_at")
    await abandon(store)

    with pytest.raises(Unavailable, match="abandoned"):
        await last()
    assert not store.replicas
    assert list(tmp_path.glob("blocks/*/*")) == []


async def test_a_straggler_of_an_abandoned_write_leaves_the_next_alone(store, hold, tmp_path):
    straggler = await hold(send(store, 0), block_store, "_write_at")
    await abandon(store)
    await send(store, 0)
    await straggler()
    await send(store, 1)

    await assert_whole(store, tmp_path)


async def test_a_damaged_replica_is_set_aside_before_it_is_deleted_or_replaced(
    store, hold, tmp_path
):
    async def find_damage():
        with pytest.raises(DataLost):
            await store.read(BLOCK, 0)

    await write_large(store)
    store.disks[0].path(BLOCK).write_bytes(b"")
    set_aside = await hold(find_damage(), block_store, "_set_aside")
    store.delete([BLOCK + DAMAGED])
    replacing = asyncio.create_task(write_large(store))
    overtook, _ = await asyncio.wait([replacing], timeout=0.2)
    await set_aside()
    await replacing

    assert not overtook
    await assert_whole(store, tmp_path)


def small(block):
    return SmallBlock(block, b"x", block_file.checksum(block, 0, b"x"))


async def write_small(store):
    await store.write_small([small(BLOCK), small(OTHER)])


async def write_one_chunk(store):
    checksum = block_file.checksum(BLOCK, 0, CHUNKS[0])
    await store.write(BLOCK, 0, CHUNKS[0], checksum, CHUNK_BYTES, CHUNK_BYTES)


async def seal_a_segment(store):
    (segments := SegmentStore(store)).load()
    await segments._settle(BLOCK, len(ENTRY))


@pytest.mark.parametrize("write", [write_small, write_one_chunk, seal_a_segment])
async def test_a_write_waits_for_a_removal_that_began_while_it_waited_for_another(
    store, hold, write
):
    async def delete_others():
        store.delete([BLOCK + PARTIAL, OTHER])

    async def delete_the_replica():
        store.delete([BLOCK])
        await end_first()

    (segments := SegmentStore(store)).load()
    await segments.answer(Create(BLOCK))
    await segments.answer(Append(BLOCK, 0, ENTRY))
    await write_small(store)
    end_first = await hold(delete_others(), block_store, "_remove")
    writing = asyncio.create_task(write(store))
    await asyncio.wait([writing], timeout=0.1)
    end_second = await hold(delete_the_replica(), block_store, "_remove")
    await asyncio.wait([writing], timeout=0.3)
    await end_second()
    await writing
    await store.until_removed([BLOCK])

    assert BLOCK in store.replicas and store.disks[0].path(BLOCK).exists()
