"""The tree of directories and files. Every function runs inside one transaction."""

import time
from collections.abc import Iterator
from posixpath import basename, dirname, join, split
from typing import NamedTuple

from asyncmr.base import paths
from asyncmr.base.errors import AlreadyExists, Conflict, InvalidRequest, NotFound
from asyncmr.storage.metadata import block_references
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.api import Usage
from asyncmr.wire.tasks import Block, File, Header

_ROOT, _SYSTEM_ROOT = 1, 2
_CLEARED_AT_ONCE = 2000
_SUBTREE = """WITH RECURSIVE subtree (id) AS (
    VALUES (?) UNION ALL SELECT inodes.id FROM inodes JOIN subtree ON inodes.parent = subtree.id
)"""


class Inode(NamedTuple):
    """A file or a directory: one row of the `inodes` table."""

    id: int
    parent: int | None
    name: str
    is_directory: bool
    size: int
    replication: int
    block_size: int
    modified: float
    accessed: float
    header_size: int
    header_digest: str
    attributes: bytes | None


def by_id(tx: Transaction, inode: int) -> Inode:
    return Inode(*tx.rows("SELECT * FROM inodes WHERE id = ?", inode)[0])


def child_named(tx: Transaction, parent: Inode, name: str) -> Inode | None:
    if parent.id == _ROOT and name == basename(paths.SYSTEM):
        return by_id(tx, _SYSTEM_ROOT)
    rows = tx.rows("SELECT * FROM inodes WHERE parent = ? AND name = ?", parent.id, name)
    return Inode(*rows[0]) if rows else None


def _walk(tx: Transaction, path: str, start: int = _ROOT) -> tuple[Inode, list[str]]:
    """Return the deepest inode that exists on a path, and the names below it that do not."""
    inode, names = by_id(tx, start), [name for name in path.split("/") if name]
    for depth, name in enumerate(names):
        if not (child := child_named(tx, inode, name)):
            return inode, names[depth:]
        inode = child
    return inode, []


def find(tx: Transaction, path: str, start: int = _ROOT) -> Inode | None:
    inode, missing = _walk(tx, path, start)
    return None if missing else inode


def get(tx: Transaction, path: str) -> Inode:
    if inode := find(tx, path):
        return inode
    raise NotFound(f"{path} does not exist")


def children(tx: Transaction, directory: Inode, after: str = "", limit: int = -1) -> list[Inode]:
    query = "SELECT * FROM inodes WHERE parent = ? AND name > ? ORDER BY name LIMIT ?"
    return [Inode(*row) for row in tx.rows(query, directory.id, after, limit)]


def last_children(tx: Transaction, directory: Inode, limit: int) -> list[Inode]:
    """In the reverse order of their names."""
    query = "SELECT * FROM inodes WHERE parent = ? ORDER BY name DESC LIMIT ?"
    return [Inode(*row) for row in tx.rows(query, directory.id, limit)]


def blocks_of(tx: Transaction, inode: Inode) -> list[Block]:
    query = "SELECT id, size FROM file_blocks JOIN blocks ON id = block WHERE inode = ?"
    return [Block(*row) for row in tx.rows(f"{query} ORDER BY position", inode.id)]


def path_of(tx: Transaction, inode_id: int) -> str | None:
    """Return an inode's path, or None if it has been deleted."""
    names = []
    while (inode := by_id(tx, inode_id)).parent is not None:
        names.append(inode.name)
        inode_id = inode.parent
    return join("/", inode.name, *reversed(names)) if inode.id <= _SYSTEM_ROOT else None


def paths_with_block(tx: Transaction, block: str) -> list[str]:
    inodes = tx.column("SELECT inode FROM file_blocks WHERE block = ?", block)
    return [path for inode in inodes if (path := path_of(tx, inode))]


