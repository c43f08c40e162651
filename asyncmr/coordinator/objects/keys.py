"""Finds the file or directory behind a bucket or a key.

A bucket is a top-level directory, and a key is a path in it. The key `a/` is the directory `a`. It
counts as an object if a client has put it, or if the directory is empty.
"""

import hashlib

import msgspec

from asyncmr.base import errors, limits, paths
from asyncmr.coordinator.routes.files.joining import etag_of
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Transaction
from asyncmr.storage.metadata.namespace import Inode
from asyncmr.wire.objects import Attributes, Condition, Content, Object, S3Error
from asyncmr.wire.tasks import File

_NOTHING = Content(0, hashlib.md5(usedforsecurity=False).hexdigest())


def path_of(bucket: str, key: str) -> str:
    """Raises if a directory tree cannot hold the key."""
    if len(key.encode()) > limits.S3_KEY_BYTES:
        raise S3Error("KeyTooLongError", f"a key may have at most {limits.S3_KEY_BYTES} bytes")
    path = f"/{bucket}/{key.removesuffix('/')}"
    if paths.normalize(path) != path:
        raise errors.InvalidRequest(
            f"the key {key!r:.200} is not a path: no part between its slashes may be empty or '.'"
        )
    return path


def find_bucket(tx: Transaction, bucket: str) -> Inode:
    inode = namespace.find(tx, f"/{bucket}")
    if not (inode and inode.is_directory and inode.parent):
        raise S3Error("NoSuchBucket", f"there is no directory /{bucket}")
    return inode


def is_empty(tx: Transaction, directory: Inode) -> bool:
    return not namespace.children(tx, directory, limit=1)


def is_marker(tx: Transaction, directory: Inode) -> bool:
    return bool(directory.attributes) or is_empty(tx, directory)


def find(tx: Transaction, bucket: str, key: str) -> Inode | None:
    find_bucket(tx, bucket)
    try:
        inode = namespace.find(tx, path_of(bucket, key))
    except errors.Error:
        return None
    if not inode or inode.is_directory != key.endswith("/"):
        return None
    return inode if not inode.is_directory or is_marker(tx, inode) else None


def get(tx: Transaction, bucket: str, key: str) -> Inode:
    if inode := find(tx, bucket, key):
        return inode
    raise S3Error("NoSuchKey", f"the bucket {bucket} has no key {key!r:.200}")


def describe(tx: Transaction, key: str, inode: Inode) -> Object:
    blocks = namespace.blocks_of(tx, inode)
    version = etag_of([File(key, inode.size, blocks)])
    # The MD5 of a file that came another way is unknown. The dash tells clients so.
    unhashed = Content(inode.size, f"{version[1:-1]}-{len(blocks)}") if blocks else _NOTHING
    attributes = Attributes(unhashed)
    if inode.attributes:
        attributes = msgspec.msgpack.decode(inode.attributes, type=Attributes)
        if attributes.content.size != inode.size:  # Something has been appended since.
            attributes.content = unhashed
    return Object(key, inode.modified, attributes, version)


def check_condition(tx: Transaction, bucket: str, key: str, condition: Condition) -> None:
    if not (condition.match or condition.none_match):
        return
    if inode := (get if condition.match else find)(tx, bucket, key):
        names = {"*", describe(tx, key, inode).attributes.content.etag}
        if condition.match and names.isdisjoint(condition.match):
            raise errors.PreconditionFailed(f"{key} is not the version that If-Match names")
        if not names.isdisjoint(condition.none_match):
            raise errors.PreconditionFailed(f"{key} exists, and If-None-Match excludes it")
