"""The trash, which keeps deleted files and directories for a while so they can be restored."""

import time

from asyncmr.base import paths
from asyncmr.base.errors import Conflict, NotFound
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.api import TrashEntry


def delete(tx: Transaction, path: str, recursive: bool = True, skip_trash: bool = False) -> str:
    inode = namespace.movable(tx, path)
    if not recursive and namespace.children(tx, inode, limit=1):
        raise Conflict(f"{path} is a directory that is not empty; give recursive to delete it")
    if skip_trash or paths.is_within(path, paths.SYSTEM):
        namespace.destroy(tx, [inode.id])
    else:
        tx.rows("UPDATE inodes SET parent = NULL WHERE id = ?", inode.id)
        last = tx.value("SELECT max(position) FROM trash") or 0
        tx.rows("INSERT INTO trash VALUES (?, ?, ?, ?)", inode.id, path, time.time(), last + 1)
    return path


def entries(tx: Transaction, keep_s: float) -> list[TrashEntry]:
    query = "SELECT inode, path, is_directory, deleted FROM trash JOIN inodes ON id = inode"
    return [
        TrashEntry(inode, path, "directory" if is_directory else "file", deleted, deleted + keep_s)
        for inode, path, is_directory, deleted in tx.rows(f"{query} ORDER BY position")
    ]


def restore(tx: Transaction, path: str, to: str | None, entry: int | None) -> str:
    """Bring back what was last at `path`, even from inside a deleted directory.

    What is at `path` now goes to the trash in its turn, so restoring again undoes this.
    """
    inode = _latest(tx, path, entry)
    tx.rows("DELETE FROM trash WHERE inode = ?", inode.id)
    current = None if to else namespace.find(tx, path)
    if current:
        delete(tx, path)
    namespace.attach(tx, inode, to or path)
    return to or path


def _latest(tx: Transaction, path: str, entry: int | None) -> namespace.Inode:
    above = [path, *paths.ancestors(path)]
    marks = ", ".join("?" * len(above))
    query = f"SELECT inode, path FROM trash WHERE path IN ({marks}) ORDER BY position DESC"
    for top, top_path in tx.rows(query, *above):
        found = namespace.find(tx, path.removeprefix(top_path), start=top)
        if found and entry in (None, top):
            return found
    raise NotFound(f"{path} is not in the trash")


def expire(tx: Transaction, before: float) -> int:
    inodes = tx.column("DELETE FROM trash WHERE deleted <= ? RETURNING inode", before)
    namespace.destroy(tx, inodes)
    return len(inodes)
