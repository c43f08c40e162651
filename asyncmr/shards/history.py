"""Keeps in the metadata the history of a shard whose records are numbered, such as a partition.

A history may have many thousands of pieces, so each is a row and not a part of the shard's record.
"""

import time

from msgspec.msgpack import Decoder, encode

from asyncmr.base import limits
from asyncmr.shards import records
from asyncmr.shards.messages import ChangeHistory, FromOwner, History, Piece, Shard
from asyncmr.storage.metadata import block_references
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.tasks import Block

_PIECE = Decoder(Piece)


def pieces(tx: Transaction, shard: str) -> list[Piece]:
    query = "SELECT record FROM pieces WHERE shard = ? ORDER BY first"
    return list(map(_PIECE.decode, tx.column(query, shard)))


def read(tx: Transaction, call: FromOwner) -> History:
    shard = records.owned(tx, call).id
    receipts = tx.column("SELECT packed FROM receipts WHERE shard = ? ORDER BY id", shard)
    return History(pieces(tx, shard), receipts)


def _blocks(found: list[Piece]) -> list[Block]:
    return [block for piece in found for file in piece.files for block in file.blocks]


def change(tx: Transaction, call: FromOwner, wanted: ChangeHistory) -> Shard:
    if records.is_repeat(shard := records.owned(tx, call), call):
        return shard
    holder, added = records.holder_of(shard.id, "history"), wanted.added
    query = "DELETE FROM pieces WHERE shard = ? AND first = ? RETURNING record"
    removed = [_PIECE.decode(tx.value(query, shard.id, first)) for first in wanted.removed]
    rows = [(shard.id, piece.first, encode(piece)) for piece in added]
    tx.for_each("INSERT INTO pieces VALUES (?, ?, ?)", rows)
    known = shard.block_ids()
    block_references.mark_written(tx, [block for block in _blocks(added) if block.id not in known])
    block_references.hold(tx, holder, [block.id for block in _blocks(added)])
    block_references.release_some(tx, holder, [block.id for block in _blocks(removed)])
    if wanted.receipts:
        query = "INSERT INTO receipts (shard, at, packed) VALUES (?, ?, ?)"
        tx.rows(query, shard.id, time.time(), wanted.receipts)

    shard.size += sum(piece.size for piece in added) - sum(piece.size for piece in removed)
    shard.history_end = max([shard.history_end, *(piece.end for piece in added)])
    records.absorb(tx, shard, wanted.segments, wanted.has_loads, wanted.taken)
    return shard


def expire_receipts(tx: Transaction, now: float) -> None:
    tx.rows("DELETE FROM receipts WHERE at < ?", now - limits.RETRY_WINDOW_S)
