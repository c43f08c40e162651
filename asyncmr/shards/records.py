"""Keeps shards in the metadata. Each holds the blocks of its files, its log and its loads."""

import secrets
import time
from itertools import pairwise, product

from msgspec.msgpack import Decoder, encode
from msgspec.structs import replace

from asyncmr.base.errors import NotOwner
from asyncmr.shards.messages import Checkpoint, Delivery, FromOwner, Load, Owner, Shard
from asyncmr.storage.log.messages import Segment
from asyncmr.storage.metadata import block_references
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.tasks import Block

DECODER = Decoder(Shard)
_BACKUP = block_references.LASTING + "backup/"  # Then its time, so that the names sort by age.
_KEPT = "content", "history"


def new_id() -> str:
    return secrets.token_hex(8)


def holder_of(shard: str, purpose: str = "content") -> str:
    """The purposes are "content", "history", and "files" and "log" for blocks being written."""
    return f"{block_references.LASTING}{shard}/{purpose}"


def find(tx: Transaction, shard: str) -> Shard | None:
    record = tx.value("SELECT record FROM shards WHERE id = ?", shard)
    return DECODER.decode(record) if record else None


def of_resource(tx: Transaction, resource: str) -> list[Shard]:
    """In the order of their keys."""
    records = tx.column("SELECT record FROM shards WHERE resource = ?", resource)
    return sorted(map(DECODER.decode, records), key=lambda shard: shard.start)


def load(tx: Transaction) -> None:
    """Report every shard as a change, which fills the coordinator's memory."""
    tx.shards |= dict(tx.rows("SELECT id, record FROM shards"))


def save(tx: Transaction, shard: Shard) -> None:
    tx.shards[shard.id] = record = encode(shard)
    tx.rows("INSERT OR REPLACE INTO shards VALUES (?, ?, ?)", shard.id, shard.resource, record)
    block_references.hold_only(tx, holder_of(shard.id), shard.block_ids())


def delete(tx: Transaction, shard: str) -> None:
    tx.shards[shard] = None
    tx.rows("DELETE FROM shards WHERE id = ?", shard)
    tx.rows("DELETE FROM pieces WHERE shard = ?", shard)
    tx.rows("DELETE FROM receipts WHERE shard = ?", shard)
    for purpose in _KEPT:
        block_references.release(tx, holder_of(shard, purpose))
    _release_drafts(tx, shard)


def _release_drafts(tx: Transaction, shard: str) -> None:
    for purpose in "files", "log":
        block_references.release(tx, holder_of(shard, purpose))


def set_owner(tx: Transaction, shard_id: str, owner: Owner | None) -> None:
    if (shard := find(tx, shard_id)) and (shard.is_active or not owner):
        save(tx, replace(shard, owner=owner, epoch=shard.epoch + 1))
        _release_drafts(tx, shard_id)


def check_owner(shard: Shard | None, call: FromOwner) -> Shard:
    if not (shard and shard.owner and shard.epoch == call.epoch and shard.changes >= call.changes):
        raise NotOwner(f"shard {call.shard} is past its epoch {call.epoch}")
    return shard


def owned(tx: Transaction, call: FromOwner) -> Shard:
    return check_owner(find(tx, call.shard), call)


def is_repeat(shard: Shard, call: FromOwner) -> bool:
    """Whether this change has been made. An owner asks again if it gets no answer."""
    return shard.changes > call.changes


def allocate(tx: Transaction, call: FromOwner, purpose: str, replication: int) -> str:
    """Record a block that the owner is about to write, for its "files" or its "log"."""
    holder = holder_of(owned(tx, call).id, purpose)
    if purpose == "log":
        block_references.release(tx, holder)  # An earlier segment that could not be opened.
    return block_references.allocate(tx, holder, replication)


def open_segment(tx: Transaction, call: FromOwner, segment: Segment) -> Shard:
    if is_repeat(shard := owned(tx, call), call):
        return shard
    if shard.open_segment:
        raise NotOwner(f"the log of shard {shard.id} has an open segment already")
    holder = holder_of(shard.id, "log")
    # A late copy of an earlier `allocate` may have released this segment.
    if segment.id not in block_references.held_by(tx, holder):
        raise NotOwner(f"the new segment of shard {shard.id} has been given up")
    save(tx, shard := replace(shard, log=[*shard.log, segment], changes=shard.changes + 1))
    block_references.release(tx, holder)
    return shard


def seal_own_segment(tx: Transaction, call: FromOwner, segment: str, size: int) -> int:
    return seal_segment(tx, owned(tx, call).id, segment, size)


def seal_segment(tx: Transaction, shard_id: str, segment: str, size: int) -> int:
    """Seal a segment unless it has been sealed, and return its size. An empty one is dropped."""
    if not (shard := find(tx, shard_id)):
        return 0
    if (last := shard.open_segment) and last.id == segment:
        shard.log[-1:] = [replace(last, size=size)] if size else []
        block_references.mark_written(tx, [Block(segment, size)] if size else [])
        save(tx, shard)
    return next((known.size or 0 for known in shard.log if known.id == segment), 0)


