"""The routes of the S3 gateway. It has the cluster's token, and names the user that it acts for."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec

from asyncmr.base import errors, paths
from asyncmr.coordinator.objects import changes, keys, listings, multipart
from asyncmr.coordinator.routes.files.uploads import Upload
from asyncmr.coordinator.routes.routing import SERVERS_ONLY, Call, Routes
from asyncmr.coordinator.users import reach
from asyncmr.coordinator.users.audit import Deed
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire import objects, web
from asyncmr.wire.api import ErrorInfo, Role
from asyncmr.wire.objects import Bucket, Condition, S3Error
from asyncmr.wire.tasks import Block
from asyncmr.wire.users import User

routes = Routes()


@routes.add("GET", "/internal/users/{name}", SERVERS_ONLY)
async def find_user(call: Call) -> User | None:
    call.check_protocol()
    return call.coordinator.users.keyring.named(call.request.match_info["name"])


@routes.add("POST", "/internal/objects/{path}", SERVERS_ONLY)
async def object_call(call: Call, body: objects.ObjectCall) -> Any:
    """Carry out an operation on the bucket that the path names."""
    call.check_protocol()
    call.coordinator.users.keyring.check_valid(body.user)
    action = "s3" + re.sub("(?=[A-Z])", "_", type(body.operation).__name__).lower()
    own = replace(call, user=body.user, deed=Deed(body.user.name, action))
    if paths.is_within(call.path, paths.SYSTEM):
        raise S3Error("NoSuchBucket", f"{paths.SYSTEM} is not a bucket")
    return await _answer(own, call.path[1:], body.operation)


async def _answer(call: Call, bucket: str, wanted: objects.Operation) -> Any:
    user, read = call.user, call.coordinator.database.read
    match wanted:
        case objects.ListBuckets():
            found = await read(reach.visible_children, user, "/")
            return [Bucket(inode.name, inode.modified) for inode in found if inode.is_directory]
        case objects.CheckBucket():
            _check_listing(user, bucket, "")
            await read(keys.find_bucket, bucket)
        case objects.CreateBucket():
            user.check_role("write")
            _check_listing(user, bucket, "")  # Writing to the user's paths would make it too.
            call.deed.targets.append(call.path)
            await _change(call, lambda tx: changes.create_bucket(tx, bucket, wanted.may_exist))
        case objects.DeleteBucket():
            _check(call, "write", bucket, "")
            await _change(call, lambda tx: changes.delete_bucket(tx, bucket))
        case objects.FindObject(key):
            _check(call, "read", bucket, key)
            return await read(lambda tx: keys.describe(tx, key, keys.get(tx, bucket, key)))
        case objects.ListObjects():
            _check_listing(user, bucket, wanted.prefix)
            return await read(listings.list_objects, user, bucket, wanted)
        case objects.CheckPut(key, condition):
            _check(call, "write", bucket, key)
            await read(changes.check_put, bucket, key, condition)
        case objects.PutObject():
            await _put(call, bucket, wanted)
            if isinstance(wanted.source, objects.Copied):
                return await read(_time_of, keys.path_of(bucket, wanted.key))
        case objects.DeleteObjects():
            return await _delete(call, bucket, wanted.keys)
        case objects.CreateUpload(upload):
            _check(call, "write", bucket, upload.key)
            await read(changes.check_put, bucket, upload.key, Condition())
            return await _change(call, lambda tx: multipart.create(tx, user, bucket, upload))
        case objects.ListUploads():
            _check_listing(user, bucket, wanted.prefix)
            return await read(multipart.list_uploads, user, bucket, wanted)
        case objects.ListParts(key):
            _check(call, "write" if wanted.is_for_writing else "read", bucket, key)
            return await read(multipart.list_parts, bucket, wanted)
        case objects.PutPart(key):
            _check(call, "write", bucket, key)
            await _change(call, lambda tx: multipart.put_part(tx, bucket, wanted))
        case objects.AbortUpload(key, upload_id):
            _check(call, "write", bucket, key)
            await _change(
                call, lambda tx: multipart.remove(tx, multipart.get(tx, bucket, key, upload_id).id)
            )
    return None


def _check(call: Call, role: Role, bucket: str, key: str) -> None:
    """A key with `..` in it may pass, but no such key is ever found or written."""
    call.user.check_role(role)
    call.user.check_reach(path := f"/{bucket}/{key}".removesuffix("/"))
    call.deed.targets.append(path)


def _check_listing(user: User, bucket: str, prefix: str) -> None:
    directory = f"/{bucket}/{prefix}".rpartition("/")[0]
    if not user.sees(directory, is_directory=True):
        raise user.out_of_reach(directory)


def _time_of(tx: Transaction, path: str) -> float | None:
    inode = namespace.find(tx, path)
    return inode.modified if inode else None


async def _change(call: Call, change: Callable[[Transaction], object]) -> Any:
    """Make a change once, and return what it returned as plain JSON values."""
    answer = await call.change(lambda tx: msgspec.json.encode(change(tx)).decode())
    return msgspec.json.decode(answer)


async def _put(call: Call, bucket: str, wanted: objects.PutObject) -> None:
    def check(tx: Transaction) -> None:
        changes.check_put(tx, bucket, wanted.key, wanted.condition)

    def put(tx: Transaction, key: str, blocks: list[Block]) -> None:
        changes.put(tx, bucket, wanted, blocks, upload.replication, upload.block_size)

    source, upload = wanted.source, Upload(call, None, None)
    if isinstance(source, objects.Copied):
        _check(call, "read", source.bucket, source.key)
    _check(call, "write", bucket, wanted.key)
    if isinstance(source, objects.Inline):
        await upload.store_small({wanted.key: source.data}, call.once, check, put)
    else:
        await _change(call, lambda tx: put(tx, wanted.key, []))


async def _delete(call: Call, bucket: str, wanted: list[tuple[str, Condition]]) -> Any:
    """Returns, for each key, why it was not deleted, or None."""

    def delete(tx: Transaction, key: str, condition: Condition) -> ErrorInfo | None:
        try:
            _check(call, "write", bucket, key)
            changes.delete(tx, bucket, key, condition)
        except (errors.Forbidden, errors.PreconditionFailed) as error:
            return web.info(error)
        return None

    def delete_all(tx: Transaction) -> list[ErrorInfo | None]:
        keys.find_bucket(tx, bucket)
        return [delete(tx, *each) for each in wanted]

    call.user.check_role("write")
    _check_listing(call.user, bucket, "")
    return await _change(call, delete_all)
