"""Lists a bucket's keys in the order of their bytes, which is not the order of a tree's names.

The directory `a` holds keys that start with `a/`, so it comes after the file `a.txt`.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

from asyncmr.coordinator.objects import keys
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Transaction
from asyncmr.storage.metadata.namespace import Inode
from asyncmr.wire.objects import Listing, ListObjects, ListUploads
from asyncmr.wire.users import User

Item = TypeVar("Item")


def list_objects(tx: Transaction, user: User, bucket: str, wanted: ListObjects) -> Listing:
    walk = partial(_walk, tx, user, bucket, keys.find_bucket(tx, bucket), "")
    listing, found = page(walk, wanted, wanted.after + "\0")
    listing.objects = [keys.describe(tx, key, inode) for key, inode in found]
    for described in listing.objects:
        described.attributes.headers, described.attributes.content.parts = {}, []
    return listing


def page(
    walk: Callable[[str], Iterator[tuple[str, Item]]], wanted: ListObjects | ListUploads, start: str
) -> tuple[Listing, list[tuple[str, Item]]]:
    """Return a page with its common prefixes, and its items. `walk` yields from a given key on."""
    entries = list(islice(_rolled_up(walk, wanted, max(start, wanted.prefix)), wanted.limit + 1))
    shown = entries[: wanted.limit]
    listing = Listing(prefixes=[key for key, item in shown if item is None])
    if shown and len(entries) > wanted.limit:
        listing.next = shown[-1][0], ""
    return listing, [(key, item) for key, item in shown if item is not None]


def _rolled_up(
    walk: Callable[[str], Iterator[tuple[str, Item]]], wanted: ListObjects | ListUploads, start: str
) -> Iterator[tuple[str, Item | None]]:
    """Yield each common prefix once, with None, and skip the keys in it without reading them."""
    items = walk(start)
    while (entry := next(items, None)) and entry[0].startswith(wanted.prefix):
        key = entry[0]
        if not wanted.delimiter or (cut := key.find(wanted.delimiter, len(wanted.prefix))) < 0:
            yield entry
            continue
        common = key[: cut + len(wanted.delimiter)]
        if common > wanted.after:
            yield common, None
        items = walk(past) if (past := _past(common)) else iter(())


def _past(prefix: str) -> str:
    """Return the least text that follows all with this prefix, or "" if there is none."""
    if not (prefix := prefix.rstrip(chr(sys.maxunicode))):
        return ""
    following = ord(prefix[-1]) + 1
    return prefix[:-1] + chr(0xE000 if following == 0xD800 else following)  # Not a surrogate.


def _walk(
    tx: Transaction, user: User, bucket: str, directory: Inode, above: str, start: str
) -> Iterator[tuple[str, Inode]]:
    """Yield the keys in a directory from `start` on. `above` is the directory's own key."""
    for child in _children_from(tx, directory, start[len(above) :] * start.startswith(above)):
        key, path = above + _in_key(child), f"/{bucket}/{above}{child.name}"
        if key < start[: len(key)]:
            continue  # All of `a-b/` comes before `a/`, though its name comes after.
        is_object = not child.is_directory or keys.is_marker(tx, child)
        if key >= start and is_object and user.reaches(path):
            yield key, child
        if child.is_directory and user.sees(path, is_directory=True):
            yield from _walk(tx, user, bucket, child, key, start)


def _in_key(inode: Inode) -> str:
    return inode.name + "/" * inode.is_directory


def _children_from(tx: Transaction, directory: Inode, start: str) -> Iterator[Inode]:
    """Yield, in the order of keys, the children that can hold keys from `start` on."""
    name = start.partition("/")[0]
    # A directory with a shorter name still comes later, if its slash does: `a/` follows `a-b`.
    shorter = (name[:size] for size in range(1, len(name)) if name[size] < "/")
    waiting: list[Inode] = []  # Each comes before the ones below it.
    for candidate in *shorter, name:
        child = namespace.child_named(tx, directory, candidate)
        if child and (child.is_directory or child.name >= start):
            waiting.append(child)
    batch_size = 4  # It grows, since a listing with a delimiter often needs only the first child.
    while batch := namespace.children(tx, directory, name, batch_size):
        for child in batch:
            while waiting and _in_key(waiting[-1]) < _in_key(child):
                yield waiting.pop()
            if child.is_directory or child.name >= start:
                waiting.append(child)
        name, batch_size = batch[-1].name, min(1024, 2 * batch_size)
    yield from reversed(waiting)