def checkpoint(tx: Transaction, call: FromOwner, wanted: Checkpoint) -> Shard:
    if is_repeat(shard := owned(tx, call), call):
        return shard
    known = shard.block_ids()
    blocks = [block for file in wanted.files for block in file.blocks if block.id not in known]
    block_references.mark_written(tx, blocks)
    shard.files, shard.size = wanted.files, wanted.size
    absorb(tx, shard, wanted.segments, wanted.has_loads, wanted.taken)
    if wanted.split_at:
        _split(tx, shard, wanted.split_at)
    return shard


def absorb(tx: Transaction, shard: Shard, segments: list[str], has_loads: bool, taken: int) -> None:
    """Save a shard whose checkpoint or history now has these segments, and perhaps its loads."""
    shard.log = [segment for segment in shard.log if segment.id not in segments]
    shard.deliveries = shard.deliveries_after(taken)
    shard.loads, shard.changes = [] if has_loads else shard.loads, shard.changes + 1
    save(tx, shard)
    block_references.release(tx, holder_of(shard.id, "files"))


def _split(tx: Transaction, shard: Shard, keys: list[bytes]) -> None:
    """Each piece starts from the same files, and its owner drops what is outside its range."""
    if shard.log:
        raise NotOwner(f"shard {shard.id} cannot split, since its log is not empty")
    for start, stop in pairwise([shard.start, *keys, shard.stop]):
        piece = replace(shard, id=new_id(), start=start, stop=stop, owner=None)
        piece.size, piece.loads = shard.size // (len(keys) + 1), loads_for(piece, shard.loads)
        piece.deliveries = [each for each in shard.deliveries if loads_for(piece, [each.load])]
        save(tx, piece)
    delete(tx, shard.id)


def add_loads(tx: Transaction, resource: str, loads: list[Load]) -> None:
    for shard in of_resource(tx, resource):
        if own := loads_for(shard, loads):
            save(tx, replace(shard, loads=shard.loads + own))


def add_deliveries(
    tx: Transaction, resource: str, loads: list[Load], taken: dict[str, int]
) -> None:
    """Also drop the earlier ones that each shard has `taken`."""
    block_references.mark_written(tx, [block for load in loads for block in load.file.blocks])
    for shard in of_resource(tx, resource):
        if own := loads_for(shard, loads):
            if shard.loads:  # They are older, but a new owner would take them in last.
                raise NotOwner(f"shard {shard.id} is still taking in a job's output")
            # With metadata from a backup, the log may have higher numbers than the record.
            first = max(shard.last_delivery + 1, int(time.time() * 1e6))
            added = [Delivery(number, load) for number, load in enumerate(own, first)]
            shard.deliveries = shard.deliveries_after(taken.get(shard.id, 0)) + added
            shard.last_delivery = added[-1].number
            save(tx, shard)


def loads_for(shard: Shard, loads: list[Load]) -> list[Load]:
    return [
        load
        for load in loads
        if load.last >= shard.start and (shard.stop is None or load.first < shard.stop)
    ]


def users_of_block(tx: Transaction, block: str) -> list[str]:
    """The URLs of the resources that need a block, other than those in the trash."""
    holders = (name.split("/") for name in block_references.holders_of(tx, block))
    shards = (find(tx, name[1]) for name in holders if name[-1] in _KEPT)
    return [shard.url for shard in shards if shard and shard.is_active]


def _backup_owner(time: float) -> str:
    return f"{_BACKUP}{time:020.6f}"


def _backup_owners(tx: Transaction, before: float) -> list[str]:
    query = "SELECT DISTINCT owner FROM holds WHERE owner BETWEEN ? AND ? ORDER BY owner"
    return tx.column(query, _BACKUP, _backup_owner(max(0, before)))


def hold_for_backup(tx: Transaction, now: float, others: list[str]) -> None:
    """Keep every shard's blocks and `others`, and the previous backup's, in case this one fails.

    Checkpoints replace blocks all the time, so a backup would otherwise soon refer to none.
    """
    for owner in _backup_owners(tx, now)[:-1]:
        block_references.release(tx, owner)
    block_references.hold(tx, _backup_owner(now), others)
    for shard, purpose in product(tx.column("SELECT id FROM shards"), _KEPT):
        held = block_references.held_by(tx, holder_of(shard, purpose))
        block_references.hold(tx, _backup_owner(now), held)


def abandon_backup(tx: Transaction, time: float) -> None:
    block_references.release(tx, _backup_owner(time))


def expire_backups(tx: Transaction, before: float) -> None:
    for owner in _backup_owners(tx, before):
        block_references.release(tx, owner)