class Tree:
    """Presents the namespace as a file system to `asyncmr.base.paths`.

    It caches the inodes that it finds, so it must not be used after a change.
    """

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._seen: dict[str, Inode] = {}

    def _node(self, path: str, inode: Inode) -> paths.Node:
        self._seen[path] = inode
        return paths.Node(path, inode.is_directory, inode.size)

    def stat(self, path: str) -> paths.Node | None:
        if not (inode := self._seen.get(path)):
            parent, name = split(path)
            if name and parent.startswith("/"):
                inode = self.stat(parent) and child_named(self._tx, self._seen[parent], name)
            else:
                inode = find(self._tx, path)
        return inode and self._node(path, inode)

    def children(self, path: str) -> Iterator[paths.Node]:
        for inode in children(self._tx, self._seen.get(path) or get(self._tx, path)):
            yield self._node(join(path, inode.name), inode)

    def inode(self, node: paths.Node) -> Inode:
        return self._seen[node.path]

    def snapshot(self, node: paths.Node) -> File:
        inode = self.inode(node)
        blocks = blocks_of(self._tx, inode)
        header = Header(inode.header_size, inode.header_digest) if inode.header_digest else None
        return File(node.path, node.size, blocks, block_size=inode.block_size, header=header)


def files_at(tx: Transaction, path: str) -> list[File]:
    """Return the file at a path, or all files under a directory except the hidden ones."""
    tree = Tree(tx)
    if node := tree.stat(path):
        return [tree.snapshot(file) for file in paths.files_under(tree, node, hidden=[])]
    raise NotFound(f"{path} does not exist")


def make_directories(tx: Transaction, path: str) -> Inode:
    inode, missing = _walk(tx, path)
    if not inode.is_directory:
        raise AlreadyExists(f"{path_of(tx, inode.id)} is a file, not a directory")
    for name in missing:
        query = "INSERT INTO inodes (parent, name, is_directory, modified) VALUES (?, ?, 1, ?)"
        tx.rows(query, inode.id, name, time.time())
        inode = by_id(tx, tx.sql.last_insert_rowid())
    return inode


def check_writable(tx: Transaction, path: str, overwrite: bool) -> Inode | None:
    """Raise unless a file can be written at `path`. Return the file that it would replace."""
    inode, missing = _walk(tx, path)
    if missing and not inode.is_directory:
        raise Conflict(f"{path_of(tx, inode.id)} is a file, not a directory")
    if missing:
        return None
    if inode.is_directory:
        raise AlreadyExists(f"{path} is a directory")
    if not overwrite:
        raise AlreadyExists(f"{path} already exists; give overwrite to replace it")
    return inode


def create_file(
    tx: Transaction,
    path: str,
    blocks: list[Block],
    replication: int,
    block_size: int,
    header: Header | None = None,
    attributes: bytes | None = None,
) -> None:
    folder, name = split(path)
    parent, size = make_directories(tx, folder).id, sum(block.size for block in blocks)
    tx.rows(
        "INSERT INTO inodes (parent, name, is_directory, size, replication, block_size, modified,"
        " attributes, header_size, header_digest) VALUES (?, ?, 0, ?, ?, ?, ?, ?, ?, ?)",
        *(parent, name, size, replication, block_size, time.time(), attributes),
        *((header.size, header.digest) if header else (0, "")),
    )
    _add_blocks(tx, tx.sql.last_insert_rowid(), 1, blocks, replication)
    _touch(tx, path, False)


def _touch(tx: Transaction, path: str, is_directory: bool) -> None:
    tx.touched[path] = tx.touched.get(path) or is_directory


def append(tx: Transaction, path: str, file: Inode, blocks: list[Block]) -> None:
    """Add blocks to a file. They take its replication, which may have changed during the write."""
    last = tx.value("SELECT max(position) FROM file_blocks WHERE inode = ?", file.id) or 0
    _add_blocks(tx, file.id, last + 1, blocks, file.replication)
    query = "UPDATE inodes SET size = size + ?, modified = ? WHERE id = ?"
    tx.rows(query, sum(block.size for block in blocks), time.time(), file.id)
    _touch(tx, path, False)


