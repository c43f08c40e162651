"""Adds a continuous job's parts to a directory, and puts a merged part in place of small ones."""

import re
import time
from itertools import takewhile
from posixpath import basename, dirname, join

from asyncmr.base import limits, merging, paths
from asyncmr.storage.metadata import block_references, namespace, trash
from asyncmr.storage.metadata.database import Transaction
from asyncmr.storage.metadata.namespace import Tree
from asyncmr.wire.tasks import File, Written

_PART = re.compile(r"part-\d{12}(\..*)?")
_MERGED_BYTES = 64 * limits.MIB
_MOST_MERGED = 500
_KEEP_REJECTS_S = 7 * 24 * 3600


def part_path(directory: str, written: Written, number: int) -> str:
    """The names sort in the order of the batches."""
    _, dot, suffix = basename(written.name).partition(".")
    return paths.normalize(
        join(directory, dirname(written.name), f"part-{number:012d}{dot}{suffix}")
    )


def add_part(tx: Transaction, path: str, written: Written, replication: int) -> None:
    namespace.check_writable(tx, path, overwrite=False)
    block_size = limits.DEFAULT_BLOCK_BYTES
    namespace.create_file(tx, path, written.blocks, replication, block_size, written.header)


def hold_parts_to_merge(tx: Transaction, folder: str, holder: str) -> list[File]:
    """Return the newest parts of a folder, oldest first, if they should become one."""
    newest = namespace.last_children(tx, namespace.get(tx, folder), _MOST_MERGED)
    parts = [inode for inode in newest if _PART.fullmatch(inode.name) and not inode.is_directory]
    count, tree = merging.count_to_merge((part.size for part in parts), _MERGED_BYTES), Tree(tx)
    nodes = filter(None, (tree.stat(join(folder, part.name)) for part in reversed(parts[:count])))
    files = list(map(tree.snapshot, nodes))
    block_references.hold(tx, holder, (block.id for file in files for block in file.blocks))
    return files


def replace_parts(tx: Transaction, small: list[File], merged: Written, replication: int) -> None:
    """Nothing happens if a user has removed or changed one of them meanwhile.

    It takes the first one's name. Whoever is reading them one by one then finds a later one
    missing, where the last one's name would have given them the earlier records twice.
    """
    found = [namespace.find(tx, file.path) for file in small]
    if [inode and namespace.blocks_of(tx, inode) for inode in found] == [f.blocks for f in small]:
        for file in small:
            trash.delete(tx, file.path, skip_trash=True)
        add_part(tx, small[0].path, merged, replication)


def expire_rejects(tx: Transaction, folder: str) -> None:
    oldest = namespace.children(tx, namespace.get(tx, folder), limit=_MOST_MERGED)
    for part in takewhile(lambda part: part.modified < time.time() - _KEEP_REJECTS_S, oldest):
        trash.delete(tx, join(folder, part.name))
