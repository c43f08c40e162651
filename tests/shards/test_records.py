"""An owner's changes that reach the metadata twice, or late."""

from contextlib import closing

import pytest

from asyncmr.base.errors import NotOwner
from asyncmr.shards import records
from asyncmr.shards.messages import Checkpoint, Describe, FromOwner, Owner, Shard
from asyncmr.storage.log.messages import Segment
from asyncmr.storage.metadata.database import Database
from asyncmr.wire.tasks import File


def call_after(changes):
    return FromOwner("s", 0, changes, Describe())


@pytest.fixture
async def write(tmp_path):
    owner = Owner("worker", "identity", "url")
    shard = Shard(id="s", kind="table", resource="r", name="t", settings=b"", owner=owner)
    with closing(Database(tmp_path / "metadata.sqlite", on_commit=lambda tx: None)) as database:
        await database.write(records.save, shard)
        yield database.write


async def new_segment(write):
    return Segment(await write(records.allocate, call_after(0), "log", 1), ["worker"], 1)


async def test_a_segment_that_a_job_has_sealed_empty_is_not_opened_again(write):
    segment = await new_segment(write)
    await write(records.open_segment, call_after(0), segment)
    await write(records.seal_segment, "s", segment.id, 0)

    shard = await write(records.open_segment, call_after(0), segment)

    assert (shard.log, shard.changes) == ([], 1)


async def test_a_late_copy_of_a_checkpoint_does_not_undo_the_next(write):
    older, newer = (Checkpoint([File(name, 0)], 0, []) for name in ("older", "newer"))
    await write(records.checkpoint, call_after(0), older)
    await write(records.checkpoint, call_after(1), newer)

    assert (await write(records.checkpoint, call_after(0), older)).files == newer.files


async def test_an_owner_starts_anew_if_a_late_allocation_has_replaced_its_segment(write):
    segment = await new_segment(write)
    await new_segment(write)

    with pytest.raises(NotOwner, match="given up"):
        await write(records.open_segment, call_after(0), segment)
