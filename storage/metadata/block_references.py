"""Tracks which blocks are still needed.

A block lives while a file contains it, or while an owner (a job, an upload or a shard) holds it.
After that it is buried: it gets a tombstone, its replicas are deleted, and it is never used again.
"""

import secrets
from collections.abc import Iterable
from typing import Any

from msgspec import json

from asyncmr.base.errors import Conflict
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.tasks import Block

LASTING = "lasting/"  # Starts the name of an owner whose holds are released only by itself.


def allocate(tx: Transaction, owner: str, replication: int) -> str:
    return allocate_many(tx, owner, replication, 1)[0]


def allocate_many(tx: Transaction, owner: str, replication: int, count: int) -> list[str]:
    """Record new blocks before they are written, so that abandoned ones can be deleted."""
    blocks = [secrets.token_hex(16) for _ in range(count)]
    rows = [(block, None, replication) for block in blocks]
    tx.for_each("INSERT INTO blocks VALUES (?, ?, ?)", rows)
    tx.blocks += rows
    hold(tx, owner, blocks)
    return blocks


def mark_written(tx: Transaction, blocks: Iterable[Block], replication: int | None = None) -> None:
    query = (
        "UPDATE blocks SET size = ?, replication = coalesce(?, replication) WHERE id = ?"
        " RETURNING id, size, replication"
    )
    for block in blocks:
        changed = tx.rows(query, block.size, replication, block.id)
        if not changed:
            raise Conflict(f"block {block.id} was given up before its write finished")
        tx.blocks += changed


def follow_files(tx: Transaction, blocks: Iterable[str]) -> None:
    """Give each block the highest replication of the files that have it, since copies share it."""
    highest = "SELECT max(replication) FROM file_blocks JOIN inodes ON id = inode WHERE block = ?1"
    query = f"UPDATE blocks SET replication = ({highest}) WHERE id = ?1"
    for block in blocks:
        tx.blocks += tx.rows(f"{query} RETURNING id, size, replication", block)


def hold(tx: Transaction, owner: str, blocks: Iterable[str]) -> None:
    tx.for_each("INSERT OR IGNORE INTO holds VALUES (?, ?)", ((owner, b) for b in blocks))


def held_by(tx: Transaction, owner: str) -> list[str]:
    return tx.column("SELECT block FROM holds WHERE owner = ?", owner)


def holders_of(tx: Transaction, block: str) -> list[str]:
    return tx.column("SELECT owner FROM holds WHERE block = ?", block)


def release(tx: Transaction, owner: str) -> None:
    bury_unused(tx, tx.column("DELETE FROM holds WHERE owner = ? RETURNING block", owner))


def release_some(tx: Transaction, owner: str, blocks: list[str]) -> None:
    query = "DELETE FROM holds WHERE owner = ? AND block = ?"
    tx.for_each(query, ((owner, block) for block in blocks))
    bury_unused(tx, blocks)


def hold_only(tx: Transaction, owner: str, blocks: set[str]) -> None:
    """Make an owner hold exactly these blocks."""
    held = set(held_by(tx, owner))
    for block in sorted(blocks - held):
        if not tx.rows("SELECT 1 FROM blocks WHERE id = ?", block):
            raise Conflict(f"block {block} has been deleted")
    hold(tx, owner, sorted(blocks - held))
    release_some(tx, owner, sorted(held - blocks))


def release_abandoned(tx: Transaction) -> None:
    """At startup, release the holds of uploads. Those of jobs and shards survive a restart."""
    query = (
        "SELECT DISTINCT owner FROM holds WHERE owner NOT LIKE ?"
        " AND owner NOT IN (SELECT id FROM jobs WHERE ended IS NULL)"
    )
    for owner in tx.column(query, LASTING + "%"):
        release(tx, owner)


def bury_unused(tx: Transaction, blocks: Iterable[str]) -> None:
    """Replace each of these blocks with a tombstone if no file has it and nobody holds it."""
    for block in blocks:
        if tx.rows(
            "DELETE FROM blocks WHERE id = ?"
            " AND NOT EXISTS (SELECT 1 FROM file_blocks WHERE block = ?)"
            " AND NOT EXISTS (SELECT 1 FROM holds WHERE block = ?) RETURNING id",
            block,
            block,
            block,
        ):
            tx.rows("INSERT INTO tombstones VALUES (?)", block)
            tx.buried.append(block)


def forget_tombstones(tx: Transaction, blocks: list[str]) -> None:
    tx.for_each("DELETE FROM tombstones WHERE block = ?", zip(blocks))


def all_blocks(tx: Transaction) -> list[list[Any]]:
    """Return their ids, sizes and replications. As JSON, they are read twice as fast as by row."""
    columns = (f"json_group_array({name})" for name in ("id", "size", "replication"))
    return list(map(json.decode, tx.rows(f"SELECT {', '.join(columns)} FROM blocks")[0]))


def tombstones(tx: Transaction) -> list[str]:
    return tx.column("SELECT block FROM tombstones")
