"""Lists a page of a directory or of a file's blocks, with the copies that exist now."""

import asyncio
import json

from msgspec import Struct

from asyncmr.coordinator.core import Coordinator
from asyncmr.coordinator.users import reach
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Transaction
from asyncmr.storage.metadata.namespace import Inode
from asyncmr.wire.api import BlockStatus, Entry
from asyncmr.wire.tasks import Block
from asyncmr.wire.users import User

PAGE_ROWS = 100
_BLOCKS_AT_ONCE = 2000


class Located(Entry):
    copies: int | None  # The live ones of the block that has the fewest. None without blocks.


class Listing(Struct):
    path: str
    own: Located
    workers: int  # No file can have more copies than this.
    total: int  # Of a directory's entries that match, or of a file's blocks.
    entries: list[Located]
    blocks: list[BlockStatus]


async def listing(
    coordinator: Coordinator, user: User, path: str, name_part: str, offset: int
) -> Listing:
    def read(tx: Transaction) -> tuple[int, list[tuple[Inode, list[Block]]]]:
        inode = namespace.get(tx, path)
        total, children = _children(tx, user, path, inode, name_part, offset)
        return total, [(each, namespace.blocks_of(tx, each)) for each in (inode, *children)]

    total, found = await coordinator.database.read(read)
    own, *entries = [await _located(coordinator, inode, blocks) for inode, blocks in found]
    blocks, holders = found[0][1], coordinator.blocks.holder_names
    shown = [BlockStatus(b.id, b.size, holders(b.id)) for b in blocks[offset : offset + PAGE_ROWS]]
    workers = coordinator.blocks.map.enrolled_nodes
    return Listing(path, own, workers, total or len(blocks), entries, shown)


def _children(
    tx: Transaction, user: User, path: str, directory: Inode, name_part: str, offset: int
) -> tuple[int, list[Inode]]:
    matching = "FROM inodes WHERE parent = ? AND instr(lower(name), lower(?))"
    values: list[object] = [directory.id, name_part]
    if not user.reaches(path):
        matching += " AND id IN (SELECT value FROM json_each(?))"
        values.append(json.dumps([child.id for child in reach.visible_children(tx, user, path)]))
    ids = tx.column(
        f"SELECT id {matching} ORDER BY name LIMIT ? OFFSET ?", *values, PAGE_ROWS, offset
    )
    return tx.value(f"SELECT count(*) {matching}", *values), [namespace.by_id(tx, i) for i in ids]


async def _located(coordinator: Coordinator, inode: Inode, blocks: list[Block]) -> Located:
    holders, fewest = coordinator.blocks.map.live_holders, []
    for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
        fewest.append(min(len(holders(b.id)) for b in blocks[start : start + _BLOCKS_AT_ONCE]))
        await asyncio.sleep(0)
    return Located(
        inode.name,
        "directory" if inode.is_directory else "file",
        inode.size,
        inode.modified,
        inode.replication,
        min(fewest, default=None),
    )
