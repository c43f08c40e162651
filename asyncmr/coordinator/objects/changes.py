"""Makes and deletes buckets and objects."""

from posixpath import dirname

import msgspec

from asyncmr.base import errors
from asyncmr.coordinator.objects import keys, multipart
from asyncmr.storage.metadata import block_references, namespace, trash
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.objects import Condition, Copied, Joined, PutObject, S3Error, Staged
from asyncmr.wire.tasks import Block, Header

_ONE_TREE = "a key cannot be both an object and a directory of others"


def create_bucket(tx: Transaction, bucket: str, may_exist: bool) -> None:
    found = namespace.find(tx, f"/{bucket}")
    if found and not found.is_directory:
        raise S3Error("BucketAlreadyExists", f"/{bucket} is a file")
    if found and not may_exist:
        raise S3Error("BucketAlreadyOwnedByYou", f"the directory /{bucket} exists")
    namespace.make_directories(tx, f"/{bucket}")


def delete_bucket(tx: Transaction, bucket: str) -> None:
    if not keys.is_empty(tx, keys.find_bucket(tx, bucket)):
        raise S3Error("BucketNotEmpty", f"the bucket {bucket} is not empty")
    multipart.abort_all(tx, bucket)
    trash.delete(tx, f"/{bucket}", skip_trash=True)


def check_put(tx: Transaction, bucket: str, key: str, condition: Condition) -> None:
    keys.find_bucket(tx, bucket)
    path = keys.path_of(bucket, key)
    found = namespace.find(tx, path)
    try:
        if not (key.endswith("/") and found and found.is_directory):
            namespace.check_writable(tx, path, overwrite=not key.endswith("/"))
    except errors.Conflict as error:
        problem = error if not found or found.is_directory else f"{path} is a file"
        raise errors.InvalidRequest(f"{problem}, and {_ONE_TREE}") from None
    keys.check_condition(tx, bucket, key, condition)


def put(
    tx: Transaction,
    bucket: str,
    wanted: PutObject,
    blocks: list[Block],
    replication: int,
    block_size: int,
) -> None:
    """Store an object. `blocks` are those of inline data, as other sources have their own."""
    key, source, header = wanted.key, wanted.source, None
    check_put(tx, bucket, key, wanted.condition)
    if isinstance(source, Staged):
        blocks = namespace.blocks_of(tx, multipart.staged_file(tx, source))
    elif isinstance(source, Joined):
        blocks = multipart.blocks_of(tx, bucket, key, source)
    elif isinstance(source, Copied):
        original = keys.get(tx, source.bucket, source.key)
        if keys.describe(tx, source.key, original).version != source.version:
            raise errors.Conflict(f"{source.key} was replaced while it was being copied")
        blocks = namespace.blocks_of(tx, original)
        replication = original.replication or replication  # A directory has none.
        block_size = original.block_size or block_size
        if original.header_digest:
            header = Header(original.header_size, original.header_digest)

    path, attributes = keys.path_of(bucket, key), msgspec.msgpack.encode(wanted.attributes)
    if key.endswith("/"):
        if blocks:
            raise errors.InvalidRequest("a key that ends with / is a directory, and holds no data")
        namespace.set_attributes(tx, namespace.make_directories(tx, path), attributes)
    else:
        if namespace.find(tx, path):
            trash.delete(tx, path)
        namespace.create_file(tx, path, blocks, replication, block_size, header, attributes)

    if isinstance(source, Staged):
        trash.delete(tx, source.path)
    elif isinstance(source, Joined):
        multipart.remove(tx, source.upload)
    elif isinstance(source, Copied):
        block_references.follow_files(tx, [block.id for block in blocks])


def delete(tx: Transaction, bucket: str, key: str, condition: Condition) -> None:
    """Delete an object if there is one, and then the directories that only its key implied."""
    if not (inode := keys.find(tx, bucket, key)):
        return
    keys.check_condition(tx, bucket, key, condition)
    path = keys.path_of(bucket, key)
    if inode.is_directory:
        namespace.set_attributes(tx, inode, None)
    else:
        path = dirname(trash.delete(tx, path))
    while path != f"/{bucket}":
        if (directory := namespace.get(tx, path)).attributes or not keys.is_empty(tx, directory):
            break
        path = dirname(trash.delete(tx, path, skip_trash=True))