def _add_blocks(
    tx: Transaction, inode: int, first: int, blocks: list[Block], replication: int
) -> None:
    block_references.mark_written(tx, blocks, replication)
    rows = ((inode, position, block.id) for position, block in enumerate(blocks, first))
    tx.for_each("INSERT INTO file_blocks VALUES (?, ?, ?)", rows)


def movable(tx: Transaction, path: str) -> Inode:
    """Return what the caller is about to move or delete."""
    inode = get(tx, path)
    if inode.parent is None:
        raise InvalidRequest(f"{path} cannot be moved or deleted")
    _touch(tx, path, inode.is_directory)
    return inode


def attach(tx: Transaction, inode: Inode, path: str) -> None:
    if find(tx, path):
        raise AlreadyExists(f"{path} already exists")
    parent = make_directories(tx, dirname(path))
    query = "UPDATE inodes SET parent = ?, name = ? WHERE id = ?"
    tx.rows(query, parent.id, basename(path), inode.id)
    _touch(tx, path, inode.is_directory)


def rename(tx: Transaction, source: str, target: str) -> str:
    """Move a path as `mv` does, into the target if that is a directory, but replace nothing."""
    inode = movable(tx, source)
    if (existing := find(tx, target)) and existing.is_directory:
        target = paths.normalize(join(target, inode.name))
    if target != source and paths.is_within(target, source):
        raise InvalidRequest(f"{source} cannot be moved into itself")
    attach(tx, inode, target)
    return target


def destroy(tx: Transaction, inodes: list[int]) -> None:
    """Delete files or directories permanently.

    A large tree disappears at once, but later calls of `clear_destroyed` remove most of its rows.
    """
    _mark_destroyed(tx, inodes)
    clear_destroyed(tx)


def _mark_destroyed(tx: Transaction, inodes: list[int]) -> None:
    tx.for_each("UPDATE inodes SET parent = NULL WHERE id = ?", zip(inodes))
    tx.for_each("INSERT INTO destroyed VALUES (?)", zip(inodes))


def clear_destroyed(tx: Transaction) -> bool:
    """Remove some rows of destroyed trees, and return whether more are left.

    It does a limited amount of work, so as not to hold up other writes.
    """
    steps = 0
    while (inode := tx.value("SELECT max(inode) FROM destroyed")) and steps < _CLEARED_AT_ONCE:
        inside = tx.column("SELECT id FROM inodes WHERE parent = ? LIMIT 100", inode)
        steps += len(inside) or 1
        if inside:
            _mark_destroyed(tx, inside)
            continue
        blocks = tx.column("DELETE FROM file_blocks WHERE inode = ? RETURNING block", inode)
        tx.rows("DELETE FROM inodes WHERE id = ?", inode)
        tx.rows("DELETE FROM destroyed WHERE inode = ?", inode)
        block_references.bury_unused(tx, blocks)
    return inode is not None


def set_replication(tx: Transaction, path: str, replication: int) -> str:
    top = get(tx, path).id
    query = f"{_SUBTREE} UPDATE inodes SET replication = ? WHERE id IN subtree AND NOT is_directory"
    tx.rows(query, top, replication)
    blocks = tx.column(f"{_SUBTREE} SELECT block FROM file_blocks WHERE inode IN subtree", top)
    block_references.follow_files(tx, blocks)
    return path


def set_attributes(tx: Transaction, inode: Inode, attributes: bytes | None) -> None:
    query = "UPDATE inodes SET attributes = ?, modified = ? WHERE id = ?"
    tx.rows(query, attributes, time.time(), inode.id)


def set_times(
    tx: Transaction, inode: Inode, modified: float | None, accessed: float | None
) -> None:
    changes = "modified = coalesce(?, modified), accessed = coalesce(?, accessed)"
    tx.rows(f"UPDATE inodes SET {changes} WHERE id = ?", modified, accessed, inode.id)


def usage(tx: Transaction, path: str) -> Usage:
    sums = "sum(NOT is_directory), sum(is_directory), sum(size), sum(size * replication)"
    query = f"{_SUBTREE} SELECT {sums} FROM inodes WHERE id IN subtree"
    return Usage(path, *tx.rows(query, get(tx, path).id)[0])
